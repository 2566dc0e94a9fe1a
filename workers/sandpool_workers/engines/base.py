"""What the rest of sandpool needs to know of a language. Its engine is a module that `engine_build` links."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import orjson

BINARIES = Path(__file__).parent.parent / "binaries"
# A job's parts. The context is JSON: [aliases, those that are shown, tools, most concurrent calls, args].
SCRIPT, CONTEXT, REPLIES, FIRST_SOURCE = range(4)

Part = bytes | memoryview
Report = dict[str, Any]  # reason, message, type, line, exitCode; or only why the value is `unfit`
Imports = dict[str, tuple[str, Callable[..., Any]]]


class Stop(Exception):
    """Ends the job, beyond the script's reach."""

    def __init__(self, reason: str, message: str) -> None:
        self.report: Report = {"reason": reason, "message": message}


class Ending(NamedTuple):
    said: bytes  # what the guest wrote to its report channel
    stderr: memoryview
    exit_code: int | None
    memory_refused: bool


class Record(NamedTuple):
    """What the build noted of an engine."""

    id: str
    version: str
    license: str
    size: int
    sha256: str


class Engine:
    """The defaults suit a guest that reads the job's parts as they are, and writes its own report as JSON."""

    language: str
    short_names: tuple[str, ...] = ()
    suffixes: tuple[str, ...]
    guide: str  # the guest API, for a model's prompt
    stack_bytes: int
    most_memory = 2 << 30
    tool_guide = ""  # how a script calls tools; empty if it cannot
    memory_advice = ""
    idle_script = b""  # warms a new worker: it does what small jobs do, and writes nothing

    def record(self) -> Record:
        return Record(**orjson.loads((BINARIES / f"{self.language}.json").read_bytes()))

    def objection(self, aliases: Collection[str], flags: Sequence[str]) -> str | None:
        """Runs in the coordinator: why this language cannot take such a job."""
        return f"{self.language} takes no flags, but was given {flags[0]!r:.80}" if flags else None

    def imports(self, memory: Callable[..., memoryview]) -> Imports:
        """Host functions beyond the common ones. `memory(at, size)` is a checked view of the guest's."""
        return {}

    def prepare(self, memory: memoryview) -> None:
        """Runs once, before the snapshot is taken."""

    def load(self, parts: list[Part], flags: list[str], memory: memoryview) -> list[Part]:
        """Runs before each job: the parts that the guest will read."""
        return parts

    def explain(self, ending: Ending) -> Report | None:
        """What went wrong, if anything, in a guest that returned or exited."""
        if ending.exit_code:
            message = f"the script exited with status {ending.exit_code}"
            return {"reason": "script_error", "message": message, "exitCode": ending.exit_code}
        if not ending.said:
            return None
        try:
            report = dict(orjson.loads(ending.said))
        except (ValueError, TypeError):
            return {"reason": "script_error", "message": "the script wrote over its own report"}
        for name in ("line", "exitCode"):  # the script chose these, and the coordinator would blame the worker
            if not (type(report.get(name)) is int and abs(report[name]) < 1 << 31):
                report.pop(name, None)
        # An engine without the memory to make an error throws null, or drops the work that would have ended the script.
        if ending.memory_refused and "reason" in report and not report.get("type"):
            return {"reason": "memory_limit"}
        return report
