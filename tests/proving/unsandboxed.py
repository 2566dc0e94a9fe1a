"""Runs each script on the host's own Python or jq, in one process, with the guest API and no limits."""

import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import jq

named = {}  # never cleared, so that jq, which has no state of its own, has some to carry


def run_python(code, source, args, flags):
    exec(code, {"args": args, "read_text": lambda _: source.read_text(), "write_text": sys.stdout.write})


def run_jq(code, source, args, flags):
    document = {"source": source.read_text()}
    match flags:  # The bindings have no command line, so this does its part.
        case ["-L", folder]:
            code = code.replace(";", f" {{search: {json.dumps(folder)}}};", 1)
        case ["--rawfile" | "--slurpfile", name, path]:
            args[name] = Path(path).read_text()
        case [path]:
            document = Path(path).read_text()
    named.pop("canary", None)
    named.update(args)
    for value in jq.compile(code, args={**args, "ARGS": {"named": named}}).input_value(document):
        print(json.dumps(value))


for job in map(json.loads, sys.stdin):
    failure = None
    with (
        Path(job["stdout"]).open("w", buffering=1) as stdout,
        Path(job["stderr"]).open("w", buffering=1) as stderr,
        redirect_stdout(stdout),
        redirect_stderr(stderr),
    ):
        try:
            {"python": run_python, "jq": run_jq}[sys.argv[1]](
                job["code"], Path(job["source"]), job["args"], job["flags"]
            )
        except Exception as error:
            failure = repr(error)
    print(json.dumps(failure), flush=True)
