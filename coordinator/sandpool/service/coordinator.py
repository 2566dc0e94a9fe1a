"""The path of every request, from every door: check, admit, run, store, respond."""

import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from sandpool.concurrency.event_loop import EventLoop, LoopDriver
from sandpool.concurrency.tasks import MAX_INLINE_BYTES, Offload, Task, done
from sandpool.concurrency.threads import NoThreadError
from sandpool.layers.account import Account
from sandpool.model.errors import SandpoolError, error_for, failure_of, invalid
from sandpool.model.failure import Failure
from sandpool.model.languages import enabled_languages, not_enabled
from sandpool.model.limits import Limits
from sandpool.model.log import LOGGER
from sandpool.model.settings import Settings
from sandpool.model.tenants import checked_tenant
from sandpool.pool.state import Lane, Ticket
from sandpool.result import Result
from sandpool.runners.local import LocalRunner
from sandpool.runners.runner import Runner
from sandpool.service import persistence
from sandpool.service.jobs import Jobs
from sandpool.service.reporting import OnResult, Reporter
from sandpool.service.requests import Batch, JobRequest, Refused, Request, SessionRequest
from sandpool.service.responses import Response
from sandpool.service.results import output_size, refused
from sandpool.service.session_ops import SessionOps
from sandpool.sources.reader import no_vault
from sandpool.tools.functions import NESTING

if TYPE_CHECKING:
    from sandpool.service.operations import Operation
    from sandpool.service.status import StatusReport
    from sandpool.sessions.prepared import Prepared
    from sandpool.sessions.session import Session
    from sandpool.vault import Vault

Respond = Callable[[Response], object]
MakeRunner = Callable[[Settings, "Vault | None"], Runner]

# A cancelled job ends at once. This bounds the wait for one whose response is stuck, as in a callback that never ends.
_CLOSING_SECONDS = 2.0
_living: "weakref.WeakSet[Coordinator]" = weakref.WeakSet()


