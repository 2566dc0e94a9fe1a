"""Puts an engine's memory back exactly as it was before the job.

The memory is a private mapping of an image, then a tail of zeros that large jobs grow into. The kernel knows which
pages a process has written, so only those need be copied back: tens of microseconds, where a new instance takes
milliseconds. Nothing here relies on the guest to say what it touched.
"""

import ctypes
import fcntl
import mmap
import os
import struct
import sys
from contextlib import suppress
from typing import NamedTuple

from sandpool_workers.memory import mappings
from sandpool_workers.runtime import view
from sandpool_workers.wire.buffer import WASM_PAGE

PAGEMAP_SCAN = 0xC0606610  # an ioctl of Linux 6.7 and later
_IS_FILE, _IS_PRESENT, _IS_SWAPPED = 4, 8, 16
_MOST_RANGES = 1024
# A page that was copied back stays private, so it is copied after every later job too; one that was dropped costs the
# next job a fault, twenty times as much. So pages are dropped when copying them would be out of proportion to the job
# that just ran, and now and then in any case.
_COPIED_BYTES, _MORE_BYTES_A_SECOND, _MOST_COPIED_BYTES = 2 << 20, 2 << 30, 32 << 20
_RESTORES_BETWEEN_DISCARDS = 512
_RANGE = struct.Struct("2Q8x")


class _Plan(NamedTuple):
    copies: list[tuple[memoryview, memoryview]]
    size: int
    tail_written: bool


class Snapshot:
    def __init__(self, base: int, size: int) -> None:
        """Takes the `size` bytes at `base` as the image. Everything after them must be zero."""
        self._base, self._size, self._end = base, size, size
        self._pagemap: int | None = None
        self._restores = 0
        live, zeros = view(base, size), bytes(WASM_PAGE)
        image = mappings.unnamed_file(size)
        for at in range(0, size, WASM_PAGE):
            if not zeros.startswith(chunk := live[at : at + WASM_PAGE]) and os.pwrite(image, chunk, at) != WASM_PAGE:
                raise OSError("there is no room for the engine's image")
        mappings.map_at(base, size, mmap.MAP_PRIVATE, image)
        self._image = view(mappings.map_at(0, size, mmap.MAP_PRIVATE, image, mmap.PROT_READ), size)
        self._live = live
        os.close(image)
        self._ranges = ctypes.create_string_buffer(_RANGE.size * _MOST_RANGES)
        self._planned = b""
        self._plan = _Plan([], 0, False)

    def track_writes(self, descriptor: int) -> None:
        """Call in the worker, with a free descriptor to hold. Where the kernel cannot help, restoring is slower."""
        try:
            opened = os.open("/proc/self/pagemap", os.O_RDONLY)
        except OSError:
            return
        self._pagemap = os.dup2(opened, descriptor)
        os.close(opened)
        mappings.discard(self._base, self._end)
        self._live[0:1] = self._image[0:1]  # a trial: exactly this page must then be reported
        with suppress(OSError):
            if self._written() == _RANGE.pack(self._base, self._base + mmap.PAGESIZE):
                return
        os.close(descriptor)
        self._pagemap = None

    def bound(self, end: int, reserved: int) -> None:
        """Makes the first `end` of the `reserved` bytes usable and no more, whatever the guest's allocator believes."""
        self._end = end
        mappings.protect(self._base + self._size, end - self._size, mappings.READ_WRITE)
        mappings.protect(self._base + end, reserved - end, 0)
        # A 1 MB job touches thousands of new pages; huge ones take a fraction of the faults.
        mappings.prefer_huge_pages(self._base + self._size, reserved - self._size)

    def _written(self) -> bytes:
        """A _RANGE for each run of pages that are no longer the image's, or no longer untouched."""
        assert self._pagemap is not None
        span = (self._base, self._base + self._end, 0, ctypes.addressof(self._ranges), _MOST_RANGES, 0)
        request = struct.pack("12Q", 96, 0, *span, _IS_FILE, _IS_FILE, _IS_PRESENT | _IS_SWAPPED, 0)
        return ctypes.string_at(
            self._ranges, _RANGE.size * fcntl.ioctl(self._pagemap, PAGEMAP_SCAN, bytearray(request))
        )

    def _plan_for(self, written: bytes) -> _Plan:
        """Jobs mostly write the same pages as the last one, and planning takes longer than copying."""
        if written != self._planned:
            ranges = [slice(start - self._base, end - self._base) for start, end in _RANGE.iter_unpack(written)]
            copies = [(self._live[pages], self._image[pages]) for pages in ranges]  # empty in the tail
            tail_written = bool(ranges) and ranges[-1].stop > self._size
            self._planned, self._plan = written, _Plan(copies, sum(len(live) for live, _ in copies), tail_written)
        return self._plan

    def restore(self, job_seconds: float = 0.0) -> None:
        base, size, tail = self._base, self._size, self._end - self._size
        if sys.platform != "linux":
            self._live[:] = self._image
            if tail:
                mappings.map_at(base + size, tail, mmap.MAP_PRIVATE | mmap.MAP_ANON)
            return
        self._restores += 1
        if self._pagemap is not None and self._restores % _RESTORES_BETWEEN_DISCARDS:
            plan = self._plan_for(self._written())
            worth_copying = min(_MOST_COPIED_BYTES, _COPIED_BYTES + job_seconds * _MORE_BYTES_A_SECOND)
            if plan.size <= worth_copying and len(plan.copies) < _MOST_RANGES:  # or the list may be cut short
                for live, image in plan.copies:
                    live[:] = image
                if plan.tail_written:
                    mappings.discard(base + size, tail)
                return
        mappings.discard(base, self._end)
