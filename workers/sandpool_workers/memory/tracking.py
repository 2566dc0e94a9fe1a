"""Asks the kernel which pages of a private mapping this process has written. Nothing here relies on the guest."""

import ctypes
import fcntl
import mmap
import os
import resource
import struct
from contextlib import suppress

from sandpool_workers.memory import mappings
from sandpool_workers.runtime import view

PAGEMAP_SCAN = 0xC0606610  # This ioctl exists in Linux 6.7 and later.
RANGE = struct.Struct("2Q8x")  # The addresses at which a run of pages starts and ends.
_IS_FILE, _IS_PRESENT, _IS_SWAPPED = 4, 8, 16
_MAX_RANGES = 1024


def _page_faults() -> int:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_minflt + usage.ru_majflt


class Tracker:
    """Lists the written pages of an engine's memory. It is off until `start`, and where the kernel cannot tell."""

    def __init__(self, base: int) -> None:
        self._base = base
        self._pagemap: int | None = None
        self._ranges = memoryview(bytearray(RANGE.size * _MAX_RANGES))
        self.watch(0, 0)

    @property
    def is_on(self) -> bool:
        return self._pagemap is not None

    def watch(self, file_bytes: int, end: int) -> None:
        """Watches the first `end` bytes. A file backs so many of them, and the rest are anonymous."""
        self._file_end, self._end = self._base + file_bytes, end
        self._last: bytes | None = None
        self._faults_at_last = -1
        # This is the kernel's `pm_scan_arg`. The kernel writes back only where it stopped, so it can be reused.
        ranges = ctypes.addressof(ctypes.c_char.from_buffer(self._ranges))
        span = (self._base, self._base + end, 0, ranges, _MAX_RANGES, 0)
        categories = (_IS_FILE, _IS_FILE, _IS_PRESENT | _IS_SWAPPED, 0)
        self._request = bytearray(struct.pack("12Q", 96, 0, *span, *categories))

    def start(self, descriptor: int) -> None:
        """Call this in the worker, with a free descriptor number for it to keep. It discards all written pages."""
        try:
            opened = os.open("/proc/self/pagemap", os.O_RDONLY)
        except OSError:
            return
        self._pagemap = os.dup2(opened, descriptor)
        os.close(opened)
        mappings.discard(self._base, self._end)
        # Write one page as a test. The kernel must count that as a fault, and then report exactly that page.
        first, faults = view(self._base, 1), _page_faults()
        first[0] = first[0]
        with suppress(OSError):
            if _page_faults() > faults and self.written() == RANGE.pack(self._base, self._base + mmap.PAGESIZE):
                return
        os.close(descriptor)
        self._pagemap = None

    def written(self) -> bytes | None:
        """Returns packed RANGEs that hold every page that may differ from its file or from zero, or None if unknown.

        A scan takes longer than a small job. But the first write to a page is a fault, so while this process has had
        none, the last scan still holds. Anonymous pages are the exception, since the kernel may join them into a huge
        page by itself, which makes their neighbours writable too.
        """
        if self._pagemap is None:
            return None
        if (faults := _page_faults()) != self._faults_at_last:
            count = fcntl.ioctl(self._pagemap, PAGEMAP_SCAN, self._request)
            # A list that fills its buffer may be incomplete.
            self._last = self._ranges[: RANGE.size * count].tobytes() if count < _MAX_RANGES else None
            last_end = RANGE.unpack_from(self._ranges, RANGE.size * (count - 1))[1] if count else 0
            self._faults_at_last = faults if last_end <= self._file_end else -1
        return self._last
