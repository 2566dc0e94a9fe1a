"""Version 1 of the two stored formats: a job's recording, and a session's dump. docs/recordings.md describes them.

Every later release must read what this one writes, so a field here may be added, with a default, but never changed.
Anyone may have edited what is read, so the constraints on these types are part of distrusting it.
"""

from typing import Annotated

import msgspec

from sandpool_workers.wire.buffer import CLOCK_ROOM
from sandpool_workers.wire.files import MAX_FILE_SIZE
from sandpool_workers.wire.messages import Globals, HeapPages

_Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)]
_Size = Annotated[int, msgspec.Meta(ge=0, le=MAX_FILE_SIZE)]
_Nanoseconds = Annotated[int, msgspec.Meta(ge=-(1 << 63), le=(1 << 63) - 1)]
_Monotonic = Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]
_Word = Annotated[str, msgspec.Meta(max_length=128)]
_Text = Annotated[str, msgspec.Meta(max_length=20_000)]
_Digest = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]


class _Stored(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class Called(_Stored, tag="call"):
    """The script called a tool. Calls are numbered from 0, in the order of these events."""

    name: _Word
    digest: _Digest  # Of its arguments.


class Reply(_Stored):
    call: _Count
    value: bytes | None = None  # As JSON. It is None if the tool failed.
    error_type: str = ""
    error_message: _Text = ""
    finishes: bool = False  # The tool ended the script, whose value this is.


class Waited(_Stored, tag="wait"):
    """The script waited, and was given these replies. There are none if its timer was due first."""

    replies: list[Reply] = []


Event = Called | Waited


class Pending(_Stored):
    """A call whose tool suspended the job. The three last fields are JSON."""

    call: _Count
    name: _Word
    args: bytes
    kwargs: bytes
    payload: bytes


class Ending(_Stored):
    """How a run ended, for a replay to be checked against."""

    output: _Digest  # Of stdout, stderr, the value and the files. See pool/recorder.py.
    reason: _Word | None = None
    type: _Text | None = None
    # These are set only if the run was stopped from outside, since a replay cannot find them out for itself.
    stopped_because: _Text | None = None
    stdout_bytes: _Size = 0
    stderr_bytes: _Size = 0


class Run(_Stored):
    """One run of a job, a cell or a call."""

    language: _Word
    script: bytes
    limits: dict[str, int]  # By their names in Python.
    seed: _Digest
    started_ns: _Monotonic
    wall_lead_ns: _Nanoseconds
    ending: Ending
    wall_skew_ns: _Nanoseconds = 0  # How far its wall clock was ahead of the host's.
    sources: dict[str, bytes] = {}
    empty_pipes: list[str] = []  # The aliases that the script was not shown.
    args: bytes = b"{}"
    flags: list[str] = []  # As the caller gave them.
    tools: list[str] = []
    functions: list[str] = []  # Those of the tools that also had a bare name.
    cell: _Count = 0
    variables: bytes | None = None
    file_count: _Count = 0  # How many of the files had been given when it ran.
    clock: Annotated[bytes, msgspec.Meta(max_length=CLOCK_ROOM)] = b""  # See buffer.CLOCK_ENTRY.
    events: list[Event] = []
    held: list[Reply] = []  # The replies that had come when it was suspended, which the script has not been given.
    pending: list[Pending] = []
    # The limit that it outgrew, if it did. It then has no clock and no events, and cannot be replayed.
    outgrew: _Text | None = None
    entry: _Word = ""  # For a prepared script: the function that its calls call, if any.
    arguments: bytes = b""  # For such a call: a JSON array.


class File(_Stored):
    """A given file: its contents if it was given inline, and otherwise only its hash, if that could still be had."""

    name: str
    size: _Size
    data: bytes | None = None
    sha256: _Word | None = None


class Recording(_Stored):
    run: Run
    files: list[File] = []
    packages: _Word = ""  # The hash of the owner's packages.
    was_asked_for: bool = False  # The job was told to record, so it has a recording however it ends.
    prepared: Run | None = None  # If the run is a call of a prepared script, this is the run that prepared that.


class SavedLayer(_Stored):
    image: _Word  # The hash of all that the layer depends on.
    heap_pages: HeapPages
    globals: Globals
    patch_sizes: list[_Count]  # The patches follow the JSON, end to end.


class Dump(_Stored):
    language: _Word
    cells_run: _Count
    clock_ns: _Monotonic  # The session's monotonic clock when it was dumped.
    wall_ns: _Monotonic  # The host's wall clock then.
    cells: list[Run] = []  # Those that were kept.
    suspended: Run | None = None
    files: list[File] = []  # The suspended cell's own come last.
    file_count: _Count = 0  # How many of them are the session's.
    packages: _Word = ""
    layer: SavedLayer | None = None
