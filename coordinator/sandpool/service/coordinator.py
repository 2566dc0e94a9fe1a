"""The path of every request, from every door: check, admit, run, store, respond."""

import hashlib
import logging
import os
import threading
import time
import weakref
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from sandpool.concurrency.event_loop import EventLoop
from sandpool.concurrency.tasks import MAX_INLINE_BYTES, Offload, Task
from sandpool.concurrency.threads import NoThreadError
from sandpool.model.checked_job import CheckedJob, check_job
from sandpool.model.errors import SandpoolError, failure_of, invalid
from sandpool.model.failure import CANCELLED, Failure
from sandpool.model.job import Job
from sandpool.model.languages import enabled_languages, not_enabled
from sandpool.model.settings import Settings
from sandpool.model.tools import Toolbox
from sandpool.pool.outcome import Outcome
from sandpool.pool.state import RUNNING, Lane, Ticket
from sandpool.result import Result
from sandpool.runners.local import LocalRunner
from sandpool.runners.runner import Runner
from sandpool.service import persistence
from sandpool.service.requests import Batch, Derive, Refused, Request
from sandpool.service.responses import Response
from sandpool.sources.reader import no_vault
from sandpool.tools.functions import NESTING

if TYPE_CHECKING:
    from sandpool.service.operations import Operation
    from sandpool.service.status import StatusReport
    from sandpool.vault import Vault

Respond = Callable[[Response], object]
MakeRunner = Callable[[Settings, "Vault | None"], Runner]

# A cancelled job ends at once. This bounds the wait for one whose response is stuck, as in a callback that never ends.
_CLOSING_SECONDS = 2.0
_living: "weakref.WeakSet[Coordinator]" = weakref.WeakSet()


def refused(job: Job, failure: Failure) -> Result:
    """The result of a job that never entered the pool."""
    return Result(id=job.id, language=str(job.language), status=failure.status, failure=failure)


