"""The path of every job, from every door: request, gate, sources, pool, vault, result."""

import dataclasses
import hashlib
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from sandpool import persistence, request, threads
from sandpool.errors import SandpoolError, UnavailableError, invalid
from sandpool.failure import STORAGE, Failure, internal_error
from sandpool.gate.gate import Gate
from sandpool.job import Job
from sandpool.languages import enabled_languages
from sandpool.limits import Allowance
from sandpool.pool import attempt
from sandpool.pool.backoff import no_thread
from sandpool.pool.crew import Crew
from sandpool.pool.outcome import CANCELLED, Outcome
from sandpool.pool.scheduler import Scheduler, Ticket
from sandpool.result import Result
from sandpool.settings import Settings
from sandpool.sources import SourceReader, no_vault
from sandpool.tools.calls import Toolbox
from sandpool.tools.functions import NESTING

if TYPE_CHECKING:
    from sandpool.vault import Vault

Cancel = Callable[[], bool]  # true if the job was still in flight
# A cancelled job ends at once. This bounds the wait for one whose answer is stuck, as when its reader has stopped.
_CLOSING_SECONDS = 2.0
_living: "weakref.WeakSet[Coordinator]" = weakref.WeakSet()


class _Admitted(NamedTuple):
    job: Job
    request: request.Request
    ticket: Ticket
    arrived: float


def refused(job: Job, failure: Failure) -> Result:
    return Result(id=job.id, language=str(job.language), status=failure.status, failure=failure)


