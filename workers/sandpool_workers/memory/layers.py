"""Puts a layer on an engine's memory, and takes what a job then changed as patches. guests/layer.wat does the work.

A patch is made by comparing the memory with a copy of it, the shadow, but only in the pages that the kernel lists as
written. While a session stays in a worker that list only grows, so with a large one every cell would compare all of
it. The worker then *dedicates* itself: it moves the shadow into a file, and makes the engine's memory a private mapping
of that file. Written pages can then be dropped after each cell, and the list starts afresh.

After a call of a prepared script, the written pages are copied back from the shadow. Those include all that the layer
itself changed, so a worker that goes on calling one script dedicates itself too, and the layer becomes its image.
"""

import mmap
import os
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import wasmtime

from sandpool_workers import runtime
from sandpool_workers.memory import mappings
from sandpool_workers.memory.snapshot import Copier, Snapshot
from sandpool_workers.memory.tracking import RANGE
from sandpool_workers.wire.buffer import MAX_MEMORY_BYTES, WASM_PAGE
from sandpool_workers.wire.messages import MAX_PATCH_BYTES

# The start of the shadow memory, which layer.wat describes.
_HEADER = struct.Struct("<7I")
_LENGTH_AT, _RANGES_AT, _PATCH_AT = 12, 64, WASM_PAGE
_COPY_AT = _PATCH_AT + MAX_PATCH_BYTES
# Comparing this much costs about what it does to fault in the pages of a small cell again.
_CHEAP_TO_COMPARE = 3 << 20
# A worker is dedicated to a prepared script once it has copied back this many times the size of its memory.
_COPIES_BEFORE_DEDICATING = 16


class BadLayerError(Exception):
    """A layer does not fit this engine."""


