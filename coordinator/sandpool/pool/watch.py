"""Looks at a running script from time to time: at its deadline, its CPU time and its new output."""

import time
from functools import partial

from sandpool.concurrency.tasks import MAX_INLINE_BYTES, Offload, Task
from sandpool.model.checked_job import CheckedJob
from sandpool.model.errors import ScriptError
from sandpool.model.failure import execution_failure
from sandpool.pool.budget import Budget
from sandpool.pool.meter import Meter
from sandpool.pool.processes.worker import Worker
from sandpool.pool.scheduler import Scheduler
from sandpool.pool.state import Ticket

# The CPU time of a worker that dies cannot be read afterwards, so this much of it at most goes uncounted.
_LOOK_SECONDS = 0.1
_OUTPUT_SECONDS = 0.02
_LEAST_SECONDS = 0.001
# While there is one more running job than there are slots, a job may have to share its processor with another.
_LOST_WHEN_CROWDED = 0.5


def timeout(job: CheckedJob) -> ScriptError:
    message = f"Script derive {job.language} timed out after {job.bounds.timeout_ms} ms (timeoutMs)."
    return ScriptError(execution_failure("timeout", message))


class Watch:
    """It is made once a script has begun, and has neither ended at once nor been killed.

    Its tasks raise EOFError if the job is cancelled.
    """

    __slots__ = ("_budget", "_due", "_given_back", "_job", "_meter", "_scheduler", "_ticket", "_worker")

    def __init__(
        self, job: CheckedJob, worker: Worker, scheduler: Scheduler, ticket: Ticket, budget: Budget, meter: Meter
    ) -> None:
        self._job, self._worker, self._scheduler, self._ticket = job, worker, scheduler, ticket
        self._budget, self._meter, self._due = budget, meter, self._next_look(budget.sent, job.bounds.max_cpu_ms / 1000)
        self._given_back = self._lost()
        self.let_go()

    @property
    def until(self) -> float:
        """When `look` is next due."""
        return min(self._due, self._budget.deadline)

    def look(self) -> Task[None]:
        """Raises ScriptError if the job has passed a limit."""
        job = self._job
        if (cpu_left := job.bounds.max_cpu_ms / 1000 - self._meter.read()) <= 0:
            message = f"the script used more than maxCpuMs ({job.bounds.max_cpu_ms} ms) of processor time"
            raise ScriptError(execution_failure("cpu_limit", message))
        if time.monotonic() >= self._budget.deadline:
            yield from self.hold_still()
            if time.monotonic() + _LEAST_SECONDS / 10 >= self._budget.deadline:
                raise timeout(job)
            self.let_go()
        yield from self.pass_on_output()
        self._due = self._next_look(time.monotonic(), cpu_left)

    def _next_look(self, now: float, cpu_left: float) -> float:
        seconds = _OUTPUT_SECONDS if self._ticket.live_output else _LOOK_SECONDS
        return now + max(_LEAST_SECONDS, min(seconds, cpu_left))

    def pass_on_output(self) -> Task[None]:
        if live := self._ticket.live_output:
            buffer = self._worker.buffer
            read = partial(buffer.printed, self._job.bounds.max_output_bytes, *live.bytes_given)
            is_much = buffer.printed_bytes() - sum(live.bytes_given) > MAX_INLINE_BYTES
            live.add(*((yield Offload(read)) if is_much else read()))

    def let_go(self) -> None:
        """The script is running, and the scheduler may preempt it."""
        self._scheduler.allow_preemption(self._ticket)

    def hold_still(self) -> Task[None]:
        """Makes sure that the job has its slot, and keeps it until `let_go`. Lost time is given back."""
        if self._ticket.is_preemptible and not (yield from self._scheduler.forbid_preemption(self._ticket)):
            raise EOFError
        if (lost := self._lost()) > self._given_back:
            self._budget.extend(lost - self._given_back)
            self._given_back = lost

    def _lost(self) -> float:
        return self._ticket.preempted_seconds + _LOST_WHEN_CROWDED * self._ticket.crowded_seconds
