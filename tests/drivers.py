"""Ways to drive the real product from tests."""

import contextlib
import json
import os
import select
import subprocess
import sys
import time

import psutil

SANDPOOL = [sys.executable, "-m", "sandpool"]
SPIN = {"javascript": "for (;;);", "jq": "def f: f; f", "python": "while True: pass"}
LANGUAGES = tuple(SPIN)


def cli(*arguments, stdin=b"", env=None, **options):
    command = [*SANDPOOL, *map(os.fspath, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, env={**os.environ, **(env or {})}, **options)


def eventually(condition, seconds=20):
    give_up = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.005)
    return found


def gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def derive(code, language="javascript", **fields):
    operation = {"language": language, "code": code}
    operation |= {name: fields.pop(name) for name in ("args", "flags") if name in fields}
    return {"operation": operation, **fields}


class Client:
    """A client of a real `sandpool serve`."""

    def __init__(self, *flags):
        command = [*SANDPOOL, "serve", *map(os.fspath, flags)]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0
        )
        self._pending = b""

    def write(self, data):
        left = memoryview(data)
        while left:
            left = left[self.process.stdin.write(left) :]

    def send(self, *requests):
        self.write(b"".join(json.dumps(request).encode() + b"\n" for request in requests))

    def read(self, seconds=60):
        while b"\n" not in self._pending:
            assert select.select([self.process.stdout], [], [], seconds)[0], "no answer came"
            data = self.process.stdout.read(1 << 20)
            assert data, f"the server ended: {self.process.stderr.read()}"
            self._pending += data
        line, self._pending = self._pending.split(b"\n", 1)
        return json.loads(line)

    def ask(self, request):
        self.send(request)
        return self.read()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        for pipe in (self.process.stdin, self.process.stdout, self.process.stderr):
            with contextlib.suppress(OSError):
                pipe.close()
