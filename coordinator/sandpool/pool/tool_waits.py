"""What happens while a script waits: its time goes on another account, and its slot may go to another job."""

import math
import time
from functools import partial

import msgspec

from sandpool.concurrency.tasks import Offload, Task
from sandpool.model.checked_job import CheckedJob
from sandpool.model.errors import ScriptError
from sandpool.model.failure import SUSPENDED, execution_failure
from sandpool.pool import sleeping
from sandpool.pool.budget import Account, Budget
from sandpool.pool.processes.worker import Worker
from sandpool.pool.recorder import Recorder
from sandpool.pool.scheduler import Scheduler
from sandpool.pool.state import Ticket
from sandpool.pool.watch import timeout
from sandpool.tools.calls import Calls
from sandpool_workers.wire import messages
from sandpool_workers.wire.frames import FrameError

_read_wait = msgspec.json.Decoder(messages.Wait).decode


class ToolWaits:
    """Answers the waits of one attempt. EOFError means that the worker is dead or was interrupted."""

    def __init__(
        self, job: CheckedJob, worker: Worker, scheduler: Scheduler, ticket: Ticket, recorder: Recorder
    ) -> None:
        self._job, self._worker, self._scheduler, self._ticket, self._recorder = (
            job,
            worker,
            scheduler,
            ticket,
            recorder,
        )
        self.calls = Calls(job, recorder.tape, ticket.wake)

    def serve(self, payload: bytes, budget: Budget) -> Task[None]:
        """Sends the worker its replies, or the news that its timer is due. Raises ScriptError if the job must end."""
        try:
            milliseconds = _read_wait(payload).milliseconds
        except (ValueError, RecursionError):
            raise FrameError("a wait that cannot be read") from None
        calls = self.calls
        if not (calls.is_live or calls.replay_wait()):
            yield Offload(self._go_live)
        if calls.is_live:
            yield from self._wait(budget, math.inf if milliseconds is None else time.monotonic() + milliseconds / 1000)
        if unsent := self._worker.send(messages.REPLIES, calls.take_replies()):
            yield Offload(partial(self._worker.send_rest, unsent, budget.deadline))

    def _go_live(self) -> None:
        """The job is back where it was suspended. No tool is called unless it has come there by the same way."""
        self._recorder.check_output_so_far(*self._worker.buffer.printed(self._job.bounds.max_output_bytes))
        self.calls.go_live()

    def _wait(self, budget: Budget, timer: float) -> Task[None]:
        calls = self.calls
        if not calls.outstanding:
            if not (yield from sleeping.sleep(self._worker, self._scheduler, self._ticket, budget, timer)):
                raise timeout(self._job)
        elif not calls.has_news():
            yield from self._wait_for_tools(budget, timer)
        if calls.is_suspending:
            if not calls.has_news():  # The other calls in flight are waited for, so that none is made again later.
                yield from self._wait_for_tools(budget, math.inf)
            raise ScriptError(SUSPENDED)

    def _wait_for_news(self, until: float) -> Task[bool]:
        """Gives whether there was any in time."""
        while not self.calls.has_news():
            if time.monotonic() >= until:
                return False
            yield from sleeping.watch_until(self._worker, self._ticket, until)
        return True

    def _wait_for_tools(self, budget: Budget, timer: float) -> Task[None]:
        """The script's clock stops until it runs again, and unless the wait is short, its slot goes to another job."""
        scheduler, ticket = self._scheduler, self._ticket
        budget.switch(Account.TOOLS, time.monotonic())
        until = min(timer, budget.deadline)
        scheduler.hold(ticket)
        replied = yield from self._wait_for_news(min(until, budget.hold_until))
        if not replied and time.monotonic() < until:
            scheduler.pause(ticket)
            replied = yield from self._wait_for_news(until)
        if not replied and budget.deadline <= timer:
            limit = self._job.bounds.tool_timeout_ms
            message = f"the script waited for tools for longer than toolTimeoutMs ({limit})"
            raise ScriptError(execution_failure("tool_limit", message))
        yield from sleeping.resume(scheduler, ticket, budget)
