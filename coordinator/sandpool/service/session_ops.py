"""The ops that make, save and end sessions. Those that use a session take their turn among its cells."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from sandpool.concurrency.tasks import Offload, Task
from sandpool.layers.account import Account
from sandpool.model.checked_job import CheckedJob
from sandpool.model.errors import ScriptError, error_for
from sandpool.model.failure import CANCELLED, Failure
from sandpool.model.limits import Allowance, Limits
from sandpool.model.tenants import checked_tenant
from sandpool.pool.state import Lane, Ticket
from sandpool.recordings.replaying import read_dump
from sandpool.result import Result
from sandpool.runners.runner import Runner
from sandpool.service.jobs import Jobs, local, refuse_if_waiting
from sandpool.service.requests import Dump, Fork, Open, Release, Restore, SessionRequest
from sandpool.service.responses import Response
from sandpool.service.steps import StartTask, run_step
from sandpool.sessions import saving
from sandpool.sessions.session import Session, as_refusal
from sandpool.sources.files import NO_FILES
from sandpool.tools.functions import NESTING


class SessionOps:
    """Makes the ticket and the task of each such request.

    Args:
        prepare: Raises unless a language is enabled, and begins to get it ready.
    """

    def __init__(
        self,
        runner: Runner,
        jobs: Jobs,
        account: Account,
        allowance: Allowance,
        prepare: Callable[[str], None],
        start_step: StartTask,
    ) -> None:
        self._runner, self._scheduler, self._jobs = runner, runner.scheduler, jobs
        self._account, self._allowance, self._prepare, self._start_step = account, allowance, prepare, start_step

    def open_at_once(self, language: str, limits: Limits | None, tenant: str | None) -> Session:
        """Opens a session that has no files and is never dumped, without blocking. Raises a SandpoolError."""
        opening = self._opening(Open(language, None, limits))
        try:
            return saving.opened(
                self._account.of(checked_tenant(tenant)), opening.dialect, limits, NO_FILES, can_be_dumped=False
            )
        except ScriptError as error:
            raise as_refusal(error) from None

    def task(self, request: SessionRequest, size: int) -> tuple[Ticket, Task[Response]]:
        """Raises a SandpoolError for a request that is refused before it enters."""
        held = None if isinstance(request, Open | Restore) else request.session
        tenant = checked_tenant(request.tenant) if isinstance(request, Open | Restore) else request.session.tenant
        session = held if isinstance(held, Session) else None
        if session is not None:
            refuse_if_waiting(session)
        ticket = Ticket(Lane(request.op), size, session, None, tenant)
        if isinstance(request, Release):
            ticket.end()  # Its door has forgotten the session already, so nothing else would ever end it.
        return ticket, self._in_turn(ticket, request, NESTING.get() > 0)

    def _in_turn(self, ticket: Ticket, request: SessionRequest, nested: bool) -> Task[Response]:
        if not (yield from self._scheduler.turn(ticket)):
            return CANCELLED
        try:
            if isinstance(request, Restore):
                response = yield from self._restore(ticket, request, nested)
            else:
                response = yield from self._perform(request)
        except ScriptError as error:
            raise as_refusal(error) if error.failure.reason == "session_limit" else error from None
        return response if ticket.end() else CANCELLED

    def _perform(self, request: Open | Fork | Dump | Release) -> Task[Response]:
        runner = local(self._runner)
        if isinstance(request, Open):
            opening = self._opening(request)
            files = (yield Offload(partial(runner.read_files, opening))) if opening.files else NO_FILES
            return saving.opened(
                self._account.of(request.tenant), opening.dialect, request.limits, files, can_be_dumped=True
            )
        if isinstance(request, Fork):
            return request.session.fork()
        if isinstance(request, Dump):
            dump: bytes = yield Offload(partial(saving.dumped, request.session, runner))
            return dump
        was_open = request.session.is_open
        request.session.close()
        runner.wipe_stale(request.session.language)
        return was_open

    def _opening(self, request: Open) -> CheckedJob:
        opening = saving.checked_opening(request.language, request.files, request.limits, self._allowance)
        self._prepare(opening.language)
        return opening

    def _begin_restoring(self, request: Restore) -> saving.Restoring:
        dump, patches = read_dump(request.dump, self._account.max_bytes)
        opening = self._opening(Open(dump.language, request.files, request.limits))
        return saving.begin_restoring(
            dump, patches, opening, request.limits, local(self._runner), self._account.of(request.tenant)
        )

    def _restore(self, ticket: Ticket, request: Restore, nested: bool) -> Task[Response]:
        restoring: saving.Restoring = yield Offload(partial(self._begin_restoring, request))
        session = restoring.session
        try:
            for run, job, files in saving.cells_to_replay(restoring, self._allowance) if restoring.needs_replay else ():
                step = self._jobs.replay_cell(session, job, files, nested)
                result = yield from run_step(self._scheduler, self._start_step, ticket, *step)
                if failure := _failure_to_rebuild(result, run.cell):
                    raise error_for(failure)
            session.finish_rebuilding(restoring.dump.cells_run, restoring.suspended)
        except BaseException:
            session.close()  # The error's traceback would otherwise keep its bytes charged.
            raise
        return session


def _failure_to_rebuild(response: Response, cell: int) -> Failure | None:
    """A cell that raised is replayed as well as any other, so long as it is kept again."""
    if isinstance(response, Result):
        if response.failure is None or not (response.rolled_back or response.status in ("rejected", "unavailable")):
            return None
        response = response.failure
    assert isinstance(response, Failure)
    why = "the session was dumped from another image, and cannot be rebuilt"
    return replace(response, message=f"{why}; at cell {cell}, {response.message}")
