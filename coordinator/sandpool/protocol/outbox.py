"""Writes whole lines from many threads to one descriptor, without ever making one of those threads wait."""

import os
import select
import stat
from collections.abc import Callable

from sandpool.concurrency import threads
from sandpool.model.locks import new_lock


class Outbox:
    """Lines go out in the order in which they were added.

    Args:
        max_bytes: The outbox is full while more than this is unwritten. It still takes every line.
        on_full: Called with True when it becomes full, and with False when it no longer is.
        on_progress: Called after lines have been written, unless that was done at once.
    """

    def __init__(
        self, descriptor: int, max_bytes: int, on_full: Callable[[bool], None], on_progress: Callable[[], None]
    ) -> None:
        self._descriptor, self._max_bytes, self._on_full, self._on_progress = (
            descriptor,
            max_bytes,
            on_full,
            on_progress,
        )
        self._lock = new_lock()
        self._lines: list[bytes] = []
        self._writing = False
        self.unwritten = 0  # bytes
        self.is_full = False
        self.error: OSError | None = None
        # Only a pipe or a socket can promise that a short write will not block. A file always claims to be ready.
        self._writable = select.poll()
        if stat.S_IFMT(os.fstat(descriptor).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK):
            self._writable.register(descriptor, select.POLLOUT)

    def add(self, line: bytes) -> None:
        """Queues a line. Call `flush` afterwards."""
        with self._lock:
            self._lines.append(line)
            self._count(len(line))

    def flush(self) -> None:
        """Writes what was added: at once if that cannot block, and otherwise on another thread."""
        with self._lock:
            if self._writing or not self._lines:
                return
            if self.unwritten <= select.PIPE_BUF and self._writable.poll(0):
                lines, self._lines = self._lines, []
                self._count(-self._write(b"".join(lines)))
                return
            self._writing = True
        try:
            threads.start(self._write_all)
        except threads.NoThreadError:
            self._write_all()

    def _count(self, change: int) -> None:
        self.unwritten += change
        if self.is_full != (self.unwritten > self._max_bytes):
            self.is_full = not self.is_full
            self._on_full(self.is_full)

    def _write_all(self) -> None:
        written = 0
        while True:
            with self._lock:
                self._count(-written)
                lines, self._lines = self._lines, []
                self._writing = bool(lines)
            self._on_progress()
            if not lines:
                return
            # Short lines are joined to save system calls. Long ones are not, since that would copy them.
            written = sum(map(self._write, [b"".join(lines)] if sum(map(len, lines)) < 1 << 20 else lines))

    def _write(self, data: bytes) -> int:
        left = memoryview(data)
        while left and self.error is None:
            try:
                left = left[os.write(self._descriptor, left) :]
            except BlockingIOError:  # The client gave us a non-blocking pipe.
                select.select([], [self._descriptor], [])
            except OSError as error:
                self.error = error
        return len(data)