class Coordinator:
    """Thread-safe. Whatever goes wrong with a request, it gets exactly one response.

    A request for which there is no room waits its turn outside the queue. A door that would rather stop reading, or
    refuse it, asks `scheduler.has_room` or `require_room` first.
    """

    def __init__(self, settings: Settings, make_runner: MakeRunner = LocalRunner) -> None:
        self.settings, self._make_runner = settings, make_runner
        self.languages = enabled_languages(settings.enable)
        self.allowance = settings.allowance()
        self.vault = persistence.open_vault(settings)
        self._closed = False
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
        self._loop = EventLoop()
        self._responding = threading.local()

    def require_vault(self) -> "Vault":
        if self.vault is None:
            raise no_vault()
        return self.vault

    def require_room(self, op: str, advice: str) -> None:
        """Raises RejectedError unless a request would be admitted now.

        `advice` tells the client what to do about it.
        """
        if not self.scheduler.has_room(op):
            raise invalid(f"the queue is full{advice}", "queue_full")

    def prepare(self, language: str) -> None:
        """Begins to start and prove a language, without waiting. Raises UnavailableError if it is not enabled."""
        if language not in self.languages:
            raise not_enabled(language)
        self.runner.prepare(language)

    def status(self) -> "StatusReport":
        from sandpool.service.status import report_status

        return report_status(self.settings, self.runner, self.vault)

    def run(self, job: Job, toolbox: Toolbox | None = None) -> Result:
        """Runs a job on the calling thread."""
        try:
            ticket, task = self._job_task(job, toolbox)
        except SandpoolError as error:
            return refused(job, error.failure)
        return self.scheduler.run_inline(ticket, task)

    def start(
        self, request: Request, respond: Respond, *, size: int = 0, may_block: bool = False, batch: Ticket | None = None
    ) -> Ticket:
        """Starts a request without blocking, and returns the ticket that `scheduler.cancel` takes.

        Args:
            respond: Called once, from any thread, and perhaps before this returns.
            size: The bytes that the request holds, unless it is a derive, whose job is measured here.
            may_block: `respond` may take long, or run the owner's code, so it is given a thread. Otherwise a job keeps
                its slot until `respond` returns, so a door can count the response before the next job starts.
            batch: The ticket of the `batch` op, if the request is one of its steps.
        """
        try:
            ticket, task = self._task(request, size, batch is not None)
            driver = self._loop.add(self._then_respond(ticket, task, respond, may_block))
        except Exception as error:
            failure = failure_of(error)
            respond(refused(request.job, failure) if isinstance(request, Derive) else failure)
            (unentered := Ticket(Lane(request.op))).end()
            return unentered
        ticket.wake = driver.wake
        if batch is not None:  # Otherwise a door that is waiting for the batch could hold back the batch's own steps.
            ticket.order = batch.order
        try:
            if self.scheduler.enter(ticket):
                driver.wake()
        except BaseException:  # This is Ctrl-C. The caller gets no ticket to cancel, and the task must still clean up.
            self.scheduler.cancel(ticket)
            driver.wake()
            raise
        return ticket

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
        if isinstance(request, Derive):
            return self._job_task(request.job, request.toolbox, is_step)
        if isinstance(request, Refused):
            raise SandpoolError(request.failure)
        if self._closed:
            raise invalid("the pool is closed")
        ticket = Ticket(Lane(request.op, part_of_batch=is_step), size)
        if isinstance(request, Batch):
            from sandpool.service.batch import run_steps

            start_step = partial(self.start, batch=ticket)
            return ticket, run_steps(request, ticket, self.scheduler, start_step, self.settings.worker_count())
        ticket.end()  # Nothing can interrupt these ops, so they cannot be cancelled.
        return ticket, self._perform(request)

    def _job_task(self, job: Job, toolbox: Toolbox | None, is_step: bool = False) -> tuple[Ticket, Task[Result]]:
        nested = NESTING.get() > 0
        if self._closed and not nested:
            raise invalid("the pool is closed")
        checked = check_job(job, self.allowance, toolbox)
        self.prepare(checked.language)
        stores = self.vault is not None and bool(job.persist)
        ticket = Ticket(Lane(Derive.op, checked.language, nested, stores, is_step), checked.size)
        return ticket, self._run_job(ticket, job.id, checked, time.monotonic())

    def _run_job(self, ticket: Ticket, job_id: str | int | None, job: CheckedJob, arrived: float) -> Task[Result]:
        if ticket.state is not RUNNING:
            yield from self.scheduler.turn(ticket)
        began = time.monotonic()
        try:
            outcome = Outcome() if ticket.cancelled else (yield from self.runner.execute(ticket, job))
        except Exception as error:
            outcome = Outcome(failure=failure_of(error))
        if not ticket.end():
            outcome.value, outcome.value_omitted, outcome.failure = None, None, CANCELLED
            outcome.files, outcome.files_omitted = {}, ()
        failure = outcome.failure
        result = Result(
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
            queue_ms=(began - arrived) * 1000,
            tool_calls=outcome.tool_calls,
            code_sha256="sha256_" + hashlib.sha256(job.script).hexdigest(),
        )
        if self.vault and ticket.lane.stores and failure is None:
            self.scheduler.begin_storing(ticket, outcome.size)
            result = yield from persistence.store(self.vault, job, result)
        return result

    def _perform(self, request: "Operation") -> Task[Response]:
        """The task begins only when its ticket is admitted, since it cannot be cancelled, and nothing else wakes it."""
        from sandpool.service.operations import perform

        response: Response = yield Offload(partial(perform, request, self.settings, self.runner, self.vault))
        return response

    def _then_respond(self, ticket: Ticket, task: Task[Response], respond: Respond, may_block: bool) -> Task[None]:
        try:
            try:
                response = yield from task
            except Exception as error:
                response = failure_of(error)
            if may_block:
                self.scheduler.begin_answering(ticket)
            elif isinstance(response, Result) and _output_size(response) <= MAX_INLINE_BYTES:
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
            logging.getLogger("sandpool").exception("a callback failed")
        finally:
            self._responding.ticket = None


def _output_size(result: Result) -> int:
    streams = len(result.stdout_bytes) + len(result.stderr_bytes) + len(result.value_json or b"")
    return streams + sum(map(len, result.files.values())) if result.files else streams


def _after_fork() -> None:
    for coordinator in list(_living):
        coordinator._start_afresh()


os.register_at_fork(after_in_child=_after_fork)
