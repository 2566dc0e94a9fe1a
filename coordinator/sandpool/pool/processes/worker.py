"""The coordinator's end of one worker. After its hello, nothing that a worker sends or writes is trusted.

A worker's life: starting -> idle <-> busy, and from any of them, dead. One thread uses it at a time.
"""

import os
import select
import signal
import socket
import sys
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from sandpool.concurrency.sockets import NO_SIGNAL, close_in_forks
from sandpool.layers.chain import Chain, Change, flattened
from sandpool.model.checked_job import CheckedJob
from sandpool.pool.processes.forkserver import ForkServer, StartError
from sandpool.pool.processes.shared_buffer import STEP, SharedBuffer
from sandpool.sources.reader import Inputs
from sandpool_workers.memory.mappings import unnamed_file
from sandpool_workers.wire import buffer, frames, messages

if TYPE_CHECKING:
    import psutil

_STARTING_SECONDS = 5.0
_NO_PART = messages.Span(0, 0)


class Memory(NamedTuple):
    resident: int
    private: int  # The resident bytes that no file backs.


class Worker:
    def __init__(self, server: ForkServer, layout: buffer.Layout) -> None:
        self.server = server
        self.jobs = 0
        self.process: psutil.Process | None = None
        self.pid: int | None = None
        self.denied: list[str] = []
        self._hello: messages.Hello | None = None
        # The layer that is still in its memory, by the last change that made it, and that memory's size.
        self._held: weakref.ref[Change] | None = None
        self.layer_bytes = 0
        self.is_dedicated = False  # It can run nothing but a job that starts from that layer.
        self.has_served = False  # Whether it has been sent a job.
        self.tenant: str | None = None  # That of its last job.
        self._cpu_seconds = 0.0
        self.unread = frames.FrameReader()
        self._pipe, theirs = socket.socketpair()
        close_in_forks(self._pipe)
        close_in_forks(theirs)
        try:
            with theirs, open(unnamed_file(layout.size), "rb", buffering=0) as shared:  # noqa: PTH123
                self.buffer = SharedBuffer(shared.fileno(), layout)
                server.fork(theirs.fileno(), shared.fileno())
        except OSError:
            self._pipe.close()
            raise
        close_in_forks(self.buffer.memory)
        self._pipe.setblocking(False)
        self.descriptor = self._pipe.fileno()

    def greet(self, seconds: float = _STARTING_SECONDS) -> bool:
        """Reads the worker's hello, and returns whether it came in time. Raises StartError if the worker has died."""
        import psutil

        try:
            if (hello := self._hello or self._read_hello(time.monotonic() + seconds)) is None:
                return False
            self._hello = hello
            if hello.error:
                raise StartError(f"a worker could not start: {hello.error}")
            if self.process is None:
                # A spare's hello may be days old. If it has died since, its id may be a stranger's, not ours to kill.
                if (process := psutil.Process(hello.pid)).ppid() != self.server.pid:
                    raise EOFError
                self.denied, self.pid, self.process = hello.denied, hello.pid, process
        except (EOFError, ValueError, frames.FrameError, psutil.Error) as error:
            raise StartError("a worker died while it started") from error
        return True

    def _read_hello(self, deadline: float) -> messages.Hello | None:
        while (frame := self.unread.take({messages.HELLO: messages.MAX_HELLO_BYTES})) is None:
            if not self._is_ready(select.POLLIN, deadline):
                return None
            self.read()
        return msgspec.json.decode(frame.payload, type=messages.Hello)

    def _is_ready(self, event: int, deadline: float) -> bool:
        poller = select.poll()
        poller.register(self._pipe, event)
        return bool(poller.poll(max(0.0, deadline - time.monotonic()) * 1000))

    def holds(self, change: Change | None) -> bool:
        return change is not None and self._held is not None and self._held() is change

    def now_holds(self, change: Change) -> None:
        self._held, self.layer_bytes = weakref.ref(change), change.kept.heap_pages * buffer.WASM_PAGE

    @property
    def has_layer(self) -> bool:
        return self._held is not None

    @property
    def is_stale(self) -> bool:
        """Whether it holds a layer that nothing needs any more, or is dedicated to one that it has lost."""
        return self.is_dedicated if self._held is None else self._held() is None

    def leave_layer(self) -> None:
        """Has an idle worker that is not dedicated wipe the state that it holds."""
        self._held, self.layer_bytes = None, 0
        with suppress(EOFError):  # The next job finds out that it is dead.
            self.send(messages.LEAVE, b"")

    def _wake(self, layer: Chain | None, pages: int) -> bytes:
        """Sends a layer, and returns the last of it, which can go in one write with the job."""
        whole = flattened(layer) if layer else None
        entry = (
            messages.Enter(pages, whole.kept.globals, whole.kept.heap_pages) if whole else messages.Enter(pages, None)
        )
        unsent = bytearray(frames.pack(messages.ENTER, messages.encode(entry)))
        for patch in whole.patches if whole else ():
            unsent += frames.pack(messages.PATCH, patch)
            if len(unsent) >= STEP:
                self._send_all(bytes(unsent))
                unsent.clear()
        return bytes(unsent)

    def _send_all(self, data: bytes) -> None:
        if (unsent := self._send_some(data)) and self.send_rest(unsent, time.monotonic() + _STARTING_SECONDS):
            raise EOFError

    def begin(
        self, jobs: Sequence[tuple[CheckedJob, Inputs]], chance: messages.Chance | None = None, clock: bytes = b""
    ) -> float:
        """Copies a frame of jobs into the worker's buffer, and tells it to run them. They all start from one place.

        Returns the time just before it was told, since it may well run them before this thread goes on.
        """
        first, waking, place = jobs[0][0], b"", self.buffer.place
        bounds, is_call = first.bounds, first.prepared is not None
        pages = bounds.max_memory_bytes // buffer.WASM_PAGE
        self.has_served, self.tenant = True, first.tenant
        if (origin := first.origin) and not (origin.layer and self.holds(origin.layer.item)):
            waking = self._wake(origin.layer, pages)
        self._held, self.layer_bytes = None, 0
        if clock:
            self.buffer.place_clock(clock)
        runs = [
            messages.Run(
                place(job.arguments if is_call else job.script),
                _NO_PART if is_call else place(messages.encode(job.context())),
                {alias: place(text) for alias, text in inputs.sources.items()} if inputs.sources else {},
                bounds.max_output_bytes,
                pages,
                bounds.max_tool_bytes,
                place(inputs.files.listing) if inputs.files.listing else None,
                job.keep,
                chance,
                is_call,
                job.tenant is not None,
            )
            for job, inputs in jobs
        ]
        sent = time.monotonic()
        self._send_all(waking + frames.pack(messages.RUN, messages.encode(runs)))
        return sent

    def send(self, kind: int, payload: bytes) -> bytes | memoryview:
        """Sends as much of a frame as the pipe has room for, and returns what is left for `send_rest`."""
        return self._send_some(frames.pack(kind, payload))

    def send_rest(self, unsent: bytes | memoryview, deadline: float) -> bytes | memoryview:
        """Blocks, but gives up at the deadline, and returns what is left then."""
        while unsent and self._is_ready(select.POLLOUT, deadline):
            unsent = self._send_some(unsent)
        return unsent

    def _send_some(self, data: bytes | memoryview) -> bytes | memoryview:
        try:
            sent = self._pipe.send(data, NO_SIGNAL)
        except BlockingIOError:
            return data
        except OSError:
            raise EOFError from None
        return b"" if sent == len(data) else memoryview(data)[sent:]

    def read(self) -> None:
        """Adds to `unread`, once `descriptor` is readable. Raises EOFError if the worker is dead or was interrupted."""
        try:
            data = self._pipe.recv(1 << 16)
        except OSError:
            raise EOFError from None
        if not data:
            raise EOFError
        self.unread.feed(data)

    def memory(self) -> Memory:
        """Both are zero unless the worker is alive."""
        import psutil

        with suppress(psutil.Error, OSError):
            if self.process:
                used = self.process.memory_info()
                return Memory(used.rss, used.rss - getattr(used, "shared", 0))
        return Memory(0, 0)

    def cpu_seconds(self) -> float:
        """The kernel's count of its time on a processor, which may be a tick behind. It stops at its death."""
        if self.process is None or self.pid is None:
            return 0.0
        try:
            if sys.platform == "linux":  # This is the id that clock_getcpuclockid gives, which Python does not offer.
                self._cpu_seconds = time.clock_gettime(~self.pid << 3 | 2)
            else:
                self._cpu_seconds = sum(self.process.cpu_times()[:2])
        except Exception:  # It is dead, which each of those two reports in its own way.
            pass
        return self._cpu_seconds

    def interrupt(self) -> None:
        """Any thread may call this. The one that uses the worker sees it as dead."""
        with suppress(OSError):
            self._pipe.shutdown(socket.SHUT_RDWR)

    def stop(self) -> None:
        """Freezes the process, wherever it is, until `go_on`. It can still be killed."""
        self._signal(signal.SIGSTOP)

    def go_on(self) -> None:
        self._signal(signal.SIGCONT)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> None:
        import psutil

        if self.process and self._pipe.fileno() >= 0:  # it is closed in a fork of the caller, whose worker this is not
            try:
                self.process.send_signal(number)  # which checks that the id still names the same process
            except psutil.Error:
                pass
            except OSError:  # no descriptor was left for that check
                with suppress(OSError):
                    os.kill(self.process.pid, number)

    def close(self) -> None:
        """One that has not said hello has run nothing, and exits when it finds its pipe closed."""
        self.kill()
        self._pipe.close()
        self.buffer.memory.close()
