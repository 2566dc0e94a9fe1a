"""A job's way from its request to its result: a plain job, a cell, a replay or a resumption."""

import hashlib
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec

from sandpool.concurrency.tasks import Task
from sandpool.model.checked_job import CheckedJob, check_job, checked_files
from sandpool.model.errors import SandpoolError, failure_of, invalid
from sandpool.model.failure import CANCELLED, EXECUTION, Failure
from sandpool.model.limits import Allowance
from sandpool.pool.outcome import Outcome
from sandpool.pool.state import RUNNING, Lane, Ticket
from sandpool.recordings.replaying import lowered, read_recording, replay_job
from sandpool.recordings.tape import Replay
from sandpool.result import Result
from sandpool.runners.local import LocalRunner
from sandpool.runners.runner import Runner
from sandpool.service import persistence
from sandpool.service.requests import Derive, JobRequest, Rerun, ResumeCell
from sandpool.sessions import cells
from sandpool.sessions.session import Session
from sandpool.sources.files import GivenFiles
from sandpool.tools.answers import checked_answers, pending_calls
from sandpool.tools.functions import NESTING, WAITING_SESSIONS

if TYPE_CHECKING:
    from sandpool.vault import Vault


def refused(request: JobRequest, failure: Failure) -> Result:
    """The result of a job that never entered the pool."""
    if isinstance(request, Derive):
        job_id, language = request.job.id, str(request.job.language)
    else:
        job_id, language = request.id, request.session.dialect if isinstance(request, ResumeCell) else ""
    return Result(id=job_id, language=language, status=failure.status, failure=failure)


def local(runner: Runner) -> LocalRunner:
    if not isinstance(runner, LocalRunner):
        raise invalid("sessions run only on this machine's own workers, and not on a cluster")
    return runner


def refuse_if_waiting(session: Session) -> None:
    if session in WAITING_SESSIONS.get():
        raise invalid("a tool cannot use the session whose cell called it, since that cell is waiting for the tool")


def _checked_rerun(request: Rerun, allowance: Allowance) -> CheckedJob:
    recording = read_recording(request.recording, allowance.ceiling)
    run, resumes = recording.run, request.answers is not None
    replay = Replay(run, None, recording.files, recording.packages)
    names = [file.name for file in recording.files]
    job = lowered(replay_job(replay, allowance, request.limits, request.toolbox, names), request.limits)
    if resumes:
        if not run.pending:
            raise invalid("this recording is of a job that was not suspended, so it can only be replayed")
        replay = replay._replace(answers=checked_answers(request.answers, run, job.toolbox, job.bounds.max_tool_bytes))
    files = {} if request.files is None else checked_files(request.files)
    return msgspec.structs.replace(job, replay=replay, files=files, record=recording.was_asked_for)


