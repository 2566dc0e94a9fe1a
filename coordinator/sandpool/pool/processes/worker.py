"""The coordinator's end of one worker. After its hello, nothing that a worker sends or writes is trusted.

A worker's life: starting -> idle <-> busy, and from any of them, dead. One thread uses it at a time.
"""

import mmap
import os
import select
import socket
import time
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from sandpool.concurrency.sockets import NO_SIGNAL, close_in_forks
from sandpool.layers.chain import Chain, Change, flattened
from sandpool.model.checked_job import CheckedJob
from sandpool.model.pacing import let_other_threads_run
from sandpool.pool.processes.forkserver import ForkServer, StartError
from sandpool.sources.files import Content
from sandpool.sources.reader import Inputs
from sandpool_workers.memory.mappings import unnamed_file
from sandpool_workers.wire import buffer, frames, messages

if TYPE_CHECKING:
    import psutil

_STARTING_SECONDS = 5.0
# Copying holds the interpreter's lock, so a large part is copied in steps, which lets other jobs' deadlines be served.
_STEP = 1 << 20
_MAX_KEPT_BYTES = 4 << 20  # Up to this much of a part stays in memory after it is wiped, ready for the next job.
_ZEROS = memoryview(bytes(_STEP))


class Memory(NamedTuple):
    resident: int
    private: int  # The resident bytes that no file backs.


class Written(msgspec.Struct, gc=False):
    stdout: bytes = b""
    stderr: bytes = b""
    value: bytes = b""
    value_too_large: bool = False
    files: bytes = b""  # Their contents, end to end.
    file_list: bytes = b""


def _steps(at: int, length: int) -> Iterator[tuple[int, int]]:
    for start in range(at, at + length, _STEP):
        yield start, min(start + _STEP, at + length)
        let_other_threads_run()


