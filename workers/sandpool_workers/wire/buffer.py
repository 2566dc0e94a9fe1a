"""The layout of the memory that one worker shares with the coordinator. guests/io.wat knows it too.

    header | report | stdout | stderr | value | the job's parts: script, context, sources

Each output has `stride` bytes of room, so each can be read in one piece after a kill. Untouched room costs nothing.
"""

import enum
import struct
from typing import NamedTuple

WASM_PAGE = 1 << 16
REPORT_AT = 64
OUTPUT_AT = WASM_PAGE

# The header as it is read after a job: when the script started, on the monotonic clock; the lengths of stdout, stderr,
# the value and the report; the flags below; and an exit code.
PROGRESS = struct.Struct("<d5Ii")
# The header as it is written before a job: the start time; zeros for the rest of PROGRESS; and then the output limit,
# the limit on memory pages, and the stride.
START = struct.Struct("<d24x3I")


class Part(enum.IntEnum):
    """The numbers by which a guest asks for the parts of its job. The build gives these to the C glue."""

    SCRIPT = 0
    CONTEXT = 1  # A messages.Context.
    REPLIES = 2  # The list of messages.ToolReply that ended the last wait.
    FIRST_SOURCE = 3


class Channel(enum.IntEnum):
    """What a guest can write to."""

    STDOUT = 1
    STDERR = 2
    VALUE = 3
    REPORT = 4  # A messages.Report.


# What io.wat notes in the header's flags.
OVERFLOWED, VALUE_TOO_LARGE, MEMORY_REFUSED, EXITED = 1, 2, 4, 8


class Layout(NamedTuple):
    """The sizes of one worker's buffer.

    `stride` is the room for each output, and `input_room` that for a job's input.
    """

    stride: int
    input_room: int

    @property
    def input_at(self) -> int:
        return OUTPUT_AT + 3 * self.stride

    @property
    def size(self) -> int:
        return self.input_at + self.input_room


def whole_pages(size: int) -> int:
    """Rounds a number of bytes up to a multiple of the WebAssembly page size."""
    return -(-size // WASM_PAGE) * WASM_PAGE
