"""Every message that crosses to or from a worker or a fork server, defined once for both ends.

A job's conversation is `Run`, then any number of requests from the worker, then `Report`:

    coordinator ── Run ─────────> worker
                <─ ToolCall ─────          which needs no answer
                <─ Wait ─────────          which is answered by a list of ToolReply
                <─ Sleep ────────          which is answered once the script may go on
                <─ Read ─────────          which is answered by a count, once those bytes are in the buffer's window
                <─ patches, Kept          if the Run asked it to keep what the job left in memory
                <─ Report ───────

A cell, or a call of a prepared script, starts from a layer. Unless the worker still has that, the coordinator first
sends `Enter` and the layer's patches. A patch, which guests/layer.wat describes, is the only message that is not JSON.

Several small jobs can come as one frame. The worker runs them in turn, until it has done them all or is told to end the
frame. The last one that it runs is answered as above, and the results of those before it are in its buffer's log.

The coordinator decodes what a worker sends with these types, so their constraints are part of distrusting it. The
guests read `Context` and `ToolReply`, and write `ToolCall` and `Report`, by the names that the fields have in camel
case.
"""

import enum
from typing import Annotated, Literal

import msgspec

from sandpool_workers.wire.buffer import MAX_MEMORY_BYTES, WASM_PAGE, WINDOW_BYTES

# The kinds of frame on a worker's pipe, and what each holds.
RUN = 1  # list[Run]
REPLIES = 2  # list[ToolReply]; or nothing, if the script's timer was due first
HELLO = 3  # Hello
DONE = 4  # Report; or nothing, if there is nothing to report
CALL = 5  # ToolCall
WAIT = 6  # Wait
READ = 7  # Read
FILLED = 8  # How many bytes were read
ENTER = 9  # Enter
PATCH = 10  # A patch, in either direction
KEPT = 11  # Kept
LEAVE = 12  # Nothing. The worker is to wipe the layer that it has, since no session needs it any more.
DEDICATED = 13  # Nothing. From now on the worker can run only calls of the prepared script that it has.
SLEEP = 14  # Sleep
WAKE = 15  # Nothing

MAX_HELLO_BYTES = 4096
MAX_REPORT_BYTES = 1 << 17
MAX_WAIT_BYTES = 64
MAX_READ_BYTES = 128
MAX_PATCH_BYTES = 1 << 20
MAX_KEPT_BYTES = 1 << 15
MIN_SLEEP_SECONDS = 0.002  # A shorter sleep is not worth starting another job for.
CALL_ENVELOPE_BYTES = 256  # What a ToolCall may hold besides its arguments.

# Flags that the coordinator alone gives a guest. With the first, it runs no script, but loads the packages that its
# args name, and leaves the engine ready for other jobs.
LOAD_PACKAGES = "--load-packages"
TYPESCRIPT = "--typescript"

Reason = Literal["syntax_error", "script_error", "output_limit", "memory_limit", "stack_overflow", "tool_limit"]
LIMIT_REASONS = ("output_limit", "memory_limit", "tool_limit")  # A cell that ends for one of these is undone.
# What to do with a script in place of running it: only compile it, or make each later job a call of it.
Goal = Literal["check", "prepare"]
_Text = Annotated[str, msgspec.Meta(max_length=10_000)]
_Int32 = Annotated[int, msgspec.Meta(ge=-(1 << 31), lt=1 << 31)]

