"""sandpool as it is timed: through its public doors, with every wall up."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson

from bench.turns import BenchError, Run
from bench.workloads import Workload
from sandpool import Job, Pool, Result

_READ_TEXT = {"javascript": "const text = readText();\n", "jq": "", "python": "text = read_text()\n"}


def warm_pool(languages: Sequence[str], **options: Any) -> Pool:
    pool = Pool(languages, require_confinement=True, **options)
    if unavailable := pool.status()["unavailableLanguages"]:
        pool.close()
        raise BenchError("; ".join(unavailable.values()))
    return pool


def script(language: str, work: Workload, number: int = 0) -> str:
    return _READ_TEXT[language] + work.code(language, number)


def job(language: str, work: Workload, number: int = 0) -> Job:
    flags = work.jq_flags if language == "jq" else ()
    return Job(language, script(language, work, number), input=work.text, flags=flags)


def answer(result: Result, work: Workload) -> Any:
    result.check()
    if work.prints:
        return result.stdout
    return orjson.loads(result.stdout_bytes) if result.language == "jq" else result.value


def in_pool(pool: Pool, language: str, work: Workload) -> Run:
    return lambda number: answer(pool.run(job(language, work, number)), work)


def command(name: str, *arguments: str | Path) -> list[str]:
    return [str(Path(sys.executable).with_name("sandpool")), name, "--require-confinement", *map(str, arguments)]


def output_of(arguments: Sequence[str], stdin: bytes = b"") -> bytes:
    done = subprocess.run(arguments, input=stdin, capture_output=True, check=False)
    if done.returncode:
        raise BenchError(f"{arguments[0]} ended with status {done.returncode}: {done.stderr.decode()[-500:].strip()}")
    return done.stdout


@contextmanager
def bytecode_cached() -> Iterator[None]:
    """Under PYTHONDONTWRITEBYTECODE every command would compile the checkout again, as no installed copy does."""
    with tempfile.TemporaryDirectory() as folder:
        if os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
            os.environ["PYTHONPYCACHEPREFIX"] = folder
            output_of(command("derive", "--help"))
        yield
