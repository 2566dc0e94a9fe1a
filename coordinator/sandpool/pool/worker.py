"""The coordinator's end of one worker. After its hello, nothing that a worker sends or writes is trusted.

A worker's life: starting -> idle <-> busy, and from any of them, dead. One thread uses it at a time.
"""

import mmap
import os
import select
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, NamedTuple

import msgspec

from sandpool.pool.forkserver import ForkServer, StartError
from sandpool.pool.inherited import close_in_forks
from sandpool_workers import buffer, frames
from sandpool_workers.mappings import unnamed_file

if TYPE_CHECKING:
    import psutil

_STARTING_SECONDS = 5.0
_NO_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)
_STEP = 4 << 20  # copying holds the GIL, so large parts go in steps that let other jobs' deadlines be served
_ZEROS = memoryview(bytes(_STEP))


class _Hello(msgspec.Struct):
    pid: Annotated[int, msgspec.Meta(gt=0, lt=1 << 31)]
    denied: list[str]
    error: str = ""


class Written(NamedTuple):
    stdout: bytes
    stderr: bytes
    value: bytes
    value_too_large: bool


class Worker:
    def __init__(self, server: ForkServer, layout: buffer.Layout) -> None:
        self.server, self._layout = server, layout
        self.jobs = 0
        self.process: psutil.Process | None = None
        self.denied: list[str] = []
        self._input_bytes = 0
        self._hello: _Hello | None = None
        self.unread = frames.FrameReader()
        self._pipe, theirs = socket.socketpair()
        close_in_forks(self._pipe)
        close_in_forks(theirs)
        try:
            with theirs, open(unnamed_file(layout.size), "rb", buffering=0) as shared:  # noqa: PTH123
                self._buffer = mmap.mmap(shared.fileno(), layout.size)
                server.fork(theirs.fileno(), shared.fileno())
        except OSError:
            self._pipe.close()
            raise
        close_in_forks(self._buffer)
        self._pipe.setblocking(False)
        self._poller = select.poll()
        self._poller.register(self._pipe, select.POLLIN)

    def greet(self, seconds: float = _STARTING_SECONDS) -> bool:
        """Whether its hello came in time."""
        import psutil

        try:
            if self._hello is None and (frame := self.receive(time.monotonic() + seconds, {frames.HELLO: 4096})):
                self._hello = msgspec.json.decode(frame[1], type=_Hello)
            if self._hello and self._hello.error:
                raise StartError(f"a worker could not start: {self._hello.error}")
            if self._hello and self.process is None:
                # A spare's hello may be days old. If it has died since, its id may be a stranger's, not ours to kill.
                if (process := psutil.Process(self._hello.pid)).ppid() != self.server.pid:
                    raise EOFError
                self.denied, self.process = self._hello.denied, process
        except (EOFError, ValueError, frames.FrameError, psutil.Error) as error:
            raise StartError("a worker died while it started") from error
        return self.process is not None

    def begin(self, parts: Sequence[bytes], request: bytes, deadline: float) -> None:
        at = self._layout.input_at
        for part in parts:
            if len(part) <= _STEP:
                self._buffer[at : at + len(part)] = part
            else:
                for done in range(0, len(part), _STEP):
                    step = memoryview(part)[done : done + _STEP]
                    self._buffer[at + done : at + done + len(step)] = step
            at += len(part)
        self._input_bytes = at - self._layout.input_at
        self.send(frames.RUN, request, deadline)

    def send(self, kind: int, payload: bytes, deadline: float) -> None:
        """Gives up at the deadline, silently: the `receive` that follows then meets it too."""
        data = memoryview(frames.pack(kind, payload))
        while True:
            try:
                data = data[self._pipe.send(data, _NO_SIGNAL) :]
            except BlockingIOError:
                pass
            except OSError:
                raise EOFError from None
            if not data:
                return
            writable = select.poll()
            writable.register(self._pipe, select.POLLOUT)
            if not writable.poll(max(0.0, deadline - time.monotonic()) * 1000):
                return

    def receive(self, deadline: float, allowed: dict[int, int]) -> tuple[int, bytes] | None:
        """The next frame, or None at the deadline. Raises EOFError if the worker is dead or was interrupted."""
        late = False
        while (frame := self.unread.take(allowed)) is None:
            left = deadline - time.monotonic()
            # Once past the deadline it looks one last time, so that a drip of bytes cannot hold it.
            if late or not self._poller.poll(max(0.0, left) * 1000):
                return None
            late = left <= 0
            try:
                data = self._pipe.recv(1 << 16)
            except OSError:
                raise EOFError from None
            if not data:
                raise EOFError
            self.unread.feed(data)
        return frame

    def silent(self) -> bool:
        """A worker that is idle, or waiting for a tool, has nothing to say: else it is dead or misbehaving."""
        return not self.unread and not self._poller.poll(0)

    def started_at(self) -> float:
        """When it says that the script began, or 0."""
        started: float = buffer.PROGRESS.unpack_from(self._buffer)[0]
        return started

    def written(self, cap: int) -> Written:
        """Takes at most `cap` bytes, whatever the worker claims, and wipes the job from the buffer."""
        _, *lengths, report, flags, _ = buffer.PROGRESS.unpack_from(self._buffer)
        if sum(lengths) > cap:
            raise frames.FrameError(f"{sum(lengths)} bytes of output, where {cap} is the most")
        taken = []
        at = buffer.OUTPUT_AT
        for length in lengths:
            taken.append(self._buffer[at : at + length])
            if length:
                self._wipe(at, length)
            at += self._layout.stride
        self._wipe(at, self._input_bytes)
        self._wipe(0, min(buffer.OUTPUT_AT, buffer.REPORT_AT + report))
        return Written(taken[0], taken[1], taken[2], bool(flags & buffer.VALUE_TOO_LARGE))

    def _wipe(self, at: int, length: int) -> None:
        if length > _STEP and hasattr(mmap, "MADV_REMOVE"):
            with suppress(OSError):
                self._buffer.madvise(mmap.MADV_REMOVE, at, buffer.whole_pages(length))  # which frees the memory too
                return
        for start in range(at, at + length, _STEP):
            size = min(_STEP, at + length - start)
            self._buffer[start : start + size] = _ZEROS[:size]

    def memory(self) -> tuple[int, int]:
        """Its resident bytes, and how many of them no file backs; zeros unless it is alive."""
        import psutil

        with suppress(psutil.Error, OSError):
            if self.process:
                used = self.process.memory_info()
                return used.rss, used.rss - getattr(used, "shared", 0)
        return 0, 0

    def interrupt(self) -> None:
        """Any thread may call this. The one that uses the worker sees it as dead."""
        with suppress(OSError):
            self._pipe.shutdown(socket.SHUT_RDWR)

    def kill(self) -> None:
        import psutil

        if self.process and self._pipe.fileno() >= 0:  # it is closed in a fork of the caller, whose worker this is not
            try:
                self.process.kill()  # which checks that the id still names the same process
            except psutil.Error:
                pass
            except OSError:  # no descriptor was left for that check
                with suppress(OSError):
                    os.kill(self.process.pid, 9)

    def close(self) -> None:
        """One that has not said hello has run nothing, and exits when it finds its pipe closed."""
        self.kill()
        self._pipe.close()
        self._buffer.close()
