"""The coordinator's side of the memory that it shares with one worker. Nothing that the worker writes is trusted."""

import mmap
from collections.abc import Iterator

import msgspec

from sandpool.model.pacing import let_other_threads_run
from sandpool.sources.files import Content
from sandpool_workers.wire import buffer, messages
from sandpool_workers.wire.frames import FrameError

# Copying holds the interpreter's lock, so a large part is copied in steps, which lets other jobs' deadlines be served.
STEP = 1 << 20
_MAX_KEPT_BYTES = 4 << 20  # Up to this much of a part stays in memory after it is wiped, ready for the next job.
_ZEROS = memoryview(bytes(STEP))


class Written(msgspec.Struct, gc=False):
    stdout: bytes = b""
    stderr: bytes = b""
    value: bytes = b""
    value_too_large: bool = False
    files: bytes = b""  # Their contents, end to end.
    file_list: bytes = b""


class Logged(msgspec.Struct, gc=False):
    """A job of a frame that the worker has finished, and gone on from."""

    seconds: float
    cpu_seconds: float
    pages: int
    report: bytes
    written: Written


def _steps(at: int, length: int) -> Iterator[tuple[int, int]]:
    for start in range(at, at + length, STEP):
        yield start, min(start + STEP, at + length)
        let_other_threads_run()


