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

from sandpool_workers import mappings
from sandpool_workers.buffer import WASM_PAGE
from sandpool_workers.runtime import view

PAGEMAP_SCAN = 0xC0606610  # an ioctl of Linux 6.7 and later
_IS_FILE, _IS_PRESENT, _IS_SWAPPED = 4, 8, 16
_MOST_RANGES = 1024
# A page that was copied back stays private, so it is copied after every later job too. Starting over, when there are
# many or now and then, keeps one large job from slowing the small ones after it.
_MOST_COPIED_BYTES = 4 << 20
_RESTORES_BETWEEN_DISCARDS = 512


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
        self._ranges = (ctypes.c_uint64 * (3 * _MOST_RANGES))()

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
            if self._written() == [self._base, self._base + mmap.PAGESIZE, 0]:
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

    def _written(self) -> list[int]:
        """Start, end and a zero, for each run of pages that are no longer the image's or untouched."""
        assert self._pagemap is not None
        span = (self._base, self._base + self._end, 0, ctypes.addressof(self._ranges), _MOST_RANGES, 0)
        request = struct.pack("12Q", 96, 0, *span, _IS_FILE, _IS_FILE, _IS_PRESENT | _IS_SWAPPED, 0)
        return self._ranges[: 3 * fcntl.ioctl(self._pagemap, PAGEMAP_SCAN, bytearray(request))]

    def restore(self) -> None:
        base, size, live, image = self._base, self._size, self._live, self._image
        if sys.platform != "linux":
            live[:] = image
            if self._end > size:
                mappings.map_at(base + size, self._end - size, mmap.MAP_PRIVATE | mmap.MAP_ANON)
            return
        self._restores += 1
        if self._pagemap is None or self._restores % _RESTORES_BETWEEN_DISCARDS == 0:
            mappings.discard(base, self._end)
            return
        found = self._written()
        starts, ends = found[0::3], found[1::3]
        if ends and ends[-1] > base + size:
            mappings.discard(base + size, self._end - size)
            starts, ends = [at for at in starts if at < base + size], [min(at, base + size) for at in ends]
            del ends[len(starts) :]
        if len(found) == 3 * _MOST_RANGES or sum(ends) - sum(starts) > _MOST_COPIED_BYTES:
            mappings.discard(base, self._end)
            return
        for start, end in zip(starts, ends, strict=True):
            live[start - base : end - base] = image[start - base : end - base]
