"""Checks a job once, at the edge. The rest of sandpool may rely on what passes."""

import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from sandpool.model import json_check, json_text
from sandpool.model.callbacks import check_callback
from sandpool.model.errors import RejectedError, invalid
from sandpool.model.fence import unfenced
from sandpool.model.files import file_and_folder, name_problem
from sandpool.model.job import EmptyPipe, Job, OnOutput, OptionalFile, Output, Source
from sandpool.model.languages import dialect_named, engine_named
from sandpool.model.limits import Allowance, Bounds
from sandpool.model.seed_and_clock import checked_now, checked_seed
from sandpool.model.tenants import checked_tenant
from sandpool.model.tool_names import check_python_spellings
from sandpool.model.tools import Toolbox
from sandpool_workers.wire import messages
from sandpool_workers.wire.files import MAX_FILES

if TYPE_CHECKING:
    from sandpool.layers.chain import Origin
    from sandpool.recordings.format import Run
    from sandpool.recordings.tape import Replay

ALIAS = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
MAX_SOURCES = 4096
MAX_SMALL_BYTES = 64 << 10  # A larger job is given a thread while it is copied, and never shares a frame.


class CheckedJob(msgspec.Struct, frozen=True):
    language: str  # Its full name.
    script: bytes
    sources: dict[str, Source]
    args: bytes  # A JSON object.
    flags: tuple[str, ...]
    bounds: Bounds
    toolbox: Toolbox | None
    size: int  # About how many bytes it holds in memory, which leaves out files and stored outputs.
    needs_reading: bool  # Whether any source is a file or a stored output, or any file is.
    files: dict[str, Source]
    dialect: str  # The name that the caller knows its language by, which is "typescript" for that dialect.
    given_flags: tuple[str, ...] = ()  # As the caller gave them, for a recording.
    record: bool = False
    seed: bytes | None = None
    now_ns: int | None = None  # Where its wall clock starts.
    keep: messages.Keep = messages.Keep.NOTHING  # What its outcome is to have of the memory that it leaves.
    variables: bytes | None = None  # A JSON object, which only a cell can have.
    origin: "Origin | None" = None  # Where it starts from, unless it is a plain job.
    replay: "Replay | None" = None  # The earlier run that it must repeat.
    goal: messages.Goal | None = None
    entry: str = ""  # For a prepared script and its calls: the function that is called, if any.
    prepared: "Run | None" = None  # For a call: the run that prepared its script.
    arguments: bytes = b""  # For a call: a JSON array for its entry; or, for jq, lines that are each an input.
    script_sha256: str = ""  # For a call: the hash of its script, which would take long to work out each time.
    tenant: str | None = None
    on_output: OnOutput | None = None

    @property
    def cell(self) -> int:
        """Its number in its session, or 0 if it is not a cell."""
        return self.origin.cell if self.origin else 0

    @property
    def has_records(self) -> bool:
        """Whether it is a jq call with many records, of which it does as many as it can. See service/records.py."""
        return bool(self.arguments) and not self.entry

    @property
    def is_slow_to_send(self) -> bool:
        return self.size > MAX_SMALL_BYTES or self.needs_reading or self.replay is not None

    @property
    def is_recorded(self) -> bool:
        """Whether its clock and its random bytes are written down, or chosen."""
        is_kept = self.keep >= messages.Keep.PREPARED
        return bool(self.toolbox or is_kept or self.record or self.seed or self.replay) or self.now_ns is not None

    @property
    def tool_names(self) -> list[str]:
        """The tools that the script is shown. A replay shows it those that it saw before, whatever can be called."""
        return self.replay.run.tools if self.replay else list(self.toolbox.names) if self.toolbox else []

    @property
    def function_names(self) -> list[str]:
        return self.replay.run.functions if self.replay else list(self.toolbox.functions) if self.toolbox else []

    def with_inputs(self, sources: dict[str, Source], files: dict[str, Source]) -> "CheckedJob":
        size, needs_reading = _measure(sources, files)
        size += len(self.script) + len(self.args)
        return msgspec.structs.replace(self, sources=sources, files=files, size=size, needs_reading=needs_reading)

    def context(self) -> messages.Context:
        shown = [alias for alias, source in self.sources.items() if type(source) is not EmptyPipe]
        max_calls = self.bounds.max_concurrent_tool_calls
        context = messages.Context(
            list(self.sources), shown, self.tool_names, max_calls, self.flags, msgspec.Raw(self.args)
        )
        if context.tools:
            context.functions = self.function_names
        context.cell, context.goal, context.entry = self.cell, self.goal, self.entry
        if self.variables and self.variables != b"{}":
            context.variables = msgspec.Raw(self.variables)
        return context


