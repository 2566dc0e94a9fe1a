"""Every message that crosses to or from a worker or a fork server, defined once for both ends. Each is JSON.

A job's conversation is `Run`, then any number of requests from the worker, then `Report`:

    coordinator ── Run ─────────> worker
                <─ ToolCall ─────          which needs no answer
                <─ Wait ─────────          which is answered by a list of ToolReply
                <─ Read ─────────          which is answered by a count, once those bytes are in the buffer's window
                <─ a layer ──────          if the Run asked for one
                <─ Report ───────

The coordinator decodes what a worker sends with these types, so their constraints are part of distrusting it. The
guests read `Context` and `ToolReply`, and write `ToolCall` and `Report`, by the names that the fields have in camel
case.
"""

from typing import Annotated, Literal

import msgspec

from sandpool_workers.wire.buffer import WINDOW_BYTES

# The kinds of frame on a worker's pipe, and what each holds.
RUN = 1  # Run
REPLIES = 2  # list[ToolReply]; or nothing, if the script's timer was due first
HELLO = 3  # Hello
DONE = 4  # Report; or nothing, if there is nothing to report
CALL = 5  # ToolCall
WAIT = 6  # Wait
READ = 7  # Read
FILLED = 8  # How many bytes were read
LAYER = 9  # See layer.py. It alone is not JSON.

MAX_HELLO_BYTES = 4096
MAX_REPORT_BYTES = 1 << 17
MAX_WAIT_BYTES = 64
MAX_READ_BYTES = 128
CALL_ENVELOPE_BYTES = 256  # What a ToolCall may hold besides its arguments.

# Flags that the coordinator alone gives a guest. With the first, it runs no script, but loads the packages that its
# args name, and leaves the engine ready for other jobs.
LOAD_PACKAGES = "--load-packages"
TYPESCRIPT = "--typescript"

Reason = Literal["syntax_error", "script_error", "output_limit", "memory_limit", "stack_overflow", "tool_limit"]
_Text = Annotated[str, msgspec.Meta(max_length=10_000)]
_Int32 = Annotated[int, msgspec.Meta(ge=-(1 << 31), lt=1 << 31)]

encode = msgspec.json.Encoder().encode


class _Message(msgspec.Struct, rename="camel", gc=False):
    pass


class Launch(_Message):
    """Tells a new fork server what to load. Paths are bytes, since they need not be UTF-8."""

    language: str
    engine_file: bytes
    sha256: str
    cache_folder: bytes | None
    output_stride: int
    input_room: int
    layer: bytes = b""  # What to put on top of the image, so that every job starts from that.


class Facts(_Message):
    """What a fork server found once its engine was loaded."""

    imports: list[str]
    least_memory: int
    wasmtime: str
    unconfined_because: str  # This is empty if its workers are confined.
    image_sha256: str  # It covers the memory and the globals that every job starts from.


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


class Span(_Message):
    """Some bytes in the input area of the worker's buffer."""

    offset: int
    size: int


class Run(_Message, omit_defaults=True):
    """One job. It names the place of each part, so the input area can hold the parts of several jobs at once."""

    script: Span
    context: Span  # A Context, which the guest reads for itself.
    sources: dict[str, Span]
    max_output_bytes: int
    memory_pages: int
    max_tool_bytes: int
    file_list: Span | None = None
    keeps_layer: bool = False  # If the job succeeds, send what it leaves in memory as a layer.


class Context(_Message):
    """What a guest needs to know besides its script and the text of its sources."""

    aliases: list[str]  # The alias of every source, in the order of their parts.
    sources: list[str]  # The aliases that the script is shown, which leave out an empty pipe.
    tools: list[str]
    max_concurrent_calls: int
    flags: tuple[str, ...]
    args: msgspec.Raw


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


class Wait(_Message):
    """The script can do nothing more until a tool replies or, if it has a timer, this many milliseconds have passed."""

    milliseconds: float | None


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
