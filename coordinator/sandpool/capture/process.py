"""Runs a command to its end, handing over its output as it comes."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from sandpool.vault.spool import BLOCK_BYTES

_GRACE_SECONDS = 2.0  # How long processes that outlive the command may go on writing.
_POLL_SECONDS = 0.1
_MAX_PIPE_BYTES = 1 << 20
_RELAYED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Ending(NamedTuple):
    """How a command ended. `exit_code` is what a shell would report."""

    exit_code: int
    signal: str | None = None
    start_error: str | None = None
    left_running: bool = False


def _is_in_the_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


class _Relay:
    """Passes signals on to the command.

    The command decides what a signal means, and this process lives on to store what it wrote.
    """

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._received: list[int] = []

    def _handle(self, number: int, _: object) -> None:
        self._received.append(number)
        if self._child is None:
            return
        if self._received.count(signal.SIGINT) > 1:
            self._child.kill()
        elif number != signal.SIGINT or not _is_in_the_foreground():
            # A Ctrl-C at the terminal has already reached the command, so it is not sent again.
            self._child.send_signal(number)

    def attach(self, child: subprocess.Popen[bytes]) -> None:
        early, self._child = list(self._received), child
        for number in early:
            child.send_signal(number)

    @contextmanager
    def installed(self) -> Iterator[None]:
        # A signal that was ignored, as under nohup, stays ignored for the command too.
        before = {n: signal.signal(n, self._handle) for n in _RELAYED if signal.getsignal(n) != signal.SIG_IGN}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _drain(child: subprocess.Popen[bytes], receive: Callable[[str, bytes], None]) -> bool:
    """Passes the command's output to `receive`, and returns whether both pipes reached their end.

    They never do while a daemon that the command started holds them open.
    """
    assert child.stdout and child.stderr
    with selectors.DefaultSelector() as pipes:
        pipes.register(child.stdout, selectors.EVENT_READ, "stdout")
        pipes.register(child.stderr, selectors.EVENT_READ, "stderr")

        def read(timeout: float) -> None:
            for pipe, _ in pipes.select(timeout):
                if block := os.read(pipe.fd, BLOCK_BYTES):
                    receive(pipe.data, block)
                else:
                    pipes.unregister(pipe.fileobj)

        while pipes.get_map() and child.poll() is None:
            read(_POLL_SECONDS)
        # Read enough blocks to empty a full pipe. This is a count and not a deadline, so that everything the command
        # itself wrote is read even if this process is delayed.
        for _ in range(_MAX_PIPE_BYTES // BLOCK_BYTES + 1):
            read(0)
        deadline = time.monotonic() + _GRACE_SECONDS
        while pipes.get_map() and time.monotonic() < deadline:
            read(_POLL_SECONDS)
        return not pipes.get_map()


def run_command(command: Sequence[str], receive: Callable[[str, bytes], None]) -> Ending:
    """Runs `command` without a shell, with this process's input and environment. Call it on the main thread."""
    relay = _Relay()
    with relay.installed():
        try:
            child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        except OSError as error:
            advice = "; for pipes and other shell syntax, use: capture -- sh -c '...'" * (" " in command[0])
            status = 127 if isinstance(error, FileNotFoundError) else 126
            return Ending(status, start_error=f"cannot run {command[0]!r:.200}: {error.strerror}{advice}")
        with child:
            relay.attach(child)
            left_running = not _drain(child, receive)
            status = child.wait()
    if status >= 0:
        return Ending(status, left_running=left_running)
    name = next((known.name for known in signal.Signals if known == -status), str(-status))
    return Ending(128 - status, name, left_running=left_running)