def check_job(job: Job, allowance: Allowance, toolbox: Toolbox | None = None) -> CheckedJob:
    """Raises RejectedError, with the cause."""
    engine = engine_named(job.language)
    bounds = allowance.settle(job.limits)
    sources, files = _sources(job), {} if job.files is None else checked_files(job.files)
    if job.flags and not (isinstance(job.flags, list | tuple) and all(isinstance(flag, str) for flag in job.flags)):
        raise invalid('flags must be a list of strings, such as ["-r"]')
    try:
        flags = engine.checked_flags(job.flags or (), sources, files)
    except ValueError as problem:
        raise invalid(str(problem)) from None
    name = engine.language
    if dialect := dialect_named(job.language):
        name, flags = dialect.name, (*flags, dialect.flag)
    script, args = _script(job.code, bounds.max_script_bytes), checked_object(job.args, "args", bounds.max_input_bytes)
    size, needs_reading = _measure(sources, files)
    toolbox = toolbox if engine.tool_guide else None
    if toolbox and engine.language == "python":
        check_python_spellings(toolbox.names, toolbox.functions)
    size += len(script) + len(args)
    checked = CheckedJob(
        engine.language,
        script,
        sources,
        args,
        flags,
        bounds,
        toolbox,
        size,
        needs_reading,
        files,
        name,
        tuple(job.flags or ()),
        tenant=None if job.tenant is None else checked_tenant(job.tenant),
        on_output=job.on_output,
    )
    if job.on_output is not None:
        check_callback("on_output", job.on_output)
    if job.record is False and job.seed is None and job.now is None:
        return checked
    if not isinstance(job.record, bool):
        raise invalid(f"record must be True or False, not {job.record!r:.40}")
    return msgspec.structs.replace(checked, record=job.record, seed=checked_seed(job.seed), now_ns=checked_now(job.now))


def encoded(text: str, what: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise invalid(f"{what} is not valid Unicode: character {error.start} is half of a surrogate pair") from None


def over_script_limit(max_bytes: int) -> RejectedError:
    advice = "pass data as a source, or the pool's owner can raise that with --max-script-bytes"
    return invalid(f"the script is longer than maxScriptBytes ({max_bytes}); {advice}", "input_limit")


def too_many_sources(count: int | None = None) -> RejectedError:
    return invalid(f"a job can have at most {MAX_SOURCES} sources{f', not {count}' if count else ''}", "input_limit")


def too_many_files(count: int | None = None) -> RejectedError:
    advice = "put them in one archive, which a Python script can open"
    return invalid(
        f"a job can have at most {MAX_FILES} files{f', not {count}' if count else ''}; {advice}", "input_limit"
    )


def _measure(sources: dict[str, Source], files: dict[str, Source]) -> tuple[int, bool]:
    size, needs_reading = 0, False
    for source in (*sources.values(), *files.values()) if files else sources.values():
        if isinstance(source, (str, bytes)):
            size += len(source)
        else:
            needs_reading = True
    return size, needs_reading


def _script(code: object, max_bytes: int) -> bytes:
    if not isinstance(code, str):
        raise invalid(f"the script must be a str, not {type(code).__name__}")
    if len(code) > max_bytes or len(script := encoded(code.removeprefix("\ufeff"), "the script")) > max_bytes:
        raise over_script_limit(max_bytes)
    return unfenced(script.decode()).encode() if b"```" in script else script


def _sources(job: Job) -> dict[str, Source]:
    if job.sources is not None and not isinstance(job.sources, (dict, Mapping)):
        raise invalid(f"sources must be a dict by alias, not {type(job.sources).__name__}")
    sources = dict(job.sources or ())
    if job.input is not None:
        if "input" in sources:
            raise invalid("the source called input is given twice: as input=, and in sources")
        sources["input"] = job.input
    if len(sources) > MAX_SOURCES:
        raise too_many_sources(len(sources))
    for alias, source in sources.items():
        if not (isinstance(alias, str) and ALIAS.fullmatch(alias)):
            raise invalid(f"the alias {alias!r:.80} must match {ALIAS.pattern}")
        if not isinstance(source, (str, bytes, Output, os.PathLike)):
            raise invalid(f"the source {alias} must be a str, bytes, a Path or an Output, not {type(source).__name__}")
    return sources


def checked_files(given: object) -> dict[str, Source]:
    if not isinstance(given, Mapping):
        raise invalid(f"files must be a dict by name, not {type(given).__name__}")
    files = {name: content for name, content in given.items() if not isinstance(content, OptionalFile)}
    if len(files) > MAX_FILES:
        raise too_many_files(len(files))
    for name, content in files.items():
        if problem := name_problem(name) if isinstance(name, str) else "must be a str":
            raise invalid(f"the file name {name!r:.200} {problem}")
        if not isinstance(content, (str, bytes, Output, os.PathLike)):
            raise invalid(f"the file {name!r} must be a str, bytes, a Path or an Output, not {type(content).__name__}")
    if clash := file_and_folder(files):
        raise invalid(f"{clash!r} is given both as a file and as the folder of another")
    folders = {name.partition("/")[0] for name in files}
    # Optional files come last, after those that must fit. Their names have no folders.
    for name, content in given.items():
        if isinstance(content, OptionalFile) and len(files) < MAX_FILES and not (name in folders or name_problem(name)):
            files[name] = content
    return files


def checked_object(args: Any, what: str, max_bytes: int) -> bytes:
    """Returns a job's args, or a cell's variables, as a JSON object."""
    if args is None:
        return b"{}"
    if isinstance(args, msgspec.Raw):  # This came from a door that reads JSON, which has checked its syntax.
        data = bytes(args)
    elif isinstance(args, (dict, Mapping)):
        try:
            data = json_text.dumps(dict(args))
        except (TypeError, ValueError, RecursionError) as error:
            raise invalid(f"{what} has no JSON form: {error}") from None
    else:
        raise invalid(f"{what} must be a dict, not {type(args).__name__}")
    if len(data) <= max_bytes and json_check.too_deep(data):  # What is larger is refused along with the sources.
        raise invalid(f"{what} is nested more than {json_check.MAX_DEPTH} deep")
    return data