class Layers:
    """One engine's shadow. It is made in the fork server, and each worker inherits a copy."""

    def __init__(self, store: wasmtime.Store, exports: Any, base: int) -> None:
        self._store, self._shadow, self._base = store, exports["shadow"], base
        self._address = runtime.address_of(store, self._shadow)
        self._scratch = runtime.view(self._address, _COPY_AT)
        self._make_patch = runtime.bind_run(store, exports["make_patch"])
        self._apply_patch = runtime.bind_run(store, exports["apply_patch"])
        self._size = self._image_size = 0  # How much of the engine's memory the shadow covers, and how much is image.
        self._views: tuple[int, int] | None = None  # A shared and a private mapping of the file for `dedicate`.
        self._last_compared = self._all_compared = self._all_copied = 0
        self._from_image: Copier | None = None
        self._to_engine: Copier | None = None
        self.heap_pages = 0  # How many pages the engine held at the last patch.
        self.is_dedicated = False

    def cover(self, size: int) -> None:
        """Makes the shadow large enough for so much of the engine's memory."""
        if size > self._size:
            self._shadow.grow(self._store, (size - self._size) // WASM_PAGE)
            self._size = size

    def start_from(self, image: int, size: int) -> None:
        """Makes the shadow a copy of the image in this file, with zeros after it."""
        self.cover(size)
        self._image_size = size
        mappings.map_at(self._address, _COPY_AT + self._size, mmap.MAP_PRIVATE | mmap.MAP_ANON)
        mappings.map_at(self._address + _COPY_AT, size, mmap.MAP_PRIVATE, image)

    def prepare_file(self) -> None:
        """Maps the file that `dedicate` needs, which costs nothing until then. Call this before the worker is confined.

        Without it, as under a limit on the size of files, cells of large sessions are only slower.
        """
        if sys.platform != "linux":
            return
        with suppress(OSError):
            file = mappings.unnamed_file(MAX_MEMORY_BYTES)
            try:
                shared = mappings.map_at(0, MAX_MEMORY_BYTES, mmap.MAP_SHARED, file)
                self._views = shared, mappings.map_at(0, MAX_MEMORY_BYTES, mmap.MAP_PRIVATE, file, 0)
            finally:
                os.close(file)

    def forget(self, snapshot: Snapshot) -> None:
        """Makes the shadow the image again, and wipes the last patch."""
        assert not self.is_dedicated
        mappings.zero(self._address, _COPY_AT)
        copy = self._address + _COPY_AT
        if self._from_image is None:
            self._from_image = Copier(self._base, runtime.view(copy, self._image_size), snapshot.image)
        snapshot.restore_copy(copy, self._from_image)
        mappings.zero(copy + self._image_size, self._size - self._image_size)
        self._all_compared, self._all_copied, self._to_engine = 0, 0, None

    def apply(self, patch: bytes) -> None:
        """Applies a patch to the engine's memory, which must be as the shadow is."""
        self._scratch[_PATCH_AT : _PATCH_AT + len(patch)] = patch
        struct.pack_into("<I", self._scratch, _LENGTH_AT, len(patch))
        if self._apply_patch():
            raise BadLayerError

    def patches(self, written: bytes | None, end: int) -> Iterator[bytes]:
        """Yields what differs from the shadow in the first `end` bytes, and brings the shadow up to date.

        `written` lists the only ranges that can differ, or is None if they are not known.
        """
        ranges = RANGE.pack(self._base, self._base + end) if written is None else written
        ranges_end = _RANGES_AT + len(ranges)
        self._scratch[_RANGES_AT:ranges_end] = ranges
        _HEADER.pack_into(self._scratch, 0, _RANGES_AT, ranges_end, self._base & 0xFFFFFFFF, 0, 0, 0, end)
        while True:
            if self._make_patch():
                raise BadLayerError
            next_range, _, _, length, self.heap_pages, self._last_compared, _ = _HEADER.unpack_from(self._scratch)
            if length:
                yield self._scratch[_PATCH_AT : _PATCH_AT + length].tobytes()
            if next_range == ranges_end:
                self._all_compared += self._last_compared
                return

    def revert(self, snapshot: Snapshot) -> None:
        """Makes the engine's memory as the shadow is again."""
        held = min(snapshot.end, max(self._image_size, self.heap_pages * WASM_PAGE))
        if self._to_engine is None:
            shadow = runtime.view(self._address + _COPY_AT, held)
            self._to_engine = Copier(self._base, runtime.view(self._base, held), shadow)
        copied = self._to_engine.copy(snapshot.tracker.written())
        self._all_copied += copied.size
        if copied.tail_written:
            mappings.zero(self._base + held, snapshot.end - held)

    def is_worth_making_image(self, is_tracked: bool) -> bool:
        """Whether the calls so far have copied back enough to pay for dedicating the worker.

        Without tracking, each `revert` copies everything, so one is enough.
        """
        enough = (_COPIES_BEFORE_DEDICATING if is_tracked else 1) * self.heap_pages * WASM_PAGE
        return self._all_copied >= enough and self._views is not None and not self.is_dedicated

    def make_image(self, snapshot: Snapshot, spare_bytes: int) -> None:
        """Dedicates the worker, so that a plain restore of the snapshot returns to the layer."""
        held = min(snapshot.end, max(self._image_size, self.heap_pages * WASM_PAGE + spare_bytes))
        self.dedicate(held)
        if tail := snapshot.end - held:
            mappings.map_at(self._base + held, tail, mmap.MAP_PRIVATE | mmap.MAP_ANON)
            mappings.prefer_huge_pages(self._base + held, tail)
        snapshot.use_image(runtime.view(self._address + _COPY_AT, held))

    def has_much_written(self) -> bool:
        return self._last_compared > _CHEAP_TO_COMPARE

    def is_worth_dedicating(self) -> bool:
        """Whether the cells so far have spent about as long comparing as it would take to dedicate the worker."""
        has_paid = 2 * self._all_compared >= self.heap_pages * WASM_PAGE
        return self._views is not None and not self.is_dedicated and self.has_much_written() and has_paid

    def dedicate(self, end: int) -> None:
        """Moves the memory into the file. The image is then gone, so this worker can use only this one layer."""
        assert self._views is not None
        (shared, private), held = self._views, min(end, self.heap_pages * WASM_PAGE)
        runtime.view(shared, held)[:] = runtime.view(self._base, held)
        mappings.move(shared, MAX_MEMORY_BYTES, self._address + _COPY_AT)
        mappings.move(private, MAX_MEMORY_BYTES, self._base)
        mappings.protect(self._base, end, mappings.READ_WRITE)
        self.is_dedicated = True
