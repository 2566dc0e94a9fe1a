"""Puts an engine's memory back exactly as it was before the job.

The memory is a private mapping of an image, then a tail of zeros that large jobs grow into. The kernel knows which
pages a process has written, so only those need be copied back: tens of microseconds, where a new instance takes
milliseconds.
"""

import hashlib
import mmap
import os
import sys
from collections.abc import Callable
from typing import NamedTuple

from sandpool_workers.memory import mappings
from sandpool_workers.memory.tracking import RANGE, Tracker
from sandpool_workers.runtime import view
from sandpool_workers.wire.buffer import WASM_PAGE

# A written page can be restored by copying it back or by discarding it. A copied page stays private, so it is copied
# again after every later job. A discarded page costs the next job that uses it a fault, which is twenty times as slow
# as a copy. So pages are discarded when copying them would take too long for the job that just ran, and at regular
# intervals in any case.
_COPIED_BYTES, _MORE_BYTES_A_SECOND, _MAX_COPIED_BYTES = 2 << 20, 2 << 30, 32 << 20
_RESTORES_BETWEEN_DISCARDS = 512


class _Plan(NamedTuple):
    copies: list[tuple[memoryview, memoryview]]
    size: int
    tail_written: bool


class Copier:
    """Copies the pages that were written in the engine's memory, at `base`, from one mapping to another of its size."""

    def __init__(self, base: int, target: memoryview, source: memoryview) -> None:
        self._base, self._target, self._source = base, target, source
        self._planned, self._plan = b"", _Plan([], 0, False)

    def plan(self, written: bytes) -> _Plan:
        """Returns the copies to make. The last plan is often reused, since jobs mostly write the same pages."""
        if written != self._planned:
            ranges = [slice(start - self._base, end - self._base) for start, end in RANGE.iter_unpack(written)]
            # A range in the tail gives empty slices, since both views end where the tail begins.
            copies = [(self._target[pages], self._source[pages]) for pages in ranges]
            tail_written = bool(ranges) and ranges[-1].stop > len(self._source)
            self._planned, self._plan = written, _Plan(copies, sum(len(to) for to, _ in copies), tail_written)
        return self._plan

    def copy(self, written: bytes | None) -> _Plan:
        """Copies the written pages, or everything if those are not known."""
        plan = _Plan([(self._target, self._source)], len(self._source), True) if written is None else self.plan(written)
        for target, source in plan.copies:
            target[:] = source
        return plan


class Snapshot:
    def __init__(self, base: int, size: int, share: Callable[[int, int], None] | None = None) -> None:
        """Takes the `size` bytes at `base` as the image. Everything after them must be zero.

        `share` is lent the descriptor of the image's file, and is told its size.
        """
        self._base, self.end = base, size
        self.tracker = Tracker(base)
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
        self.use_image(view(mappings.map_at(0, size, mmap.MAP_PRIVATE, image, mmap.PROT_READ), size))
        if share:
            share(image, size)
        os.close(image)

    def use_image(self, image: memoryview) -> None:
        """Restores from this view from now on. The memory must start with a private mapping of the same file."""
        self.image, self._size = image, len(image)
        self._copier = Copier(self._base, view(self._base, len(image)), image)
        self.tracker.watch(self._size, self.end)

    def bound(self, end: int, reserved: int) -> None:
        """Makes only the first `end` of the `reserved` bytes accessible, whatever the guest's allocator believes."""
        if end < self.end:  # No later restore would reach these pages.
            mappings.zero(self._base + end, self.end - end)
        self.end = end
        self.tracker.watch(self._size, end)
        mappings.protect(self._base + self._size, end - self._size, mappings.READ_WRITE)
        mappings.protect(self._base + end, reserved - end, 0)
        # A job over 1 MB of input touches thousands of new pages, and huge pages need far fewer faults.
        mappings.prefer_huge_pages(self._base + self._size, reserved - self._size)

    def restore_copy(self, address: int, copier: Copier) -> None:
        """Undoes every write to another private mapping of the image, to which `copier` copies from the image.

        Each page that was written there must have been written in the engine's memory too, since its last `restore`.
        """
        written = self.tracker.written()
        if sys.platform == "linux" and (written is None or copier.plan(written).size > _COPIED_BYTES):
            mappings.discard(address, self._size)
        else:
            copier.copy(written)

    def restore(self, job_seconds: float = 0.0) -> None:
        """Undoes every write since the snapshot. The longer the job ran, the more pages it is worth copying back."""
        self._restores += 1
        written = self.tracker.written() if self._restores % _RESTORES_BETWEEN_DISCARDS else None
        if sys.platform == "linux" and not (written and self._is_worth_copying(written, job_seconds)):
            mappings.discard(self._base, self.end)
        elif self._copier.copy(written).tail_written:
            mappings.zero(self._base + self._size, self.end - self._size)

    def _is_worth_copying(self, written: bytes, job_seconds: float) -> bool:
        size = self._copier.plan(written).size
        return size <= _COPIED_BYTES or size <= min(_MAX_COPIED_BYTES, job_seconds * _MORE_BYTES_A_SECOND)
