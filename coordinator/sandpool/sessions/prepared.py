"""A prepared script: a layer that never changes, from which each of its calls starts. There is no I/O here."""

import dataclasses
import hashlib
import re

import msgspec

from sandpool.layers.account import Account
from sandpool.layers.chain import Change, Origin
from sandpool.model import json_check, json_text
from sandpool.model.checked_job import CheckedJob, check_job
from sandpool.model.errors import ScriptError, invalid
from sandpool.model.failure import execution_failure
from sandpool.model.job import Job, Source
from sandpool.model.languages import engine_named
from sandpool.model.limits import Allowance
from sandpool.model.tools import Toolbox
from sandpool.pool.outcome import Outcome
from sandpool.recordings.tape import input_size, memory_size
from sandpool.sources.files import NO_FILES
from sandpool.sources.text import over_input_limit
from sandpool_workers.wire.messages import Keep

_BYTES_PER_SCRIPT = 2048
_NAME = re.compile(r"(?!\d)[\w$]{1,128}")
_ENDED = execution_failure("script_error", "the script's top level ended its process, so nothing is left to call")
_SUSPENDED = execution_failure(
    "script_error", "a tool suspended the script's top level, which only a call can wait for; call it from the entry"
)


def checked_entry(entry: object, language: str) -> str:
    """Returns the entry's name, which is empty if there is none."""
    if entry is None:
        return ""
    if not engine_named(language).has_entries:
        raise invalid(f"a {language} filter has no entry; each call runs all of it, with its argument as the input")
    if not (isinstance(entry, str) and _NAME.fullmatch(entry)):
        raise invalid(f"the entry {entry!r:.80} must be the name of a top-level function or an export, or 'default'")
    return entry


def check_preparing(job: Job, entry: object, allowance: Allowance, toolbox: Toolbox | None) -> CheckedJob:
    """Raises RejectedError, with the cause."""
    if not (name := checked_entry(entry, job.language)):
        if job.input is not None or (isinstance(job.sources, dict) and "input" in job.sources):
            raise invalid("without an entry, the source called input is each call's argument, so it cannot be given")
        job = dataclasses.replace(job, input="")
    return msgspec.structs.replace(check_job(job, allowance, toolbox), goal="prepare", entry=name, keep=Keep.PREPARED)


class Prepared:
    """A prepared script, which to the pool is a `pool.state.Resident`.

    It is empty until it has taken up the job that prepares it, and again once it is closed.
    """

    __slots__ = ("_call", "_room", "dialect", "entry", "language", "persist", "tenant")
    needs_image = False

    def __init__(self) -> None:
        self._call: CheckedJob | None = None  # What all its calls have in common.
        self._room = 0  # What is left of `max_input_bytes` for a call's own arguments.
        self.dialect = self.language = self.entry = ""
        self.persist = True
        self.tenant: str | None = None

    @property
    def is_open(self) -> bool:
        return self._call is not None

    @property
    def latest(self) -> Change | None:
        call = self._call
        return call.origin.layer.item if call and call.origin and call.origin.layer else None

    @property
    def template(self) -> CheckedJob:
        """A call without its arguments."""
        if (call := self._call) is None:
            raise invalid("the prepared script is closed", "unknown_script")
        return call

    @staticmethod
    def placed(job: CheckedJob, account: Account) -> CheckedJob:
        """Returns the job that prepares a script, with the room that the pool has for its layer now."""
        return msgspec.structs.replace(job, origin=Origin(None, NO_FILES, account.room, account))

    def take_up(self, job: CheckedJob, outcome: Outcome, account: Account) -> None:
        """Keeps what the job has left, or else fails its outcome."""
        run, files, change = outcome.run, outcome.given_files, outcome.change
        outcome.change = outcome.run = outcome.given_files = None
        if outcome.pending or outcome.is_finished or not (outcome.failure or change):
            outcome.fail(_SUSPENDED if outcome.pending else _ENDED)
        if outcome.failure:
            return
        assert run is not None and files is not None and change is not None
        try:
            layer = account.link(None, change, _BYTES_PER_SCRIPT + change.size + memory_size(run) + files.bytes_held())
        except ScriptError as error:
            outcome.fail(error.failure)
            return
        inline = sum(len(content) for _, content in files.entries if isinstance(content, bytes))
        self._room = job.bounds.max_input_bytes - input_size(run) - inline
        self.dialect, self.language, self.entry, self.tenant = job.dialect, job.language, job.entry, job.tenant
        self._call = msgspec.structs.replace(
            job,
            sources={},
            files={},
            toolbox=None,
            on_output=None,
            size=sum(map(len, run.sources.values())) + len(files.listing),
            needs_reading=False,
            keep=Keep.NOTHING,
            origin=Origin(layer, files),
            replay=None,
            prepared=run,
            script_sha256=hashlib.sha256(job.script).hexdigest(),
        )

    def encoded(self, arguments: tuple[object, ...] | list[object]) -> bytes:
        """Returns these values as `call` takes them. A `msgspec.Raw` among them is JSON that has been checked."""
        if not self.entry and len(arguments) != 1 and self.is_open:
            raise invalid(f"a script without an entry takes one argument, which is its input, not {len(arguments)}")
        try:
            texts = [bytes(each) if type(each) is msgspec.Raw else json_text.dumps(each) for each in arguments]
        except (TypeError, ValueError, RecursionError) as error:
            raise invalid(f"an argument has no JSON form: {error}") from None
        text = b"[%b]" % b",".join(texts) if self.entry else b"".join(texts)
        if len(text) <= self._room and json_check.too_deep(text):
            raise invalid(f"an argument is nested more than {json_check.MAX_DEPTH} deep")
        return text

    def call(self, given: Source, toolbox: Toolbox | None = None) -> CheckedJob:
        """Returns a call. It is given a JSON array for the entry or, if there is none, its source called input."""
        call, size = self.template, len(given) if isinstance(given, bytes | str) else None
        if size is not None and size > self._room:
            raise over_input_limit(
                "the call's arguments" if self.entry else "the source input", call.bounds.max_input_bytes
            )
        toolbox = toolbox if toolbox and engine_named(call.language).tool_guide else None
        if self.entry:
            assert isinstance(given, bytes) and size
            return msgspec.structs.replace(call, arguments=given, toolbox=toolbox, size=call.size + size)
        changes = {"size": call.size + (size or 0), "needs_reading": size is None}
        return msgspec.structs.replace(call, sources={"input": given}, toolbox=toolbox, **changes)

    @property
    def max_records_bytes(self) -> int:
        """How many bytes of records one call can be given, or 0 if they must each have a call of their own."""
        call = self.template
        return 0 if engine_named(call.language).has_entries or call.is_recorded else self._room

    def call_with_records(self, lines: bytes, timeout_ms: int) -> CheckedJob:
        """Returns a call that does as many of these lines as it can, within the limits of one and this time."""
        call = self.template
        bounds = call.bounds._replace(timeout_ms=min(timeout_ms, call.bounds.timeout_ms))
        return msgspec.structs.replace(call, arguments=lines, size=len(lines), bounds=bounds)

    def close(self) -> None:
        """Calls that have been started still have the layer, and go on."""
        self._call = None
