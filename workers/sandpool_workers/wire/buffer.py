"""The layout of the memory that one worker shares with the coordinator. guests/io.wat knows it too.

    header | report | stdout | stderr | value | the job's parts: script, context, sources

Each output has `stride` bytes of room, so each can be read in one piece after a kill. Untouched room costs nothing.
"""

import struct
from typing import NamedTuple

WASM_PAGE = 1 << 16
REPORT_AT = 64
OUTPUT_AT = WASM_PAGE

# When the script started (monotonic); the lengths of stdout, stderr, value and report; flags; an exit code.
PROGRESS = struct.Struct("<d5Ii")
# The same, zeroed for a new job, then its output cap, its most memory pages, and the stride.
START = struct.Struct("<d24x3I")

OVERFLOWED, VALUE_TOO_LARGE, MEMORY_REFUSED, EXITED, STACK_OVERFLOWED = 1, 2, 4, 8, 16


class Layout(NamedTuple):
    stride: int
    input_room: int

    @property
    def input_at(self) -> int:
        return OUTPUT_AT + 3 * self.stride

    @property
    def size(self) -> int:
        return self.input_at + self.input_room


def whole_pages(size: int) -> int:
    return -(-size // WASM_PAGE) * WASM_PAGE
