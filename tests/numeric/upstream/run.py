"""Runs parts of NumPy's and pandas' own test suites in the guest, and counts the outcomes.

This is no part of `make test-numpy`. CONTRIBUTING.md says when and how to run it.
"""

import argparse
import collections
import json
import re
import sys
from pathlib import Path

from engine_build.numpy.libraries import NUMPY, PANDAS, sdist
from engine_build.steps import run
from sandpool import Limits, Pool

PARTS = {
    "core": r"numpy/_core/tests/",
    "linalg": r"numpy/linalg/tests/",
    "random": r"numpy/random/tests/",
    "lib": r"numpy/(lib|fft|ma|polynomial)/tests/",
    "frames": r"pandas/tests/frame/",
    "groupby": r"pandas/tests/groupby/",
    "merge": r"pandas/tests/reshape/merge/",
    "reshape": r"pandas/tests/reshape/(?!merge/)",
    "csv": r"pandas/tests/io/(parser/|formats/test_to_csv)",
    "times": r"pandas/tests/(resample/|tslibs/|tools/test_to_(date|time)|indexes/datetimes/|scalar/timestamp/)",
}
LIMITS = Limits(timeout_ms=600_000, max_memory_bytes=1 << 30, max_output_bytes=64 << 20, max_input_bytes=64 << 20)
HYPOTHESIS = "hypothesis==6.148.0"  # Later ones have native code.
CONFIGURATION = "[pytest]\nxfail_strict = false\n"


def test_files(package):
    """Returns the files that a library's tests need, by their names in the guest."""
    wanted = re.compile(rf"{package.name}/((.*/)?tests/|conftest\.py)")
    return {name: content for name, content in sdist(package).items() if wanted.match(name) and "/f2py/" not in name}


def outcomes_of(pool, file, files):
    """Yields each test's outcome. A test that ends the job has failed, and the next job goes on after it."""
    code, first = Path(__file__).with_name("script.py").read_text(), 0
    while True:
        result = pool.run("python", code, files=files, args={"file": file, "first": first})
        events = [json.loads(line[2:]) for line in result.stdout.split("\n") if line.startswith("@@{")]
        yield from (event for event in events if "outcome" in event)
        last = events[-1] if events else {}
        if last.get("finished") in (0, 1, 2, 5):  # The others are pytest's own errors.
            return
        why = f"{result.failure.reason}: {result.failure.message}" if result.failure else f"pytest ended with {last}"
        yield {"test": last.get("started", file), "outcome": "failed", "detail": f"the job ended: {why}"}
        if "started" not in last:
            return
        first += sum("started" in event for event in events)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for each file's outcomes; a file that has them is not run again")
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"any of {', '.join(PARTS)}, or the start of a path")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    suites = {package.name: test_files(package) for package in (NUMPY, PANDAS)}
    run([sys.executable, "-m", "pip", "download", "--no-deps", HYPOTHESIS], options.folder)
    packages = {"python": ["pandas", "pytest", "openpyxl", *options.folder.glob("hypothesis-*.whl")]}
    with Pool("python", packages=packages, workers=1, limits=LIMITS) as pool:
        for part in options.parts:
            counts, wanted = collections.Counter(), re.compile(rf"(?={PARTS.get(part, part)}).*/test_\w+\.py$")
            for files in suites.values():
                for file in filter(wanted.match, sorted(files)):
                    if not (kept := options.folder / f"{file.replace('/', '.')}.json").exists():
                        given = {**files, "pytest.ini": CONFIGURATION}
                        kept.write_text(json.dumps(list(outcomes_of(pool, file, given)), indent=0))
                    counts.update(outcome["outcome"] for outcome in json.loads(kept.read_text()))
            print(f"{part}: {dict(counts)}", flush=True)


if __name__ == "__main__":
    main()