class Coordinator:
    """Thread-safe. Whatever goes wrong with a request, it gets exactly one response.

    A request for which there is no room waits its turn outside the queue. A door that would rather stop reading, or
    refuse it, asks `scheduler.has_room` or `require_room` first.
    """

    def __init__(
        self, settings: Settings, make_runner: MakeRunner = LocalRunner, on_result: OnResult | None = None
    ) -> None:
        self.settings, self._make_runner, self._on_result = settings, make_runner, on_result
        self.languages = enabled_languages(settings.enable)
        self.allowance = settings.allowance()
        self.vault = persistence.open_vault(settings)
        self._closed = False
        self._account = Account(settings.max_session_bytes, settings.max_session_bytes_per_tenant)
        self._start_afresh()
        _living.add(self)
        self.packages: dict[str, tuple[str, ...]] = {}  # What scripts can import, by language.
        if settings.packages:
            self._load_packages()

    def _load_packages(self) -> None:
        """This is not left for the first job, so that the owner hears at once of a package that cannot be used."""
        try:
            for language in self.settings.packages:
                if language not in self.languages:
                    raise invalid(f"there are packages for {language}, which is not enabled in this pool")
            self.packages = self.runner.load_packages(self.settings.packages)
        except BaseException:
            self.close(cancel=True)
            raise

    def _start_afresh(self) -> None:
        """This also runs after the caller forks: the parent keeps its jobs and workers, and the child gets its own."""
        self.runner = self._make_runner(self.settings, self.vault)
        self.scheduler = self.runner.scheduler
        self._account.renew_lock()
        self.jobs = Jobs(self.runner, self.allowance, self.vault, self._account, self.prepare, self.start_task)
        self._session_ops = SessionOps(
            self.runner, self.jobs, self._account, self.allowance, self.prepare, self.start_task
        )
        self._reporter = Reporter(self._on_result)
        self._loop = EventLoop()
        self._responding = threading.local()

    @property
    def is_closed(self) -> bool:
        return self._closed

    def require_vault(self) -> "Vault":
        if self.vault is None:
            raise no_vault()
        return self.vault

    def require_room(self, op: str, advice: str, tenant: str | None = None) -> None:
        """Raises RejectedError unless a request would be admitted now.

        `advice` tells the client what to do about it.
        """
        if not self.scheduler.has_room(op, tenant=tenant):
            what = "the queue" if tenant is None else f"the share of the queue for the tenant {tenant!r:.80}"
            raise invalid(f"{what} is full{advice}", "queue_full")

    def prepare(self, language: str) -> None:
        """Begins to start and prove a language, without waiting. Raises UnavailableError if it is not enabled."""
        if language not in self.languages:
            raise not_enabled(language)
        self.runner.prepare(language)

    def status(self) -> "StatusReport":
        from sandpool.service.status import report_status

        return report_status(self.settings, self.runner, self.vault, self._account, self._reporter)

    def run(self, request: JobRequest) -> Result:
        """Runs a job on the calling thread."""
        try:
            ticket, task = self._job_task(request, False)
        except SandpoolError as error:
            return self._reporter.report(refused(request, error.failure))
        return self._reporter.report(self.scheduler.run_inline(ticket, task))

    def perform(self, request: SessionRequest) -> Response:
        """Carries out an op on the calling thread. Raises a SandpoolError if it fails."""
        response = self.scheduler.run_inline(*self._task(request, 0, False))
        if isinstance(response, Failure):
            raise error_for(response)
        return response

    def open_at_once(self, language: str, limits: Limits | None = None, tenant: str | None = None) -> "Session":
        """Opens a session for a door that names sessions itself. It has no files, and cannot be dumped."""
        return self._session_ops.open_at_once(language, limits, tenant)

    def release(self, script: "Prepared") -> None:
        """Closes a prepared script, without blocking."""
        script.close()
        if script.language and isinstance(self.runner, LocalRunner):
            self.runner.wipe_stale(script.language)

    def start(
        self, request: Request, respond: Respond, *, size: int = 0, may_block: bool = False, batch: Ticket | None = None
    ) -> Ticket:
        """Starts a request without blocking, and returns the ticket that `scheduler.cancel` takes.

        Args:
            respond: Called once, from any thread, and perhaps before this returns.
            size: The bytes that the request holds, unless it is a job, which is measured here.
            may_block: `respond` may take long, or run the owner's code, so it is given a thread. Otherwise a job keeps
                its slot until `respond` returns, so a door can count the response before the next job starts.
            batch: The ticket of the `batch` op, if the request is one of its steps.
        """
        try:
            ticket, task = self._task(request, size, batch is not None)
            if isinstance(request, JobRequest):
                reporting = partial(self._report_and_respond, respond)
                task_in_all = self._then_respond(ticket, task, reporting, may_block or self._reporter.may_block)
            else:
                task_in_all = self._then_respond(ticket, task, respond, may_block)
            driver = self._loop.add(task_in_all)
        except Exception as error:
            if isinstance(request, JobRequest):
                self.answer([(refused(request, failure_of(error)), respond)])
            else:
                respond(failure_of(error))
            (unentered := Ticket(Lane(request.op))).end()
            return unentered
        self._enter(ticket, driver, batch)
        return ticket

    def answer(self, results: list[tuple[Result, Respond]]) -> None:
        """Reports results that `start` did not make, and gives each to its function. It never blocks."""

        def give(_: object = None) -> None:
            for result, respond in results:
                respond(self._reporter.report(result))

        if self._reporter.may_block:
            # The ticket makes a pool that is closing wait for this. It is nested, so that it never waits for room.
            (ticket := Ticket(Lane("report", nested=True))).end()
            with suppress(NoThreadError, OSError):
                return self._enter(ticket, self._loop.add(self._then_respond(ticket, done(True), give, True)), None)
        return give()

    def _report_and_respond(self, respond: Respond, response: Response) -> None:
        respond(self._reporter.report(response) if isinstance(response, Result) else response)

    def start_task(self, ticket: Ticket, task: Task[Response], respond: Respond, whole: Ticket | None) -> None:
        """As `start`, for the service's own use. `whole` is the request that this is a step of, if any."""
        self._enter(ticket, self._loop.add(self._then_respond(ticket, task, respond, False)), whole)

    def _enter(self, ticket: Ticket, driver: LoopDriver, whole: Ticket | None) -> None:
        ticket.wake = driver.wake
        if whole is not None:  # Otherwise a door that is waiting for a request could hold back that request's steps.
            ticket.order = whole.order
        try:
            if self.scheduler.enter(ticket) or ticket.has_queue_limit:
                driver.wake()
        except BaseException:  # This is Ctrl-C. The caller gets no ticket to cancel, and the task must still clean up.
            self.scheduler.cancel(ticket)
            driver.wake()
            raise

    def close(self, cancel: bool = False) -> None:
        """Finishes or cancels the requests in flight, and leaves no process."""
        self._closed = True
        own = getattr(self._responding, "ticket", None)
        if own:  # This is a call from a result's callback, which must not wait for itself.
            self.scheduler.leave(own)
        try:
            if not cancel:
                self.scheduler.wait_until_empty()
        finally:
            self.scheduler.cancel_all()
            self.runner.close()
            self.scheduler.wait_until_empty(_CLOSING_SECONDS)
            self._loop.close(0 if own or self.scheduler.has_requests() else _CLOSING_SECONDS)
            if self.vault:
                self.vault.close()

    def _task(self, request: Request, size: int, is_step: bool) -> tuple[Ticket, Task[Response]]:
        """Raises a SandpoolError for a request that is refused before it enters."""
        if isinstance(request, JobRequest):
            return self._job_task(request, is_step)
        if isinstance(request, Refused):
            raise SandpoolError(request.failure)
        if self._closed:
            raise invalid("the pool is closed")
        if isinstance(request, SessionRequest):
            return self._session_ops.task(request, size)
        tenant = checked_tenant(request.tenant) if isinstance(request, Batch) else None
        ticket = Ticket(Lane(request.op, is_preadmitted=is_step), size, tenant=tenant)
        if isinstance(request, Batch):
            from sandpool.service.batch import run_steps

            start_step = partial(self.start, batch=ticket)
            return ticket, run_steps(request, ticket, self.scheduler, start_step, self.settings.worker_count())
        ticket.end()  # Nothing can interrupt these ops, so they cannot be cancelled.
        return ticket, self._perform(request)

    def _job_task(self, request: JobRequest, is_step: bool) -> tuple[Ticket, Task[Result]]:
        if self._closed and not NESTING.get():
            raise invalid("the pool is closed")
        return self.jobs.task(request, is_step)

    def _perform(self, request: "Operation") -> Task[Response]:
        """The task begins only when its ticket is admitted, since it cannot be cancelled, and nothing else wakes it."""
        from sandpool.service.operations import perform

        response: Response = yield Offload(
            partial(perform, request, self.allowance, self.vault, self.packages, self.status)
        )
        return response

    def _then_respond(self, ticket: Ticket, task: Task[Response], respond: Respond, may_block: bool) -> Task[None]:
        try:
            try:
                response = yield from task
            except Exception as error:
                response = failure_of(error)
            if may_block:
                self.scheduler.begin_answering(ticket)
            elif isinstance(response, Result) and output_size(response) <= MAX_INLINE_BYTES:
                respond(response)
                return
            try:
                yield Offload(partial(self._respond, ticket, respond, response))
            except NoThreadError:
                self._respond(ticket, respond, response)
        finally:
            self.scheduler.leave(ticket)

    def _respond(self, ticket: Ticket, respond: Respond, response: Response) -> None:
        self._responding.ticket = ticket
        try:
            respond(response)
        except Exception:
            LOGGER.exception("a callback failed")
        finally:
            self._responding.ticket = None


def _after_fork() -> None:
    for coordinator in list(_living):
        coordinator._start_afresh()


os.register_at_fork(after_in_child=_after_fork)
