"""A job's way from its request to its result: a plain job, a cell, a call, a replay or a resumption."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

import msgspec

from sandpool.concurrency.tasks import Task
from sandpool.layers.account import Account
from sandpool.model.checked_job import CheckedJob, check_job, checked_files
from sandpool.model.errors import SandpoolError, failure_of, invalid
from sandpool.model.failure import CANCELLED, Failure
from sandpool.model.limits import OFF, Allowance
from sandpool.model.tenants import checked_tenant
from sandpool.pool.live_output import LiveOutput
from sandpool.pool.outcome import Outcome
from sandpool.pool.state import RUNNING, Lane, Ticket
from sandpool.recordings.format import Recording, Run
from sandpool.recordings.replaying import lowered, read_recording, refuse_if_outgrown, replay_job, with_defaults
from sandpool.recordings.tape import Replay
from sandpool.result import Result
from sandpool.runners.local import LocalRunner
from sandpool.runners.runner import Runner
from sandpool.service import persistence
from sandpool.service.requests import Call, Check, Derive, JobRequest, Rerun, ResumeCell
from sandpool.service.results import refused, result_of
from sandpool.service.steps import StartTask, run_step
from sandpool.sessions import cells
from sandpool.sessions.prepared import Prepared, check_preparing, checked_entry
from sandpool.sessions.session import Session
from sandpool.sources.files import GivenFiles
from sandpool.tools.answers import checked_answers
from sandpool.tools.functions import NESTING, WAITING_SESSIONS
from sandpool_workers.wire.messages import Keep

if TYPE_CHECKING:
    from sandpool.vault import Vault

# A call with many records has this long, so that one which loops soon makes way. It then gets its own whole time.
_RECORDS_TIMEOUT_MS = 250


def local(runner: Runner) -> LocalRunner:
    if not isinstance(runner, LocalRunner):
        raise invalid("sessions and prepared scripts run only on this machine's own workers, and not on a cluster")
    return runner


def refuse_if_waiting(session: Session) -> None:
    if session in WAITING_SESSIONS.get():
        raise invalid("a tool cannot use the session whose cell called it, since that cell is waiting for the tool")


def _replaying(request: Rerun, recording: Recording, run: Run, allowance: Allowance) -> CheckedJob:
    """Returns the job that repeats a recording's run, or the run that prepared its script."""
    replay = Replay(run, None, recording.files, recording.packages)
    names = [file.name for file in recording.files]
    job = lowered(replay_job(replay, allowance, request.limits, request.toolbox, names), request.limits)
    files = {} if request.files is None else checked_files(request.files)
    return msgspec.structs.replace(
        job, files=files, record=recording.was_asked_for, tenant=checked_tenant(request.tenant)
    )


def _with_answers(job: CheckedJob, request: Rerun) -> CheckedJob:
    assert job.replay is not None
    if request.answers is None:
        return job
    if not job.replay.run.pending:
        raise invalid("this recording is of a job that was not suspended, so it can only be replayed")
    answers = checked_answers(request.answers, job.replay.run, job.toolbox, job.bounds.max_tool_bytes)
    return msgspec.structs.replace(job, replay=job.replay._replace(answers=answers))


