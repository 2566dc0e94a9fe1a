"""Writes jobs files, runs real batches over them, and reads their results."""

import contextlib
import io
import json
import os
import subprocess

from sandpool.cli import main
from tests.drivers import SANDPOOL, derive, eventually

PAUSE = "await new Promise((done) => setTimeout(done, {}));"


def write_jobs(path, *jobs):
    """A job that is bytes is written as it is."""
    path.write_bytes(b"".join((job if isinstance(job, bytes) else json.dumps(job).encode()) + b"\n" for job in jobs))
    return path


def mixed_jobs(count, pause_ms=0):
    """Jobs that succeed, fail and cannot be read. Each prints its own number, and some are slower than the next."""
    for n in range(count):
        if n % 41 == 7:
            yield b'{"id": %d, "operation": ' % n
        elif n % 37 == 5:
            yield derive(f"console.log({n}); throw new RangeError('no')", id=n)
        else:
            pause = PAUSE.format(pause_ms) if n % 3 == 0 else ""
            yield derive(f"{pause} console.log(readText()); args.n", id=n, args={"n": n}, sources=[{"text": f"é{n}"}])


def timeless(answer):
    for field in ("durationMs", "queueMs"):
        answer.get("deriveExecution", {}).pop(field, None)
    answer.pop("usage", None)
    for step in answer.get("steps", ()):
        timeless(step)
    return answer


def results(path):
    data = path.read_bytes()
    assert data.endswith(b"\n") or not data
    return [timeless(json.loads(line)) for line in data.splitlines()]


def batch(*arguments):
    """The command in this process, which saves starting Python, and lets the check for leaks see what it leaves."""
    with contextlib.redirect_stdout(io.StringIO()) as shown, contextlib.redirect_stderr(io.StringIO()) as said:
        status = main(["batch", *map(os.fspath, arguments)])
    assert not shown.getvalue()
    return subprocess.CompletedProcess(arguments, status, stderr=said.getvalue().encode())


def refusal(*arguments):
    ended = batch(*arguments)
    assert ended.returncode == 2, ended.stderr
    return ended.stderr.decode()


def lines_in(path):
    return path.read_bytes().count(b"\n") if path.exists() else 0


@contextlib.contextmanager
def running(*arguments, out, lines, **options):
    """A batch that has written at least so many `lines`. It is killed at the end of the block."""
    command = [*SANDPOOL, "batch", *map(os.fspath, arguments), "--out", out]
    with subprocess.Popen(command, **{"stderr": subprocess.PIPE, **options}) as process:
        try:
            eventually(lambda: lines_in(out) >= lines or process.poll() is not None, 60)
            yield process
        finally:
            process.kill()
