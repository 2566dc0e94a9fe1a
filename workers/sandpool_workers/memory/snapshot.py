"""Puts an engine's memory back exactly as it was before the job.

The memory is a private mapping of an image, then a tail of zeros that large jobs grow into. The kernel knows which
pages a process has written, so only those need be copied back: tens of microseconds, where a new instance takes
milliseconds. Nothing here relies on the guest to say what it touched.
"""

import ctypes
import fcntl
import hashlib
import mmap
import os
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from sandpool_workers.memory import mappings
from sandpool_workers.runtime import view
from sandpool_workers.wire.buffer import WASM_PAGE

PAGEMAP_SCAN = 0xC0606610  # This ioctl exists in Linux 6.7 and later.
_IS_FILE, _IS_PRESENT, _IS_SWAPPED = 4, 8, 16
_MAX_RANGES = 1024
# A written page can be restored by copying it back or by discarding it. A copied page stays private, so it is copied
# again after every later job. A discarded page costs the next job that uses it a fault, which is twenty times as slow
# as a copy. So pages are discarded when copying them would take too long for the job that just ran, and at regular
# intervals in any case.
_COPIED_BYTES, _MORE_BYTES_A_SECOND, _MAX_COPIED_BYTES = 2 << 20, 2 << 30, 32 << 20
_RESTORES_BETWEEN_DISCARDS = 512
RANGE = struct.Struct("2Q8x")


class _Plan(NamedTuple):
    copies: list[tuple[memoryview, memoryview]]
    size: int
    tail_written: bool