Globals = Annotated[list[Annotated[int, msgspec.Meta(ge=-(1 << 63), le=(1 << 63) - 1)]], msgspec.Meta(max_length=1024)]
HeapPages = Annotated[int, msgspec.Meta(ge=0, le=MAX_MEMORY_BYTES // WASM_PAGE)]
# A recorded job's monotonic clock starts here, and so does a session's.
CLOCK_ORIGIN_NS = 10**12

encode = msgspec.json.Encoder().encode


class _Message(msgspec.Struct, rename="camel", gc=False):
    pass


class Keep(enum.IntEnum):
    """What a worker is to send of the memory that a job leaves."""

    NOTHING = 0
    PACKAGES = 1  # How it differs from the image, without the job's own files.
    PREPARED = 2  # How it differs from the image, once a script is ready to be called.
    CHANGES = 3  # How it differs from the layer that this cell started from.
    EVERYTHING = 4  # How it differs from the image, which then takes the place of all that layer's patches.


class Kept(_Message):
    """The part of an engine's state that is not in its memory. It follows the last patch."""

    heap_pages: HeapPages
    globals: Globals
    is_dedicated: bool = False  # The worker has given up its image, and can run only cells from this state.


class Layer(_Message):
    """How an engine differs from its image. The patches are applied in order."""

    patches: list[bytes]
    kept: Kept


class Enter(_Message):
    """Makes the engine clean, and ready for a layer's patches. A session's first cell has no globals to set."""

    memory_pages: int
    globals: list[int] | None
    heap_pages: int = 0


class Chance(_Message):
    """Decides a recorded job's random bytes and its clocks. See sandpool_workers/world.py."""

    seed: bytes
    started_ns: int  # The monotonic time at its start.
    wall_lead_ns: int  # How far the wall clock is then ahead of that.
    # When the clock's log has been read, the wall clock becomes the host's plus this. With None, it just goes on.
    wall_skew_ns: int | None = None
    clock_entries: int = 0  # How many entries of an earlier run the log begins with.
    waits_to_skip: int = 0  # Sleeps take no time until so many waits have been answered.


class Launch(_Message):
    """Tells a new fork server what to load. Paths are bytes, since they need not be UTF-8."""

    language: str
    engine_file: bytes
    sha256: str
    cache_folder: bytes | None
    output_stride: int
    input_room: int
    packages: Layer | None = None  # What to put on top of the image, so that every job starts from that.


class Facts(_Message):
    """What a fork server found once its engine was loaded."""

    imports: list[str]
    least_memory: int
    wasmtime: str
    unconfined_because: str  # This is empty if its workers are confined.
    image_sha256: str  # It covers the memory and the globals that every job starts from.
    image_pages: int  # The size of the heap in that image.


class Progress(_Message):
    """A fork server's news while it starts: that it must compile its engine first, or how its start ended."""

    compiling: bool = False
    ready: Facts | None = None
    error: str = ""


class Hello(_Message):
    """A worker's first message, sent before it has run any untrusted code."""

    pid: Annotated[int, msgspec.Meta(gt=0, lt=1 << 31)]
    denied: list[str] = []
    error: str = ""  # Why it could not start.


class Span(_Message, array_like=True):
    """Some bytes in the input area of the worker's buffer."""

    offset: int
    size: int


class Run(_Message, omit_defaults=True):
    """One job. It names the place of each part, so the input area can hold the parts of several jobs at once."""

    script: Span  # For a call, this has its arguments instead.
    context: Span  # A Context, which the guest reads for itself.
    sources: dict[str, Span]
    max_output_bytes: int
    memory_pages: int
    max_tool_bytes: int
    file_list: Span | None = None
    keep: Keep = Keep.NOTHING
    chance: Chance | None = None
    is_call: bool = False  # It starts from the worker's layer, which is then put back as it was.
    reports_sleep: bool = False  # The coordinator does its sleeping, so that its slot can go to another job meanwhile.


class Context(_Message, omit_defaults=True):
    """What a guest needs to know besides its script and the text of its sources."""

    aliases: list[str]  # The alias of every source, in the order of their parts.
    sources: list[str]  # The aliases that the script is shown, which leave out an empty pipe.
    tools: list[str]  # A dot comes after each namespace.
    max_concurrent_calls: int
    flags: tuple[str, ...]
    args: msgspec.Raw
    functions: list[str] = []  # Those of the tools that also have a bare name, and are called without await.
    cell: int = 0  # The cell's number in its session, from 1. A plain job has none.
    variables: msgspec.Raw | None = None  # An object, whose members a cell has as globals.
    goal: Goal | None = None
    entry: str = ""  # The function that the calls of a prepared script are to call, in place of its top level.


class ToolCall(_Message):
    """A script's call of a tool. The arguments stay as JSON text, so that every digit reaches the tool."""

    id: int
    name: str
    args: msgspec.Raw
    kwargs: msgspec.Raw


class ToolFailure(_Message):
    """What a script learns of a tool's failure."""

    type: str
    message: str


class ToolReply(_Message):
    """The reply to the `ToolCall` with the same id: its value as JSON, or its failure."""

    id: int
    value: msgspec.Raw = msgspec.Raw(b"null")
    error: ToolFailure | None = None
    finishes: bool = False  # The script is to end at once. The coordinator has its value.


class Wait(_Message):
    """The script can do nothing more until a tool replies or, if it has a timer, this many milliseconds have passed."""

    milliseconds: float | None


class Sleep(_Message):
    """The script has nothing to do for this long. Unlike a `Wait`, it is no part of a recording."""

    seconds: Annotated[float, msgspec.Meta(ge=0)]


class Read(_Message):
    """Asks for some bytes of a given file."""

    part: int
    offset: Annotated[int, msgspec.Meta(ge=0)]
    count: Annotated[int, msgspec.Meta(ge=0, le=WINDOW_BYTES)]


class Report(_Message, omit_defaults=True):
    """Why a script failed, if `reason` is set; otherwise why its value cannot be returned."""

    reason: Reason | None = None
    message: _Text = ""
    type: _Text | None = None
    line: _Int32 | None = None
    exit_code: _Int32 | None = None
    unfit: _Text | None = None
    repr: _Text | None = None  # A cell's value as a REPL would show it, if it cannot be returned.