class Worker:
    def __init__(self, server: ForkServer, layout: buffer.Layout) -> None:
        self.server, self._layout = server, layout
        self.jobs = 0
        self.process: psutil.Process | None = None
        self.pid: int | None = None
        self.denied: list[str] = []
        self._input_at, self._input_bytes = layout.input_at, 0
        self._window_bytes = 0  # The most that the job has had in the window.
        self._hello: messages.Hello | None = None
        # The state of a session that is still in its memory, by the last change that made it, and that memory's size.
        self._held: weakref.ref[Change] | None = None
        self.layer_bytes = 0
        self.is_dedicated = False  # It can run nothing but a cell that starts from that state.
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
        self.is_dedicated = self.is_dedicated or change.kept.is_dedicated

    @property
    def has_layer(self) -> bool:
        return self._held is not None

    @property
    def is_stale(self) -> bool:
        """Whether it holds a state that no session has any more, or is dedicated to a state that it has lost."""
        return self.is_dedicated if self._held is None else self._held() is None

    def leave_layer(self) -> None:
        """Has an idle worker that is not dedicated wipe the state that it holds."""
        self._held, self.layer_bytes = None, 0
        with suppress(EOFError):  # The next job finds out that it is dead.
            self.send(messages.LEAVE, b"")

    def _wake(self, layer: Chain | None, pages: int) -> bytes:
        """Sends a session's layer, and returns the last of it, which can go in one write with the cell."""
        whole = flattened(layer) if layer else None
        entry = messages.Enter(pages, whole.kept.globals if whole else None)
        unsent = bytearray(frames.pack(messages.ENTER, messages.encode(entry)))
        for patch in whole.patches if whole else ():
            unsent += frames.pack(messages.PATCH, patch)
            if len(unsent) >= _STEP:
                self._send_all(bytes(unsent))
                unsent.clear()
        return bytes(unsent)

    def _send_all(self, data: bytes) -> None:
        if (unsent := self._send_some(data)) and self.send_rest(unsent, time.monotonic() + _STARTING_SECONDS):
            raise EOFError

    def begin(self, job: CheckedJob, inputs: Inputs, chance: messages.Chance | None = None, clock: bytes = b"") -> None:
        """Copies the job into the worker's buffer, and tells the worker to run it."""
        self._input_bytes, bounds, first = 0, job.bounds, b""
        pages = bounds.max_memory_bytes // buffer.WASM_PAGE
        if (cell := job.cell) and not (cell.layer and self.holds(cell.layer.item)):
            first = self._wake(cell.layer, pages)
        self._held, self.layer_bytes = None, 0
        if clock:
            self._buffer[self._layout.clock_at : self._layout.clock_at + len(clock)] = clock
        run = messages.Run(
            self._place(job.script),
            self._place(messages.encode(job.context())),
            {alias: self._place(text) for alias, text in inputs.sources.items()},
            bounds.max_output_bytes,
            pages,
            bounds.max_tool_bytes,
            self._place(inputs.files.listing) if inputs.files.listing else None,
            job.keep,
            chance,
        )
        self._send_all(first + frames.pack(messages.RUN, messages.encode(run)))

    def _place(self, part: bytes) -> messages.Span:
        offset, size = self._input_bytes, len(part)
        at = self._input_at + offset
        self._input_bytes += size
        if size <= _STEP:
            self._buffer[at : at + size] = part
        else:
            for start, end in _steps(at, size):
                self._buffer[start:end] = memoryview(part)[start - at : end - at]
        return messages.Span(offset, size)

    def fill_window(self, file: Content, offset: int, count: int) -> None:
        """Puts these bytes of a file where the worker can read them. They must lie within the file and the window."""
        at = self._layout.window_at
        self._window_bytes = max(self._window_bytes, count)
        with memoryview(self._buffer) as whole, whole[at : at + count] as window:
            if isinstance(file, bytes):
                window[:] = memoryview(file)[offset : offset + count]
            else:
                file.read_into(window, offset)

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

    def started_at(self) -> float:
        """When the worker says that the script began, or 0 if it has not."""
        started: float = buffer.PROGRESS.unpack_from(self._buffer)[0]
        return started

    def bytes_in_use(self) -> int:
        """How much `take_output` will have to copy and wipe, by the worker's own account."""
        _, stdout, stderr, value, files, _, file_list, _, _ = buffer.PROGRESS.unpack_from(self._buffer)
        size: int = stdout + stderr + value + files + file_list + self._input_bytes + self._clock_bytes()
        return size

    def _clock_bytes(self) -> int:
        entries = int.from_bytes(self._buffer[buffer.CLOCK_ENTRIES_AT : buffer.CLOCK_ENTRIES_AT + 4], "little")
        return entries * buffer.CLOCK_ENTRY.size

    def take_clock(self) -> bytes | None:
        """Takes and wipes the log of a recorded job's clock. It is None if that overflowed. Call this first."""
        size = self._clock_bytes()
        log = self._take(self._layout.clock_at, min(size, buffer.CLOCK_ROOM))
        return log if size <= buffer.CLOCK_ROOM else None

    def printed(self, cap: int) -> tuple[bytes, bytes]:
        """Returns the stdout and stderr of a job that is still running, and at most `cap` bytes of each."""
        _, stdout, stderr, *_ = buffer.PROGRESS.unpack_from(self._buffer)
        first, second = buffer.OUTPUT_AT, buffer.OUTPUT_AT + self._layout.stride
        return self._buffer[first : first + min(stdout, cap)], self._buffer[second : second + min(stderr, cap)]

    def take_output(self, cap: int) -> Written:
        """Takes at most `cap` bytes, whatever the worker claims, and wipes the job from the buffer."""
        _, stdout, stderr, value, files, report, file_list, flags, _ = buffer.PROGRESS.unpack_from(self._buffer)
        if (size := stdout + stderr + value + files) > cap:
            raise frames.FrameError(f"{size} bytes of output, where {cap} is the most")
        if file_list > buffer.FILE_LIST_ROOM:
            raise frames.FrameError(f"a list of files of {file_list} bytes, where {buffer.FILE_LIST_ROOM} is the most")
        at, stride = buffer.OUTPUT_AT, self._layout.stride
        written = Written(
            self._take(at, stdout) if stdout else b"",
            self._take(at + stride, stderr) if stderr else b"",
            self._take(at + 2 * stride, value) if value else b"",
            bool(flags and flags & buffer.Flag.VALUE_TOO_LARGE),
            self._take(at + 3 * stride, files) if files else b"",
            self._take(buffer.FILE_LIST_AT, file_list) if file_list else b"",
        )
        if self._window_bytes:
            self._wipe(self._layout.window_at, self._window_bytes)
            self._window_bytes = 0
        self._wipe(self._input_at, self._input_bytes)
        self._wipe(0, min(buffer.FILE_LIST_AT, buffer.REPORT_AT + report))
        return written

    def _take(self, at: int, length: int) -> bytes:
        if length <= _STEP:
            data = self._buffer[at : at + length]
        else:  # Joining large pieces releases the interpreter's lock.
            data = b"".join([self._buffer[start:end] for start, end in _steps(at, length)])
        self._wipe(at, length)
        return data

    def _wipe(self, at: int, length: int) -> None:
        if length <= _STEP:
            self._buffer[at : at + length] = _ZEROS[:length]
            return
        for start, end in _steps(at, length):
            if length <= _MAX_KEPT_BYTES or not self._free(start, end):
                self._buffer[start:end] = _ZEROS[: end - start]

    def _free(self, start: int, end: int) -> bool:
        """Gives these pages back to the system, which leaves them zero. Returns False where that cannot be done."""
        try:
            self._buffer.madvise(mmap.MADV_REMOVE, start, buffer.whole_pages(end - start))
        except (AttributeError, OSError):
            return False
        return True

    def memory(self) -> Memory:
        """Both are zero unless the worker is alive."""
        import psutil

        with suppress(psutil.Error, OSError):
            if self.process:
                used = self.process.memory_info()
                return Memory(used.rss, used.rss - getattr(used, "shared", 0))
        return Memory(0, 0)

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
