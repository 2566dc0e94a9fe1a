"""A layer: the pages and globals in which an engine differs from its image, once a job has run in it.

A worker makes one, so nothing in it is trusted but its shape, which `Layer.decode` checks. Its bytes only ever go into
a guest's own memory, where they can do no more than a script could.
"""

import struct
from itertools import pairwise
from typing import NamedTuple, Self

from sandpool_workers.wire.buffer import WASM_PAGE

PAGE = 4096
_HEAD = struct.Struct("<3I")
_MAX_GLOBALS = 1024


def max_layer_bytes(memory_bytes: int) -> int:
    return _HEAD.size + 8 * _MAX_GLOBALS + memory_bytes // PAGE * (4 + PAGE)


class Layer(NamedTuple):
    """Encoded, it is the first field and the lengths of the next two, and then the last three fields in turn."""

    heap_pages: int  # How many WebAssembly pages the engine holds.
    globals: tuple[int, ...]
    pages: tuple[int, ...]  # The number of each page that differs, in order.
    data: bytes | memoryview  # Those pages, end to end.

    def encode(self) -> bytes:
        head = _HEAD.pack(self.heap_pages, len(self.globals), len(self.pages))
        return head + struct.pack(f"<{len(self.globals)}q{len(self.pages)}I", *self.globals, *self.pages) + self.data

    @classmethod
    def decode(cls, encoded: bytes, memory_bytes: int) -> Self:
        """Raises ValueError unless this is a layer that fits in so much memory."""
        if len(encoded) < _HEAD.size:
            raise ValueError("it is cut short")
        heap_pages, global_count, page_count = _HEAD.unpack_from(encoded)
        data_at = _HEAD.size + 8 * global_count + 4 * page_count
        if global_count > _MAX_GLOBALS or len(encoded) != data_at + page_count * PAGE:
            raise ValueError("its size is not what its head says")
        numbers = struct.unpack_from(f"<{global_count}q{page_count}I", encoded, _HEAD.size)
        pages, end = numbers[global_count:], heap_pages * WASM_PAGE // PAGE
        if heap_pages * WASM_PAGE > memory_bytes or any(page >= after for page, after in pairwise((*pages, end))):
            raise ValueError("its pages are out of order, or outside the memory")
        return cls(heap_pages, numbers[:global_count], pages, memoryview(encoded)[data_at:])
