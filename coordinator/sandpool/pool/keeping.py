"""Collects the patches in which a worker sends what its job left in memory. They are bounded here, and never read."""

import msgspec

from sandpool.layers.chain import BYTES_PER_PATCH, Change
from sandpool.model.checked_job import CheckedJob
from sandpool_workers.wire import messages
from sandpool_workers.wire.buffer import WASM_PAGE
from sandpool_workers.wire.frames import Frame, FrameError

FRAMES = {messages.PATCH: messages.MAX_PATCH_BYTES, messages.KEPT: messages.MAX_KEPT_BYTES}
_MAX_PATCH_GROWTH = 1.125  # A patch takes at most 70 bytes for each 64 of memory.
_read_kept = msgspec.json.Decoder(messages.Kept).decode


class Keeper:
    def __init__(self, job: CheckedJob) -> None:
        self._memory_bytes, self._origin = job.bounds.max_memory_bytes, job.origin
        self._patches: list[bytes] = []
        self._size = 0
        self.change: Change | None = None  # It is set once the last part has come.

    def take(self, frame: Frame) -> None:
        """Raises ScriptError as soon as a cell's patches would not fit among the pool's sessions."""
        if self.change or not frame.payload:
            raise FrameError("a patch that is empty, or comes after the end of its layer")
        if frame.kind == messages.PATCH:
            self._patches.append(frame.payload)
            self._size += BYTES_PER_PATCH + len(frame.payload)
            if self._size > _MAX_PATCH_GROWTH * self._memory_bytes:
                raise FrameError("a layer that is larger than its memory")
            if self._origin and self._origin.account and self._size > self._origin.room:
                raise self._origin.account.over_limit()
            return
        try:
            kept = _read_kept(frame.payload)
        except (ValueError, RecursionError):
            raise FrameError("a layer whose end cannot be read") from None
        if kept.heap_pages * WASM_PAGE > self._memory_bytes:
            raise FrameError("a layer that is larger than its memory")
        self.change = Change(self._patches, kept)