class Jobs:
    """Makes the ticket and the task of each request that runs a script.

    Args:
        prepare: Raises unless a language is enabled, and begins to get it ready.
    """

    def __init__(
        self, runner: Runner, allowance: Allowance, vault: "Vault | None", prepare: Callable[[str], None]
    ) -> None:
        self._runner, self._scheduler, self._allowance, self._vault = runner, runner.scheduler, allowance, vault
        self._prepare = prepare

    def task(self, request: JobRequest, is_step: bool = False) -> tuple[Ticket, Task[Result]]:
        """Raises a SandpoolError for a job that is refused before it enters."""
        if isinstance(request, ResumeCell):
            session = request.session
            ticket = self._ticket(session.language, 0, request.persist, is_step, session)
            return ticket, self._resume_cell(ticket, request, time.monotonic())
        if isinstance(request, Rerun):
            job = _checked_rerun(request, self._allowance)
            ticket = self._ticket(job.language, job.size, request.persist, is_step, None)
            return ticket, self._run(ticket, request.id, job, time.monotonic())
        given, in_session = request.job, request.session
        if in_session is not None:
            job = cells.check_cell(in_session, given, request.variables, self._allowance, request.toolbox)
        elif request.variables is not None:
            raise invalid("variables are for a cell of a session; give a job args instead")
        else:
            job = check_job(given, self._allowance, request.toolbox)
        ticket = self._ticket(job.language, job.size, given.persist, is_step, in_session)
        return ticket, self._run(ticket, given.id, job, time.monotonic(), in_session)

    def replay_cell(
        self, session: Session, job: CheckedJob, files: GivenFiles, nested: bool
    ) -> tuple[Ticket, Task[Result]]:
        """One step of rebuilding a session."""
        ticket = Ticket(Lane(Derive.op, job.language, nested, part_of_batch=True), job.size, session)
        return ticket, self._run(ticket, None, job, time.monotonic(), session, files)

    def _ticket(self, language: str, size: int, persist: bool, is_step: bool, session: Session | None) -> Ticket:
        nested = NESTING.get() > 0
        if nested and session is not None:
            refuse_if_waiting(session)
        self._prepare(language)
        return Ticket(
            Lane(Derive.op, language, nested, self._vault is not None and bool(persist), is_step), size, session
        )

    def _resume_cell(self, ticket: Ticket, request: ResumeCell, arrived: float) -> Task[Result]:
        """Which cell is suspended, if any, is known only when the request's turn has come."""
        session, runner = request.session, local(self._runner)
        if not (yield from self._scheduler.turn(ticket)):
            return refused(request, CANCELLED)
        try:
            packages = runner.packages_sha256(session.language)
            job, files = cells.resumed_cell(
                session, request.answers, request.limits, self._allowance, request.toolbox, packages
            )
        except SandpoolError as error:
            runner.give_back(ticket)
            return refused(request, error.failure)
        return (yield from self._run(ticket, request.id, job, arrived, session, files))

    def _run(
        self,
        ticket: Ticket,
        job_id: str | int | None,
        job: CheckedJob,
        arrived: float,
        session: Session | None = None,
        files: GivenFiles | None = None,
    ) -> Task[Result]:
        if ticket.state is not RUNNING:
            yield from self._scheduler.turn(ticket)
        began = time.monotonic()
        try:
            if ticket.cancelled:
                outcome = Outcome()
            elif session is None:
                outcome = yield from self._runner.execute(ticket, job)
            else:
                outcome = yield from cells.run_cell(local(self._runner), ticket, session, job, files)
        except Exception as error:
            outcome = Outcome(failure=failure_of(error))
        if not ticket.end():
            outcome.fail(CANCELLED)
        result = _result(job_id, job, outcome, began - arrived, session is not None)
        if self._vault and ticket.lane.stores and outcome.failure is None:
            self._scheduler.begin_storing(ticket, outcome.size)
            result = yield from persistence.store(self._vault, job, result)
        return result


def _result(job_id: str | int | None, job: CheckedJob, outcome: Outcome, queued: float, is_cell: bool) -> Result:
    failure = outcome.failure
    was_undone = is_cell and failure is not None and failure.kind == EXECUTION
    return Result(
        id=job_id,
        language=job.dialect,
        status=failure.status if failure else "success",
        stdout_bytes=outcome.stdout,
        stderr_bytes=outcome.stderr,
        value_json=outcome.value,
        value_omitted=outcome.value_omitted,
        files=outcome.files,
        files_omitted=outcome.files_omitted,
        failure=failure,
        truncated=failure is not None and failure.reason == "output_limit",
        duration_ms=outcome.seconds * 1000,
        queue_ms=queued * 1000,
        tool_calls=outcome.tool_calls,
        code_sha256="sha256_" + hashlib.sha256(job.script).hexdigest(),
        value_repr=outcome.value_repr,
        rolled_back=was_undone and not (outcome.is_kept or outcome.pending),
        recording=outcome.recording,
        pending=pending_calls(outcome.pending) if outcome.pending else (),
    )