class Coordinator:
    """Thread-safe. Whatever goes wrong with a job, it gives exactly one Result for it and does not raise."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.languages = enabled_languages(settings.enable)
        self.allowance = Allowance(settings.limits, settings.max_limits)
        self.vault = persistence.open_vault(settings)
        self._sources = SourceReader(settings, self.vault)
        self._closed = False
        self._start_afresh()
        _living.add(self)

    def _start_afresh(self) -> None:
        """Also after the caller forks: the parent keeps its jobs and workers, and the child gets its own."""
        self.scheduler = Scheduler(slots := self.settings.worker_count())
        self.crews = {name: Crew(name, self.settings, self.allowance.ceiling, slots) for name in self.languages}
        self.gate = Gate(self.settings, self.crews, self.scheduler)
        self._delivering = threading.local()

    def require_vault(self) -> "Vault":
        if self.vault is None:
            raise no_vault()
        return self.vault

    def run(self, job: Job, toolbox: Toolbox | None = None) -> Result:
        """On the caller's own thread, which saves two switches of threads: a third of a small job's time."""
        try:
            admitted = self._admit(job, toolbox)
        except SandpoolError as error:
            return refused(job, error.failure)
        scheduler = self.scheduler
        try:
            scheduler.wait_for_slot(admitted.ticket)
            result = self._execute(admitted)
            scheduler.leave(admitted.ticket)
        except BaseException:  # not `finally`, since Ctrl-C may come inside the first `leave`
            scheduler.leave(admitted.ticket)
            raise
        return result

    def start(
        self, job: Job, deliver: Callable[[Result], object], toolbox: Toolbox | None = None, *, quick: bool = True
    ) -> Cancel:
        """Never blocks, however full the queue is: the door pushes back. Any thread may be the one to `deliver`.

        A `quick` delivery happens while the job still has its slot, so the same thread can go on to the next job. One
        that may run the caller's own code is not quick.
        """
        try:
            admitted = self._admit(job, toolbox)
        except SandpoolError as error:
            deliver(refused(job, error.failure))
            return lambda: False
        scheduler, ticket = self.scheduler, admitted.ticket

        def leave() -> None:
            scheduler.leave(ticket)

        def work() -> None:
            result = self._execute(admitted)
            if not quick:
                scheduler.leave(ticket, lingering=True)  # so that `close` returns only once it is delivered
                self._delivering.ticket = ticket
            deliver(result)

        def wake() -> None:
            try:
                if ticket.has_slot:
                    return threads.start(work, leave)
                failure = CANCELLED
            except RuntimeError as error:
                failure = no_thread(ticket.language, error).failure if ticket.end() else CANCELLED
            try:
                self._delivering.ticket = ticket
                deliver(self._result(admitted, Outcome(failure=failure), time.monotonic()))
            finally:
                leave()

        try:
            scheduler.enter(ticket, wake)
        except BaseException:  # Ctrl-C: the caller will have no way to cancel it, and it may have no thread
            scheduler.cancel(ticket)
            leave()
            raise
        return lambda: scheduler.cancel(ticket)

    def _admit(self, job: Job, toolbox: Toolbox | None) -> _Admitted:
        nested = NESTING.get() > 0
        if self._closed and not nested:
            raise invalid("the pool is closed")
        checked = request.check(job, self.allowance, toolbox)
        self.gate.knock(checked.engine.language)
        return _Admitted(job, checked, Ticket(checked.engine.language, urgent=nested), time.monotonic())

    def _execute(self, admitted: _Admitted) -> Result:
        began = time.monotonic()
        try:
            outcome = Outcome() if admitted.ticket.cancelled else self._outcome(admitted.request, admitted.ticket)
        except SandpoolError as error:
            outcome = Outcome(failure=error.failure)
        except Exception as error:
            outcome = Outcome(failure=internal_error(error))
        if not admitted.ticket.end():
            outcome = outcome._replace(value=None, value_omitted=None, failure=CANCELLED)
        result = self._result(admitted, outcome, began)
        if self.vault and admitted.job.persist and result.failure is None:
            try:
                return persistence.store(self.vault, admitted.request, result)
            except Exception as error:
                why = f"the output could not be stored ({type(error).__name__}: {error})"
                return dataclasses.replace(result, failure=Failure(STORAGE, "internal_error", why, retryable=True))
        return result

    def _outcome(self, checked: request.Request, ticket: Ticket) -> Outcome:
        if failure := self.gate.failure(ticket.language):
            raise UnavailableError(failure)
        crew, memory = self.crews[ticket.language], checked.bounds.max_memory_bytes
        if memory < crew.facts.least_memory:
            raise invalid(
                f"limits.maxMemoryBytes is {memory}, but {crew.language} needs {crew.facts.least_memory} to start"
            )
        parts = [checked.script, checked.context(), *self._sources.read_all(checked, lambda: ticket.cancelled)]
        return attempt.run(
            crew, self.scheduler, ticket, attempt.Task(parts, checked.flags, checked.bounds, checked.toolbox)
        )

    @staticmethod
    def _result(admitted: _Admitted, outcome: Outcome, began: float) -> Result:
        failure = outcome.failure
        return Result(
            id=admitted.job.id,
            language=admitted.ticket.language,
            status=failure.status if failure else "success",
            stdout_bytes=outcome.stdout,
            stderr_bytes=outcome.stderr,
            value_json=outcome.value,
            value_omitted=outcome.value_omitted,
            failure=failure,
            truncated=failure is not None and failure.reason == "output_limit",
            duration_ms=outcome.seconds * 1000,
            queue_ms=(began - admitted.arrived) * 1000,
            tool_calls=outcome.tool_calls,
            code_sha256="sha256_" + hashlib.sha256(admitted.request.script).hexdigest(),
        )

    def close(self, cancel: bool = False) -> None:
        """Finishes or cancels the jobs in flight, and leaves no process."""
        self._closed = True
        if own := getattr(self._delivering, "ticket", None):  # a result's callback must not wait for itself
            self.scheduler.leave(own)
        try:
            if not cancel:
                self.scheduler.wait_until_empty()
        finally:
            self.scheduler.cancel_all()
            for crew in self.crews.values():
                crew.close()
            self.gate.close()
            self.scheduler.wait_until_empty(_CLOSING_SECONDS)
            if self.vault:
                self.vault.close()


def _after_fork() -> None:
    for coordinator in list(_living):
        coordinator._start_afresh()


os.register_at_fork(after_in_child=_after_fork)
