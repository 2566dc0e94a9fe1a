"""Runs CPython's own tests of the data modules in the Python guest, and reports what differs.

This is no part of `make test`. CONTRIBUTING.md says when and how to run it.
"""

import argparse
import collections
import functools
import json
import subprocess
import tempfile
from pathlib import Path

from sandpool import Limits, Pool

HERE = Path(__file__).resolve().parent
MODULES = "datetime time strftime strptime re json csv decimal sqlite3 hashlib statistics struct zipfile math cmath"
# The modules above import these, or read data from them.
SHARED = """
    __init__.py support archiver_tests.py archivetestdata datetimetester.py re_tests.py test_iter.py test_math.py
    mathdata decimaltestdata tokenizedata
"""
TIMEOUT_SECONDS = 20
LIMITS = Limits(timeout_ms=TIMEOUT_SECONDS * 1000, max_memory_bytes=1 << 30, max_output_bytes=64 << 20)


@functools.cache
def files_for(folder, module):
    """Return the files that one test module needs, by their names in the guest."""
    names = {*SHARED.split(), module, f"{module}.py"}
    paths = (path for name in names for path in (folder / name, *(folder / name).rglob("*")))
    return {f"test/{path.relative_to(folder)}": path for path in paths if path.is_file() and path.suffix != ".pyc"}


def run_in_guest(pool, folder, module, first):
    code = (HERE / "script.py").read_text()
    result = pool.run("python", code, files=files_for(folder, module), args={"module": module, "first": first})
    return result.stdout, result.failure.message if result.failure else ""


def run_natively(python, folder, module, first):
    with tempfile.TemporaryDirectory() as scratch:
        command = [python, "-I", "-B", HERE / "script.py", folder, module, str(first)]
        try:
            done = subprocess.run(command, cwd=scratch, input=b"", capture_output=True, timeout=TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired as expired:
            return (expired.stdout or b"").decode(errors="replace"), "timed out"
    return done.stdout.decode(errors="replace"), f"exit status {done.returncode}: {done.stderr[-300:]!r}"


def collect(run):
    """Return every test's outcome. When a test ends the interpreter, fail it and go on from the next one."""
    outcomes, first = [], 0
    while True:
        output, ending = run(first)
        events = [json.loads(line[2:]) for line in output.split("\n") if line.startswith("@@{")]
        outcomes += [event for event in events if "outcome" in event]
        if events and "finished" in events[-1]:
            return outcomes
        last = events[-1] if events else {}
        if last.get("seconds", 0) > TIMEOUT_SECONDS / 2 and last["position"] > first:
            # Earlier tests used most of the time, so this one gets another run, in which it comes first.
            first = last["position"]
            continue
        detail = "the interpreter stopped: " + ending.partition("\n")[0]
        outcomes.append(
            {"test": last.get("started", "(loading)"), "outcome": "failed", "detail": detail, "trace": ending}
        )
        if "started" not in last:
            return outcomes
        first = last["position"] + 1


def report(module, outcomes, native_failures, verbose):
    counts = collections.Counter(outcome["outcome"] for outcome in outcomes)
    print(f"{module}: {counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    causes = collections.defaultdict(list)
    for outcome in outcomes:
        if outcome["outcome"] == "failed":
            cause = "fails in the native CPython too" if outcome["test"] in native_failures else outcome["detail"]
            causes[cause].append(outcome)
        elif outcome["outcome"] == "skipped" and verbose:
            causes[f"skipped: {outcome['detail']}"].append(outcome)
    for cause, members in sorted(causes.items()):
        print(f"  {len(members):4}  {cause}")
        for member in members if verbose else members[:3]:
            print(f"          {member['test']}")
    print(flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the `test` folder of a CPython 3.14")
    parser.add_argument("modules", nargs="*", default=MODULES.split(), help="such as `csv`; default: the data modules")
    parser.add_argument(
        "--native", type=Path, help="a CPython of the guest's version, whose own failures are set apart"
    )
    parser.add_argument("--save", type=Path, help="a folder for every outcome and traceback, as JSON")
    parser.add_argument("--verbose", action="store_true", help="name every failed and skipped test")
    options = parser.parse_intermixed_args()
    folder = options.folder.resolve()
    if not (folder / "support").is_dir():
        parser.error(f"{folder} is not CPython's `test` folder: it has no `support` in it")
    with Pool(["python"], workers=1, limits=LIMITS) as pool:
        for name in options.modules:
            module = f"test_{name}"
            guest = collect(functools.partial(run_in_guest, pool, folder, module))
            native = []
            if options.native:
                native = collect(functools.partial(run_natively, options.native.resolve(), folder, module))
            report(name, guest, {each["test"] for each in native if each["outcome"] == "failed"}, options.verbose)
            if options.save:
                options.save.mkdir(parents=True, exist_ok=True)
                (options.save / f"{name}.json").write_text(json.dumps({"guest": guest, "native": native}, indent=1))


if __name__ == "__main__":
    main()
