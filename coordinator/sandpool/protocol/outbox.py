"""Writes whole lines from many threads to one descriptor."""

import os
import select
import threading
from collections.abc import Callable


class Outbox:
    """Whichever thread finds nobody writing writes for all, so lines go out in batches, with no writer thread."""

    def __init__(self, descriptor: int, on_progress: Callable[[], None]) -> None:
        self._descriptor, self._on_progress = descriptor, on_progress
        self._lock = threading.Lock()
        self._lines: list[bytes] = []
        self._writing = False
        self.unwritten = 0  # bytes
        self.error: OSError | None = None

    def add(self, line: bytes) -> None:
        with self._lock:
            self._lines.append(line)
            self.unwritten += len(line)

    def flush(self) -> None:
        """Blocks for as long as the reader does not read, unless another thread is blocked on it already."""
        with self._lock:
            if self._writing:
                return
            self._writing = True
        written = 0
        while True:
            with self._lock:
                self.unwritten -= written
                lines, self._lines = self._lines, []
                if not lines:
                    self._writing = False
                    break
            written = self._write(b"".join(lines))
        self._on_progress()

    def _write(self, data: bytes) -> int:
        left = memoryview(data)
        while left and self.error is None:
            try:
                left = left[os.write(self._descriptor, left) :]
            except BlockingIOError:  # the client gave us a non-blocking pipe
                select.select([], [self._descriptor], [])
            except OSError as error:
                self.error = error
        return len(data)