class Jobs:
    """Makes the ticket and the task of each request that runs a script.

    Args:
        prepare: Raises unless a language is enabled, and begins to get it ready.
    """

    def __init__(
        self,
        runner: Runner,
        allowance: Allowance,
        vault: "Vault | None",
        account: Account,
        prepare: Callable[[str], None],
        start_step: StartTask,
    ) -> None:
        self._runner, self._scheduler, self._allowance, self._vault = runner, runner.scheduler, allowance, vault
        self._account, self._prepare, self._start_step = account, prepare, start_step

    def task(self, request: JobRequest, is_step: bool = False) -> tuple[Ticket, Task[Result]]:
        """Raises a SandpoolError for a job that is refused before it enters."""
        if isinstance(request, Derive):
            job, given = self.checked(request), request.job
            ticket = self._ticket(job, given.persist, is_step, request.session)
            return ticket, self._run(ticket, given.id, job, time.monotonic(), request.session)
        if isinstance(request, Call):
            job = self.checked(request)
            ticket = self._ticket(job, request.script.persist, is_step, None)
            ticket.resident = request.script
            return ticket, self._run(ticket, request.id, job, time.monotonic())
        if isinstance(request, ResumeCell):
            ticket = self._ticket(request.session, request.persist, is_step, request.session)
            return ticket, self._resume_cell(ticket, request, time.monotonic())
        if isinstance(request, Rerun):
            return self._rerun(request, is_step)
        if isinstance(request, Check):
            job, script = check_job(request.job, self._allowance), None
            job = msgspec.structs.replace(job, goal="check", record=False)
        else:
            local(self._runner)
            job, script = check_preparing(request.job, request.entry, self._allowance, request.toolbox), request.script
            script.persist = request.job.persist
        ticket = self._ticket(job, False, is_step, None)
        return ticket, self._run(ticket, request.job.id, job, time.monotonic(), script)

    def checked(self, request: Derive | Call) -> CheckedJob:
        """Raises RejectedError, with the cause."""
        if isinstance(request, Call):
            if request.has_records and isinstance(request.given, bytes):
                return request.script.call_with_records(request.given, _RECORDS_TIMEOUT_MS)
            call = request.script.call(request.given, request.toolbox)
            return msgspec.structs.replace(call, on_output=request.on_output) if request.on_output else call
        if request.session is not None:
            return cells.check_cell(request.session, request.job, request.variables, self._allowance, request.toolbox)
        if request.variables is not None:
            raise invalid("variables are for a cell of a session; give a job args instead")
        return check_job(request.job, self._allowance, request.toolbox)

    def _rerun(self, request: Rerun, is_step: bool) -> tuple[Ticket, Task[Result]]:
        recording = read_recording(request.recording, self._allowance.ceiling)
        if (prepared := recording.prepared) is None:
            job = _with_answers(_replaying(request, recording, recording.run, self._allowance), request)
            job = msgspec.structs.replace(job, on_output=request.on_output)
            ticket = self._ticket(job, request.persist, is_step, None)
            return ticket, self._run(ticket, request.id, job, time.monotonic())
        local(self._runner)
        job = _replaying(request, recording, prepared, self._allowance)
        entry = checked_entry(prepared.entry or None, job.language)
        job = msgspec.structs.replace(job, goal="prepare", entry=entry, keep=Keep.PREPARED)
        self._prepare(job.language)
        ticket = Ticket(Lane("replay", nested=NESTING.get() > 0), job.size, tenant=job.tenant)
        return ticket, self._rerun_call(ticket, request, recording, job)

    def _rerun_call(self, ticket: Ticket, request: Rerun, recording: Recording, preparing: CheckedJob) -> Task[Result]:
        """Prepares the script again by replaying its top level, and then replays or resumes the call."""
        script, run, arrived = Prepared(), recording.run, time.monotonic()

        def step(job: CheckedJob, fills: Prepared | None) -> Task[Result]:
            stores = not fills and self._vault is not None and request.persist
            own = Ticket(
                Lane(Derive.op, job.language, ticket.lane.nested, stores, True), job.size, None, script, job.tenant
            )
            own.has_queue_limit = fills is not None and job.bounds.max_queue_ms != OFF
            task = self._run(own, request.id, job, arrived, fills)
            response = yield from run_step(self._scheduler, self._start_step, ticket, own, task)
            return response if isinstance(response, Result) else refused(request, cast(Failure, response))

        try:
            if not (yield from self._scheduler.turn(ticket)):
                return refused(request, CANCELLED)
            if (result := (yield from step(preparing, script))).failure:
                return result
            refuse_if_outgrown(run)
            call = script.call(run.arguments if script.entry else run.sources["input"], request.toolbox)
            call = msgspec.structs.replace(
                call, replay=Replay(run, None, (), recording.packages), on_output=request.on_output
            )
            return (yield from step(_with_answers(call, request), None))
        except SandpoolError as error:
            return refused(request, error.failure)
        finally:
            script.close()
            local(self._runner).wipe_stale(preparing.language)

    def replay_cell(
        self, session: Session, job: CheckedJob, files: GivenFiles, nested: bool
    ) -> tuple[Ticket, Task[Result]]:
        """One step of rebuilding a session."""
        ticket = Ticket(
            Lane(Derive.op, job.language, nested, is_preadmitted=True), job.size, session, None, session.tenant
        )
        return ticket, self._run(ticket, None, job, time.monotonic(), session, files)

    def _ticket(self, job: CheckedJob | Session, persist: bool, is_step: bool, session: Session | None) -> Ticket:
        """A session stands for its suspended cell, which is not known yet."""
        nested = NESTING.get() > 0
        if nested and session is not None:
            refuse_if_waiting(session)
        self._prepare(job.language)
        lane = Lane(Derive.op, job.language, nested, self._vault is not None and bool(persist), is_step)
        ticket = Ticket(lane, 0 if isinstance(job, Session) else job.size, session, None, job.tenant)
        ticket.has_queue_limit = isinstance(job, Session) or job.bounds.max_queue_ms != OFF
        return ticket

    def _turn_within(self, ticket: Ticket, arrived: float, max_queue_ms: int) -> Task[None]:
        """Waits for the job's turn, or until it is cancelled. Raises RejectedError if that takes too long."""
        if max_queue_ms == OFF:
            yield from self._scheduler.turn(ticket)
        elif not (yield from self._scheduler.turn_within(ticket, arrived, max_queue_ms / 1000)):
            message = f"the job waited for its turn for longer than maxQueueMs ({max_queue_ms}); send it again later"
            raise invalid(message, "queue_timeout")

    def _resume_cell(self, ticket: Ticket, request: ResumeCell, arrived: float) -> Task[Result]:
        """Which cell is suspended, if any, is known only when the request's turn has come."""
        session, runner = request.session, local(self._runner)
        try:
            bounds = self._allowance.settle(with_defaults(request.limits, session.limits))
            yield from self._turn_within(ticket, arrived, bounds.max_queue_ms)
            if ticket.cancelled:
                return refused(request, CANCELLED)
            packages = runner.packages_sha256(session.language)
            job, files = cells.resumed_cell(
                session, request.answers, request.limits, self._allowance, request.toolbox, packages
            )
        except SandpoolError as error:
            runner.give_back(ticket)
            return refused(request, error.failure)
        job = msgspec.structs.replace(job, on_output=request.on_output)
        return (yield from self._run(ticket, request.id, job, arrived, session, files))

    def _run(
        self,
        ticket: Ticket,
        job_id: str | int | None,
        job: CheckedJob,
        arrived: float,
        keeper: Session | Prepared | None = None,
        files: GivenFiles | None = None,
    ) -> Task[Result]:
        """`keeper` is what takes up the memory that the job leaves: its session, or the script that it prepares."""
        began = live_output = None
        try:
            if ticket.state is not RUNNING:
                yield from self._turn_within(ticket, arrived, job.bounds.max_queue_ms)
            began = time.monotonic()
            if job.on_output:
                live_output = ticket.live_output = LiveOutput(job.on_output, ticket.wake)
            if ticket.cancelled:
                outcome = Outcome()
            elif keeper is None:
                outcome = yield from self._runner.execute(ticket, job)
            elif isinstance(keeper, Session):
                outcome = yield from cells.run_cell(local(self._runner), ticket, keeper, job, files)
            else:
                outcome = yield from self._run_preparing(ticket, job, keeper)
        except Exception as error:
            outcome = Outcome(failure=failure_of(error))
        if not ticket.end():
            outcome.fail(CANCELLED)
        queued = (began or time.monotonic()) - arrived + ticket.preempted_seconds
        result = result_of(job_id, job, outcome, queued, isinstance(keeper, Session))
        if self._vault and ticket.lane.stores and outcome.failure is None:
            self._scheduler.begin_storing(ticket, outcome.size)
            result = yield from persistence.store(self._vault, job, result)
        if live_output:
            self._scheduler.begin_answering(ticket)  # A slow callback then holds up nothing but this result.
            yield from live_output.finish(outcome.stdout, outcome.stderr)
        return result

    def _run_preparing(self, ticket: Ticket, job: CheckedJob, script: Prepared) -> Task[Outcome]:
        account = self._account.of(job.tenant)
        outcome = yield from self._runner.execute(ticket, script.placed(job, account))
        if not ticket.end():
            outcome.fail(CANCELLED)
        script.take_up(job, outcome, account)
        if outcome.failure:
            local(self._runner).wipe_stale(job.language)
        return outcome