class Snapshot:
    def __init__(self, base: int, size: int, share: Callable[[int, int], None] | None = None) -> None:
        """Takes the `size` bytes at `base` as the image. Everything after them must be zero.

        `share` is lent the descriptor of the image's file, and is told its size.
        """
        self._base, self._size, self._end = base, size, size
        self._pagemap: int | None = None
        self._restores = 0
        live, zeros = view(base, size), bytes(WASM_PAGE)
        image = mappings.unnamed_file(size)
        digest = hashlib.sha256(size.to_bytes(8))
        for at in range(0, size, WASM_PAGE):
            if zeros.startswith(chunk := live[at : at + WASM_PAGE]):
                continue
            if os.pwrite(image, chunk, at) != WASM_PAGE:
                raise OSError("there is no room for the engine's image")
            digest.update(at.to_bytes(8))
            digest.update(chunk)
        self.sha256 = digest.hexdigest()  # Of its size, and the place and bytes of each page that is not all zeros.
        mappings.map_at(base, size, mmap.MAP_PRIVATE, image)
        self._image = view(mappings.map_at(0, size, mmap.MAP_PRIVATE, image, mmap.PROT_READ), size)
        self._live = live
        if share:
            share(image, size)
        os.close(image)
        self._ranges = memoryview(bytearray(RANGE.size * _MAX_RANGES))
        self._prepare_scan()
        self._planned = b""
        self._plan = _Plan([], 0, False)

    def track_writes(self, descriptor: int) -> None:
        """Has the kernel report which pages are written.

        Call this in the worker, with a free descriptor number for it to keep. Where the kernel cannot do this,
        `restore` is slower.
        """
        try:
            opened = os.open("/proc/self/pagemap", os.O_RDONLY)
        except OSError:
            return
        self._pagemap = os.dup2(opened, descriptor)
        os.close(opened)
        mappings.discard(self._base, self._end)
        self._live[0:1] = self._image[0:1]  # Write one page as a test. The kernel must then report exactly that page.
        with suppress(OSError):
            if self._written() == RANGE.pack(self._base, self._base + mmap.PAGESIZE):
                return
        os.close(descriptor)
        self._pagemap = None

    def bound(self, end: int, reserved: int) -> None:
        """Makes only the first `end` of the `reserved` bytes accessible, whatever the guest's allocator believes."""
        if end < self._end:  # No later restore would reach these pages.
            mappings.zero(self._base + end, self._end - end)
        self._end = end
        self._prepare_scan()
        mappings.protect(self._base + self._size, end - self._size, mappings.READ_WRITE)
        mappings.protect(self._base + end, reserved - end, 0)
        # A job over 1 MB of input touches thousands of new pages, and huge pages need far fewer faults.
        mappings.prefer_huge_pages(self._base + self._size, reserved - self._size)

    def _prepare_scan(self) -> None:
        """Fills in the kernel's `pm_scan_arg`. The kernel writes back only where it stopped, so this can be reused."""
        ranges = ctypes.addressof(ctypes.c_char.from_buffer(self._ranges))
        span = (self._base, self._base + self._end, 0, ranges, _MAX_RANGES, 0)
        categories = (_IS_FILE, _IS_FILE, _IS_PRESENT | _IS_SWAPPED, 0)
        self._scan_request = bytearray(struct.pack("12Q", 96, 0, *span, *categories))

    def _written(self) -> bytes:
        """Returns a packed RANGE for each run of pages that were written in the image, or touched in the tail."""
        assert self._pagemap is not None
        count = fcntl.ioctl(self._pagemap, PAGEMAP_SCAN, self._scan_request)
        return self._ranges[: RANGE.size * count].tobytes()

    def _plan_for(self, written: bytes) -> _Plan:
        """Returns the copies that restore these ranges.

        The last plan is reused if it can be, since a job mostly writes the same pages as the one before, and planning
        takes longer than copying.
        """
        if written != self._planned:
            ranges = [slice(start - self._base, end - self._base) for start, end in RANGE.iter_unpack(written)]
            # A range in the tail gives empty slices, since both views end where the image does.
            copies = [(self._live[pages], self._image[pages]) for pages in ranges]
            tail_written = bool(ranges) and ranges[-1].stop > self._size
            self._planned, self._plan = written, _Plan(copies, sum(len(live) for live, _ in copies), tail_written)
        return self._plan

    @property
    def is_tracked(self) -> bool:
        return self._pagemap is not None

    def written_ranges(self) -> bytes | None:
        """Returns a packed RANGE for each run of pages that may differ from their file, or None if unknown."""
        if self._pagemap is None or len(written := self._written()) == len(self._ranges):
            return None
        return written

    def restore_copy(self, address: int) -> None:
        """Undoes every write to another private mapping of the image.

        Each page that was written there must have been written in the engine's memory too, since its last `restore`.
        """
        copy, written = view(address, self._size), self.written_ranges()
        if sys.platform != "linux":
            copy[:] = self._image
        elif written is None or self._plan_for(written).size > _COPIED_BYTES:
            mappings.discard(address, self._size)
        else:
            for start, end in RANGE.iter_unpack(written):
                pages = slice(start - self._base, end - self._base)
                copy[pages] = self._image[pages]

    def restore(self, job_seconds: float = 0.0) -> None:
        """Undoes every write since the snapshot. The longer the job ran, the more pages it is worth copying back."""
        base, size, tail = self._base, self._size, self._end - self._size
        if sys.platform != "linux":
            self._live[:] = self._image
            mappings.zero(base + size, tail)
            return
        self._restores += 1
        if self._pagemap is not None and self._restores % _RESTORES_BETWEEN_DISCARDS:
            plan = self._plan_for(self._written())
            worth_copying = min(_MAX_COPIED_BYTES, _COPIED_BYTES + job_seconds * _MORE_BYTES_A_SECOND)
            # A list of ranges that fills its buffer may be incomplete, so it cannot be relied on.
            if plan.size <= worth_copying and len(plan.copies) < _MAX_RANGES:
                for live, image in plan.copies:
                    live[:] = image
                if plan.tail_written:
                    mappings.discard(base + size, tail)
                return
        mappings.discard(base, self._end)
