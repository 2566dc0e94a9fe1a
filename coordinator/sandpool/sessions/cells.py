"""Checks a session's cells, and runs each from the state that the one before it left."""

import dataclasses
import keyword
from collections.abc import Mapping

import msgspec

from sandpool.concurrency.tasks import Task
from sandpool.model.checked_job import CheckedJob, check_job, checked_object
from sandpool.model.errors import SandpoolError, invalid
from sandpool.model.failure import CANCELLED, execution_failure
from sandpool.model.job import Job
from sandpool.model.limits import Allowance, Limits
from sandpool.model.tools import Toolbox
from sandpool.pool.outcome import Outcome
from sandpool.pool.state import Ticket
from sandpool.recordings.checks import MAX_SESSION_FILES
from sandpool.recordings.replaying import lowered, replay_job, with_defaults
from sandpool.recordings.tape import Replay
from sandpool.runners.local import LocalRunner
from sandpool.sessions.session import Session
from sandpool.sources.files import GivenFiles
from sandpool.tools.answers import checked_answers
from sandpool_workers.wire.buffer import WASM_PAGE

_read_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_ENDED_ITS_ENGINE = execution_failure(
    "script_error",
    "the cell ended its process, which a session cannot go on from; use return to end a cell early",
)


def check_cell(
    session: Session, job: Job, variables: object, allowance: Allowance, toolbox: Toolbox | None
) -> CheckedJob:
    """Raises RejectedError, with the cause."""
    if session.limits is not None:
        job = dataclasses.replace(job, limits=with_defaults(job.limits, session.limits))
    checked = check_job(job, allowance, toolbox)
    if checked.language != session.language:
        raise invalid(f"this session runs {session.language}, so it cannot have a cell of {checked.language}")
    if checked.record:
        raise invalid("a cell takes no record, since its session always records it; use dump to get that")
    if checked.tenant != session.tenant:
        session.check_tenant(checked.tenant)
        checked = msgspec.structs.replace(checked, tenant=session.tenant)
    if variables is None:
        return checked
    text = checked_object(variables, "variables", checked.bounds.max_input_bytes)
    if len(text) <= checked.bounds.max_input_bytes:  # What is larger is refused along with the sources.
        _check_names(variables if isinstance(variables, Mapping) else _members(text), session.language)
    return msgspec.structs.replace(checked, variables=text, size=checked.size + len(text))


def _members(text: bytes) -> Mapping[str, object]:
    try:
        return _read_members(text)
    except (ValueError, RecursionError):
        raise invalid("variables must be an object, by name") from None


def _check_names(variables: Mapping[object, object] | Mapping[str, object], language: str) -> None:
    for name in variables:
        spelt = name.replace("$", "_") if isinstance(name, str) and language == "javascript" else name
        if not (isinstance(spelt, str) and spelt.isidentifier()) or (language == "python" and keyword.iskeyword(spelt)):
            raise invalid(f"the variable {name!r:.80} has a name that a {language} script cannot spell")


def resumed_cell(
    session: Session,
    answers: object,
    limits: Limits | None,
    allowance: Allowance,
    toolbox: Toolbox | None,
    packages: str,
) -> tuple[CheckedJob, GivenFiles]:
    """Returns the job that resumes the session's suspended cell, and its files. Call this in the request's turn."""
    if (link := session.state.suspended) is None:
        raise invalid("the session has no suspended cell to resume")
    run, files = link.item
    replay = Replay(run, None, packages=packages if session.packages is None else session.packages)
    job = lowered(replay_job(replay, allowance, with_defaults(limits, session.limits), toolbox), limits)
    replay = replay._replace(answers=checked_answers(answers, run, toolbox, job.bounds.max_tool_bytes))
    return msgspec.structs.replace(job, replay=replay, tenant=session.tenant), files


def _placed(session: Session, ticket: Ticket, job: CheckedJob, files: GivenFiles | None) -> CheckedJob:
    """Returns the job with the place that it starts from. `files` is all of them, for a cell that is run again."""
    state = session.state
    if state.suspended and not job.replay:
        advice = "resume it, with an exception for an answer if it is not to go on"
        raise invalid(f"the session's last cell is suspended; {advice}", "session_suspended")
    origin, keep = session.next_cell(may_compact=not (ticket.worker and ticket.worker.is_dedicated))
    if job.replay and files is not None:
        origin = origin._replace(cell=job.replay.run.cell, files=files)
    if len(origin.files.entries) + len(job.files) > MAX_SESSION_FILES:
        raise invalid(f"a session can be given at most {MAX_SESSION_FILES} files in its life", "input_limit")
    if origin.layer and (held := origin.layer.item.kept.heap_pages * WASM_PAGE) > job.bounds.max_memory_bytes:
        raise invalid(f"limits.maxMemoryBytes is {job.bounds.max_memory_bytes}, but the session holds {held} already")
    return msgspec.structs.replace(job, origin=origin, keep=keep, tenant=session.tenant)


def run_cell(
    runner: LocalRunner, ticket: Ticket, session: Session, job: CheckedJob, files: GivenFiles | None = None
) -> Task[Outcome]:
    """Runs a cell whose ticket has a slot, and has the session keep it or not."""
    try:
        job = _placed(session, ticket, job, files)
    except SandpoolError:
        runner.give_back(ticket)
        raise
    outcome = yield from runner.execute(ticket, job)
    if not ticket.end():
        outcome.fail(CANCELLED)
    elif not (outcome.change or outcome.failure):
        outcome.fail(_ENDED_ITS_ENGINE)
    session.take_up(job.cell, job.keep, outcome)
    outcome.change = outcome.run = outcome.given_files = None
    if not outcome.is_kept:
        runner.wipe_stale(session.language)
    return outcome
