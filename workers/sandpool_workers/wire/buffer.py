"""The layout of the memory that one worker shares with the coordinator. guests/io.wat knows it too.

    header | report | list of files | stdout | stderr | value | files | log | window | the job's parts

Each output has `stride` bytes of room, so each can be read in one piece after a kill. Untouched room costs nothing. The
window is where the coordinator puts a piece of a given file that the worker has asked for. The log holds
the times that a recorded job has read or, in a frame of jobs, the results of all but the last.
"""

import enum
import struct
from typing import NamedTuple

WASM_PAGE = 1 << 16
REPORT_AT = 128
FILE_LIST_AT = WASM_PAGE
FILE_LIST_ROOM = 4 * WASM_PAGE
OUTPUT_AT = FILE_LIST_AT + FILE_LIST_ROOM
WINDOW_BYTES = 1 << 20
CLOCK_ROOM = 16 << 20
RESULTS_ROOM = 256 << 10  # How much of the log the results of one frame may take.
MAX_MEMORY_BYTES = 1 << 31

# The header as it is read after a job: when the script started, on the monotonic clock; the length of each
# channel; the flags below; and an exit code.
PROGRESS = struct.Struct("<d7Ii")
# The header as it is written before a job: the start time; zeros for the rest of PROGRESS; and then the output limit,
# the limit on memory pages, and the stride; and the start time as the script is to see it.
START = struct.Struct("<d32x3I4xd")
CLOCK_ENTRIES_AT = 52  # This is where the header counts the entries of the clock's log.
# One such entry: a time on the monotonic clock, how far the wall clock was ahead of it, and how many readings it stands
# for. Recordings hold these, so the layout cannot change.
CLOCK_ENTRY = struct.Struct("<qqI")
# The header has 32 bits for how many bytes of results the log holds, and 32 that the coordinator sets to end the frame.
RESULT_BYTES_AT, END_FRAME_AT = 64, 68
# A result begins with its job's microseconds of wall time and of CPU time, the pages that its heap grew to, and the
# lengths of the stdout, stderr, value and report that follow.
RESULT = struct.Struct("<7I")
# A guest that is given many records at once notes here how many bytes it has done, and had printed by then.
MARK, MARK_AT = struct.Struct("<II"), 72
# The worker's CPU time in seconds when the script began, and when it ended, or else 0; and the pages that the heap has
# grown to, which io.wat writes, or 0 if it has not grown.
USAGE, USAGE_AT = struct.Struct("<ddI"), 80
CPU_TIME, CPU_AT_END_AT = struct.Struct("<d"), 88


class Part(enum.IntEnum):
    """The numbers by which a guest asks for the parts of its job. The build gives these to the C glue."""

    SCRIPT = 0
    CONTEXT = 1  # A messages.Context.
    REPLIES = 2  # The list of messages.ToolReply that ended the last wait.
    STDIN = 3  # The source called input, or nothing.
    FILE_LIST = 4  # See files.py.
    FIRST_SOURCE = 5


# Each file is a part too, whose number the guest finds in its list.
FIRST_FILE, FIRST_PACKAGE_FILE = 1 << 16, 1 << 24


class Channel(enum.IntEnum):
    """What a guest can write to."""

    STDOUT = 1
    STDERR = 2
    VALUE = 3
    FILES = 4
    REPORT = 5  # A messages.Report.
    FILE_LIST = 6  # See files.py.


class Flag(enum.IntEnum):
    """What a guest notes in the header's flags. io.wat notes the first four."""

    OVERFLOWED = 1
    VALUE_TOO_LARGE = 2
    MEMORY_REFUSED = 4
    EXITED = 8
    FILES_CHANGED = 16
    NAMES_TOO_LONG = 32  # The list of the files that changed does not fit in its room.


class Layout(NamedTuple):
    """The sizes of one worker's buffer.

    `stride` is the room for each output, and `input_room` that for a job's input.
    """

    stride: int
    input_room: int

    @property
    def log_at(self) -> int:
        return OUTPUT_AT + 4 * self.stride

    @property
    def window_at(self) -> int:
        return self.log_at + CLOCK_ROOM

    @property
    def input_at(self) -> int:
        return self.window_at + WINDOW_BYTES

    @property
    def size(self) -> int:
        return self.input_at + self.input_room


def whole_pages(size: int) -> int:
    """Rounds a number of bytes up to a multiple of the WebAssembly page size."""
    return -(-size // WASM_PAGE) * WASM_PAGE
