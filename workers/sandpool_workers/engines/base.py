"""What the rest of sandpool needs to know of a language. Its engine is a module that `engine_build` links."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from sandpool_workers.wire.messages import Reason, Report

BINARIES = Path(__file__).parent.parent / "binaries"

Part = bytes | memoryview


class Stop(Exception):
    """Ends the job, beyond the script's reach."""

    def __init__(self, reason: Reason, message: str) -> None:
        self.report = Report(reason, message)


class NotInstalledError(FileNotFoundError):
    """An engine that comes in a wheel of its own is absent, or is for another release. The message says what to do."""


class JobInput(msgspec.Struct):
    script: Part
    context: Part
    sources: Mapping[str, Part]
    file_list: Part = b""
    is_cell: bool = False
    is_call: bool = False  # If so, `script` has its arguments.


class GuestExit(NamedTuple):
    said: bytes  # what the guest wrote to its report channel
    exit_code: int | None
    memory_refused: bool


class Record(NamedTuple):
    """What the build noted of an engine."""

    id: str
    version: str
    license: str
    size: int
    sha256: str


class Dialect(NamedTuple):
    """Another language that the same engine runs, when its guest is given this flag. Enabling one enables both."""

    name: str
    short_names: tuple[str, ...]
    suffixes: tuple[str, ...]
    flag: str


class Engine:
    """The defaults suit a guest that reads the job's parts as they are, and writes its own report as JSON."""

    language: str
    short_names: tuple[str, ...] = ()
    suffixes: tuple[str, ...]
    dialects: tuple[Dialect, ...] = ()
    guide: str  # the guest API, for a model's prompt
    stack_bytes: int
    tool_guide = ""  # how a script calls tools; empty if it cannot
    has_sessions = False  # whether its guest can run one cell after another
    has_entries = True  # whether a prepared script can name a function to call
    memory_advice = ""
    idle_script = b""  # warms a new worker: it does what small jobs do, and writes nothing

    def binary(self) -> Path:
        return BINARIES / f"{self.language}.wasm"

    def record(self) -> Record:
        return Record(**msgspec.json.decode((BINARIES / f"{self.language}.json").read_bytes()))

    def checked_flags(self, flags: Sequence[str], aliases: Collection[str], files: Collection[str]) -> tuple[str, ...]:
        """The flags as the guest is to see them. Raises ValueError if the language cannot take them.

        `aliases` and `files` name the job's sources and files. This runs in the coordinator.
        """
        if flags:
            raise ValueError(f"{self.language} takes no flags, but was given {flags[0]!r:.80}")
        return ()

    def load(self, job: JobInput, memory: memoryview) -> list[Part]:
        """Runs before each job: the parts that the guest will read."""
        return [job.script, job.context, b"", job.sources.get("input", b""), job.file_list, *job.sources.values()]

    def explain(self, ending: GuestExit) -> Report | None:
        """What went wrong, if anything, in a guest that returned or exited."""
        if ending.exit_code:
            message = f"the script exited with status {ending.exit_code}"
            return Report("script_error", message, exit_code=ending.exit_code)
        if not ending.said:
            return None
        try:
            fields = msgspec.json.decode(ending.said, type=dict[str, Any])
            # A script can choose these numbers, and the coordinator would blame the worker for one that is out of
            # range.
            for name in ("line", "exitCode"):
                if not (type(fields.get(name)) is int and abs(fields[name]) < 1 << 31):
                    fields.pop(name, None)
            report = msgspec.convert(fields, Report)
        except (ValueError, RecursionError):
            return Report("script_error", "the script wrote over its own report")
        # An engine without the memory to make an error throws null, or drops the work that would have ended the script.
        if ending.memory_refused and report.reason and not report.type:
            return Report("memory_limit")
        return report