class SharedBuffer:
    def __init__(self, descriptor: int, layout: buffer.Layout) -> None:
        self.memory, self._layout = mmap.mmap(descriptor, layout.size), layout
        self._input_at, self._input_bytes = layout.input_at, 0
        self._window_bytes = 0  # The most that the job has had in the window.
        self._results_taken = 0  # In bytes.

    def _word(self, at: int) -> int:
        return int.from_bytes(self.memory[at : at + 4], "little")

    # Before and during a job.

    def place(self, part: bytes) -> messages.Span:
        """Copies a part of a job into the input area, after those that are there."""
        offset, size = self._input_bytes, len(part)
        at = self._input_at + offset
        self._input_bytes += size
        if size <= STEP:
            self.memory[at : at + size] = part
        else:
            for start, end in _steps(at, size):
                self.memory[start:end] = memoryview(part)[start - at : end - at]
        return messages.Span(offset, size)

    def place_clock(self, log: bytes) -> None:
        self.memory[self._layout.log_at : self._layout.log_at + len(log)] = log

    def fill_window(self, file: Content, offset: int, count: int) -> None:
        """Puts these bytes of a file where the worker can read them. They must lie within the file and the window."""
        at = self._layout.window_at
        self._window_bytes = max(self._window_bytes, count)
        with memoryview(self.memory) as whole, whole[at : at + count] as window:
            if isinstance(file, bytes):
                window[:] = memoryview(file)[offset : offset + count]
            else:
                file.read_into(window, offset)

    def end_frame(self) -> None:
        """Tells the worker to begin no more jobs of its frame."""
        self.memory[buffer.END_FRAME_AT] = 1

    def has_new_results(self) -> bool:
        """Whether the worker says that it has logged a result since `take_results` was last called."""
        return self._word(buffer.RESULT_BYTES_AT) != self._results_taken

    def started_at(self) -> float:
        """When the worker says that the script began, or 0 if it has not."""
        started: float = buffer.PROGRESS.unpack_from(self.memory)[0]
        return started

    def usage(self) -> tuple[float, float, int]:
        """What the worker says of the job's use. See `buffer.USAGE`."""
        return buffer.USAGE.unpack_from(self.memory, buffer.USAGE_AT)

    def printed_bytes(self) -> int:
        size: int = sum(buffer.PROGRESS.unpack_from(self.memory)[1:3])
        return size

    def printed(self, cap: int, skip_stdout: int = 0, skip_stderr: int = 0) -> tuple[bytes, bytes]:
        """Returns the stdout and stderr of a job that is still running or was killed.

        They are at most `cap` bytes in all, with those that are skipped at the start of each.
        """
        _, stdout, stderr, *_ = buffer.PROGRESS.unpack_from(self.memory)
        first, second = buffer.OUTPUT_AT, buffer.OUTPUT_AT + self._layout.stride
        stdout = max(skip_stdout, min(stdout, cap - skip_stderr))
        stderr = max(skip_stderr, min(stderr, cap - stdout))
        return self._copy(first + skip_stdout, stdout - skip_stdout), self._copy(
            second + skip_stderr, stderr - skip_stderr
        )

    # After a job. `take_output` comes last, since it wipes the header.

    def bytes_in_use(self) -> int:
        """How much `take_output` will have to copy and wipe, by the worker's own account."""
        _, stdout, stderr, value, files, _, file_list, _, _ = buffer.PROGRESS.unpack_from(self.memory)
        size: int = stdout + stderr + value + files + file_list + self._input_bytes + self._clock_bytes()
        return size

    def _clock_bytes(self) -> int:
        return self._word(buffer.CLOCK_ENTRIES_AT) * buffer.CLOCK_ENTRY.size

    def take_clock(self) -> bytes | None:
        """Takes and wipes the log of a recorded job's clock. It is None if that overflowed."""
        if not (size := self._clock_bytes()):
            return b""
        log = self._take(self._layout.log_at, min(size, buffer.CLOCK_ROOM))
        return log if size <= buffer.CLOCK_ROOM else None

    def mark(self) -> tuple[int, int]:
        """How many bytes of its records a job says that it has done, and how much it had printed by then."""
        return buffer.MARK.unpack(self.memory[buffer.MARK_AT : buffer.MARK_AT + buffer.MARK.size])

    def take_results(self, max_count: int, cap: int) -> list[Logged]:
        """Takes and wipes the results logged since the last call. Each may have `cap` bytes of output."""
        if not (taken := self._results_taken) <= (used := self._word(buffer.RESULT_BYTES_AT)) <= buffer.RESULTS_ROOM:
            raise FrameError("a log of results that is larger than its room")
        log, self._results_taken = self._take(self._layout.log_at + taken, used - taken), used
        results: list[Logged] = []
        at = 0
        while at < len(log):
            if len(results) == max_count or (first := at + buffer.RESULT.size) > len(log):
                raise FrameError("more results than it had jobs")
            microseconds, cpu, pages, stdout, stderr, value, report = buffer.RESULT.unpack_from(log, at)
            second = first + stdout
            third = second + stderr
            fourth = third + value
            if fourth - first > cap or report > messages.MAX_REPORT_BYTES or (at := fourth + report) > len(log):
                raise FrameError("a result that is larger than it may be")
            written = Written(log[first:second], log[second:third], log[third:fourth])
            results.append(Logged(microseconds / 1e6, min(cpu, microseconds) / 1e6, pages, log[fourth:at], written))
        return results

    def take_output(self, cap: int) -> Written:
        """Takes at most `cap` bytes, whatever the worker claims, and wipes the job from the buffer."""
        _, stdout, stderr, value, files, report, file_list, flags, _ = buffer.PROGRESS.unpack_from(self.memory)
        if (size := stdout + stderr + value + files) > cap:
            raise FrameError(f"{size} bytes of output, where {cap} is the most")
        if file_list > buffer.FILE_LIST_ROOM:
            raise FrameError(f"a list of files of {file_list} bytes, where {buffer.FILE_LIST_ROOM} is the most")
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
        self._wipe(self._input_at, self._input_bytes)
        self._wipe(0, min(buffer.FILE_LIST_AT, buffer.REPORT_AT + report))
        self._input_bytes = self._window_bytes = self._results_taken = 0
        return written

    def _copy(self, at: int, length: int) -> bytes:
        if length <= STEP:
            return self.memory[at : at + length]
        # Joining large pieces releases the interpreter's lock.
        return b"".join([self.memory[start:end] for start, end in _steps(at, length)])

    def _take(self, at: int, length: int) -> bytes:
        data = self._copy(at, length)
        self._wipe(at, length)
        return data

    def _wipe(self, at: int, length: int) -> None:
        if length <= STEP:
            self.memory[at : at + length] = _ZEROS[:length]
            return
        for start, end in _steps(at, length):
            if length <= _MAX_KEPT_BYTES or not self._free(start, end):
                self.memory[start:end] = _ZEROS[: end - start]

    def _free(self, start: int, end: int) -> bool:
        """Gives these pages back to the system, which leaves them zero. Returns False where that cannot be done."""
        try:
            self.memory.madvise(mmap.MADV_REMOVE, start, buffer.whole_pages(end - start))
        except (AttributeError, OSError):
            return False
        return True
