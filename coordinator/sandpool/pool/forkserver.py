"""Starts, uses and ends the process that forks one language's workers."""

import importlib.util
import os
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import orjson

from sandpool.pool.backoff import unavailable
from sandpool.pool.inherited import close_in_forks
from sandpool_workers.buffer import Layout

_START = "import sys; sys.path += sys.argv[7:]; from sandpool_workers.forkserver import main; main(*sys.argv[1:7])"
_PACKAGES = ("sandpool_workers", "wasmtime", "orjson", "msgspec", "multiprocess", "dill", "pyseccomp")
_TO_START_PYTHON = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")  # some builds find libpython in no other way
_LOADING_SECONDS, _COMPILING_SECONDS = 60, 900


class Launch(NamedTuple):
    language: str
    file: Path
    sha256: str
    cache: Path
    layout: Layout


class Facts(NamedTuple):
    """What the fork server found once its engine was loaded."""

    imports: list[str]
    least_memory: int
    wasmtime: str
    unconfined_because: str


class StartError(Exception):
    """A process died, or stalled, before it was ready. `killed` if that was done to it, and so may not recur."""

    def __init__(self, why: str, killed: bool = True) -> None:
        super().__init__(why)
        self.killed = killed


def _import_path() -> list[str]:
    """Where this process finds the packages. Not all of sys.path, which may hold the working directory."""
    specs = [spec for name in _PACKAGES if (spec := importlib.util.find_spec(name)) and spec.origin]
    return list({str(Path(str(s.origin)).parents[bool(s.submodule_search_locations)]): None for s in specs})


class ForkServer:
    def __init__(self, launch: Launch) -> None:
        self._language = launch.language
        self.ready = False  # its owner sets this, once it has accepted the facts
        self._ended = False
        self._control, theirs = socket.socketpair()
        close_in_forks(self._control)
        close_in_forks(theirs)
        self._control.setblocking(False)
        arguments = map(str, (launch.language, launch.file, launch.sha256, launch.cache, *launch.layout))
        with theirs:
            try:
                # By exec, without our environment or descriptors, and out of reach of the terminal's Ctrl-C.
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-c", _START, *arguments, *_import_path()],
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=theirs.fileno(),
                    env={name: os.environ[name] for name in _TO_START_PYTHON if name in os.environ},
                    cwd="/",
                    start_new_session=True,
                )
            except OSError:
                self._control.close()
                raise
        self.pid = self._process.pid

    def wait_until_ready(self) -> Facts:
        poller = select.poll()
        poller.register(self._control, select.POLLIN)
        began, patience, shown, text = time.monotonic(), _LOADING_SECONDS, False, b""
        try:
            while (waited := time.monotonic() - began) < patience:
                if not (poller.poll(1000) or self._ended):
                    if patience == _COMPILING_SECONDS and sys.stderr and sys.stderr.isatty():
                        shown = True
                        note = f"compiling the {self._language} engine, once for this machine: {waited + 1:.0f} s"
                        print(f"\rsandpool: {note}\x1b[K", end="", file=sys.stderr, flush=True)
                    continue
                if not (more := self._control.recv(1 << 16)):
                    raise self._death(text)
                text = (text + more)[-(1 << 16) :]
                for message in (orjson.loads(line) for line in text.split(b"\n")[:-1] if line.startswith(b'{"')):
                    if "error" in message:
                        raise unavailable(self._language, "engine_unusable", message["error"])
                    if "ready" in message:
                        return Facts(**message["ready"])
                    patience = _COMPILING_SECONDS
        finally:
            if shown:
                print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        raise StartError(f"its fork server was not ready in {patience} s", killed=False)

    def _death(self, said: bytes) -> StartError:
        self.close()
        status = self._process.returncode
        last_words = said.decode(errors="replace").strip().rpartition("\n")[2][:300]
        killed = status in (-signal.SIGKILL, -signal.SIGTERM) or last_words.startswith("ChildProcessError")
        return StartError(f"its fork server ended with status {status}: {last_words}".removesuffix(": "), killed)

    def alive(self) -> bool:
        return self._process.poll() is None

    def fork(self, pipe: int, buffer: int) -> None:
        """Asks for a worker, and does not wait for it."""
        socket.send_fds(self._control, [b"w"], [pipe, buffer], getattr(socket, "MSG_NOSIGNAL", 0))

    def close(self) -> None:
        """Ends it and its workers. Any thread may call this, at any time."""
        if self._control.fileno() < 0:  # closed already, so its id may be another's; or this is a fork of the caller
            return
        self._ended = True
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        # Where a process is still loading or is stopped, it will not notice the hang-up soon.
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.25)
        if self._process.returncode != 0:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        self._process.wait()
        self._control.close()
