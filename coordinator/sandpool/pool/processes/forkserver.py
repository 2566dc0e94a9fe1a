"""Starts, uses and ends the process that forks one language's workers."""

import array
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress

import msgspec

from sandpool.concurrency.sockets import NO_SIGNAL, close_in_forks
from sandpool.model.errors import unavailable
from sandpool.pool.processes import clean_process
from sandpool_workers.wire.messages import Facts, Launch, Progress, encode

_LOADING_SECONDS, _COMPILING_SECONDS = 60, 900


class StartError(Exception):
    """A process died, or stalled, before it was ready.

    `killed` is true if it was killed from outside, in which case another try may succeed.
    """

    def __init__(self, why: str, killed: bool = True) -> None:
        super().__init__(why)
        self.killed = killed


class ForkServer:
    def __init__(self, launch: Launch) -> None:
        self._language, self._launch = launch.language, launch
        self.ready = False  # The worker group sets this, once it has accepted the fork server's facts.
        self._ended = False
        self._process, self._control = clean_process.start()
        close_in_forks(self._control)
        self.pid = self._process.pid

    def wait_until_ready(self) -> Facts:
        """Tells the fork server what to load, and waits for it to do that."""
        self._control.settimeout(_LOADING_SECONDS)  # A launch that holds a layer is too large to send at once.
        with suppress(OSError):  # If the process has died or is stuck, the loop below reports that.
            self._control.sendall(encode(self._launch) + b"\n", NO_SIGNAL)
        self._control.setblocking(False)
        poller = select.poll()
        poller.register(self._control, select.POLLIN)
        began, timeout, shown, text = time.monotonic(), _LOADING_SECONDS, False, b""
        try:
            while (waited := time.monotonic() - began) < timeout:
                if not (poller.poll(1000) or self._ended):
                    if timeout == _COMPILING_SECONDS and sys.stderr and sys.stderr.isatty():
                        shown = True
                        note = f"compiling the {self._language} engine, once for this machine: {waited + 1:.0f} s"
                        print(f"\rsandpool: {note}\x1b[K", end="", file=sys.stderr, flush=True)
                    continue
                more = b""
                with suppress(ConnectionResetError):  # This is raised if the process died before it read the `Launch`.
                    more = self._control.recv(1 << 16)
                if not more:
                    raise self._exit_error(text)
                text = (text + more)[-(1 << 16) :]
                for line in (line for line in text.split(b"\n")[:-1] if line.startswith(b'{"')):
                    progress = msgspec.json.decode(line, type=Progress)
                    if progress.error:
                        raise unavailable(self._language, "engine_unusable", progress.error)
                    if progress.ready:
                        return progress.ready
                    timeout = _COMPILING_SECONDS
        finally:
            if shown:
                print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        raise StartError(f"its fork server was not ready in {timeout} s", killed=False)

    def _exit_error(self, output: bytes) -> StartError:
        self.close()
        status = self._process.returncode
        last_line = output.decode(errors="replace").strip().rpartition("\n")[2][:300]
        if status == -signal.SIGSYS:
            last_line = "the host's seccomp policy killed it for a system call; allow prctl and memfd_create there"
        killed = status in (-signal.SIGKILL, -signal.SIGTERM) or last_line.startswith("ChildProcessError")
        return StartError(f"its fork server ended with status {status}: {last_line}".removesuffix(": "), killed)

    def alive(self) -> bool:
        return self._process.poll() is None

    def fork(self, pipe: int, buffer: int) -> None:
        """Asks for a worker, and does not wait for it."""
        # socket.send_fds drops its flags, so with it a dead fork server would raise SIGPIPE in the owner's process.
        descriptors = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", (pipe, buffer)))
        self._control.sendmsg([b"w"], [descriptors], NO_SIGNAL)

    def close(self) -> None:
        """Ends the fork server and its workers. Any thread may call this, at any time."""
        # Either it is closed already, and its pid may now belong to another process, or this is a fork of the owner.
        if self._control.fileno() < 0:
            return
        self._ended = True
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        # Wait only briefly before killing it. A process that is still loading, or is stopped, will not notice the
        # closed socket soon.
        give_up = time.monotonic() + 0.25
        while self.alive() and time.monotonic() < give_up:
            time.sleep(0.001)  # Popen.wait doubles its sleeps, and so would wait longer than needed.
        if self._process.returncode != 0:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        self._process.wait()
        self._control.close()
