"""Starts a door's stream of requests, and sends its small jobs to the workers many at a time. See pool/frame.py.

A frame is made only when a slot comes free, from whatever is waiting then. So a job never waits for others to join it,
and frames grow only while jobs come faster than they can be run one by one.
"""

import bisect
import itertools
import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from sandpool.concurrency.tasks import MAX_INLINE_BYTES, Offload, Task
from sandpool.concurrency.threads import NoThreadError
from sandpool.model.checked_job import MAX_SMALL_BYTES, CheckedJob
from sandpool.model.errors import SandpoolError, failure_of
from sandpool.model.failure import CANCELLED, Failure
from sandpool.model.limits import OFF, Bounds
from sandpool.model.locks import new_lock
from sandpool.pool.admission import Backlog
from sandpool.pool.frame import FRAME_SECONDS, MAX_FRAME_JOBS, JobFrame
from sandpool.pool.outcome import Outcome
from sandpool.pool.state import Lane, Ticket
from sandpool.runners.local import LocalRunner
from sandpool.service.coordinator import Coordinator, Respond
from sandpool.service.requests import Call, Derive, Request
from sandpool.service.responses import Response
from sandpool.service.results import result_of
from sandpool.sessions.prepared import Prepared
from sandpool.sources.reader import Inputs
from sandpool.tools.functions import NESTING


class _Waiting(NamedTuple):
    order: int
    number: int  # No two have the same, so nothing after this is ever compared.
    job: CheckedJob
    inputs: Inputs
    id: str | int | None
    respond: Respond
    arrived: float


class _Kind(NamedTuple):
    """What the jobs of one frame have in common."""

    language: str
    bounds: Bounds
    script: Prepared | None
    tenant: str | None
    place: int | None  # The order of their tickets, if they keep one place in the queue. See `streaks.py`.


class _Line:
    """The waiting jobs of one kind."""

    def __init__(self) -> None:
        self.waiting: list[_Waiting] = []  # These are sorted.
        self.frames: dict[Ticket, list[_Waiting]] = {}  # Each ticket's jobs, which are none until its turn comes.
        self.empty_handed = 0  # How many of the tickets have yet to take their frames.
        self.frame_size = 1  # It doubles after a quick frame, and falls to what was done of one that was cut.


class Framer:
    """Thread-safe. Its door bounds how many requests it has at once, since they wait here and not in the queue."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator, self._scheduler = coordinator, coordinator.scheduler
        # A job that a tool starts must be able to pass the queue, and a cluster makes its own frames.
        runner = coordinator.runner
        self._runner = runner if isinstance(runner, LocalRunner) and not NESTING.get() else None
        self._lock = new_lock()
        self._lines: dict[_Kind, _Line] = {}
        self._numbers = itertools.count()
        self._last_to_start = math.inf
        self._is_cancelled = False
        self._cancelled: set[int] = set()  # The numbers of the jobs that were cancelled while in a frame.
        self._unanswered = self._unanswered_bytes = self._tickets = 0

    def backlog(self) -> Backlog:
        """The unanswered jobs that the scheduler cannot count, since each ticket stands for only one of them."""
        return Backlog(self._unanswered - self._tickets, self._unanswered_bytes)

    def start(self, request: Request, respond: Respond, order: int, size: int = 0) -> Ticket | None:
        """As `Coordinator.start`, but it returns no ticket for a job that will go in a frame.

        Those with the lowest `order` go first. `respond` must be quick, and must not raise.
        """
        if isinstance(request, Derive | Call) and self.add(request, respond, order):
            return None
        return self._coordinator.start(request, respond, size=size)

    def add(
        self, request: Derive | Call, respond: Respond, order: int, place: int | None = None
    ) -> Callable[[], bool] | None:
        """Takes a job that can go in a frame, and returns a function that cancels it. It does nothing with any other.

        Args:
            place: Its frames wait at this place in the scheduler's order, and not at the back of the queue.
        """
        if not (small := self._if_small(request)):
            return None
        job, inputs = small
        job_id, script = (request.id, request.script) if isinstance(request, Call) else (request.job.id, None)
        kind = _Kind(job.language, job.bounds, script, job.tenant, place)
        waiting = _Waiting(order, next(self._numbers), job, inputs, job_id, respond, time.monotonic())
        with self._lock:
            if (line := self._lines.get(kind)) is None:
                line = self._lines[kind] = _Line()
            bisect.insort(line.waiting, waiting)
            self._unanswered += 1
            self._unanswered_bytes += job.size
            wants_slot = len(line.frames) < self._scheduler.slots
        if wants_slot:
            self._ask_for_slots(kind)
        return partial(self._cancel_one, kind, waiting)

    def _if_small(self, request: Derive | Call) -> tuple[CheckedJob, Inputs] | None:
        """Anything else, even a job that is to be refused, goes the usual way."""
        coordinator = self._coordinator
        if isinstance(request, Call):
            persist, is_plain = request.script.persist, not request.has_records
        else:
            persist, is_plain = request.job.persist, request.session is None and not request.job.files
        if not (self._runner and is_plain) or (persist and coordinator.vault) or coordinator.is_closed:
            return None
        try:
            job = coordinator.jobs.checked(request)
            if job.is_recorded or job.is_slow_to_send or job.on_output or job.bounds.max_queue_ms != OFF:
                return None
            coordinator.prepare(job.language)
            return job, self._runner.inputs(job)
        except SandpoolError:
            return None

    def start_none_after(self, order: float) -> None:
        """Keeps later jobs waiting, for a door that holds too many answers. Infinity lets them go again."""
        with self._lock:
            before, self._last_to_start = self._last_to_start, order
            kinds = list(self._lines) if order > before else []
        for kind in kinds:
            self._ask_for_slots(kind)

    def cancel(self) -> None:
        """Cancels every job that is to go in a frame. Each is still answered."""
        with self._lock:
            self._is_cancelled = True
            tickets = [ticket for line in self._lines.values() for ticket in line.frames]
            kinds = list(self._lines)
        for ticket in tickets:
            self._scheduler.cancel(ticket)
        for kind in kinds:
            self._fail_waiting(kind, CANCELLED)

    def _cancel_one(self, kind: _Kind, job: _Waiting) -> bool:
        """Returns True if the job will now be answered as cancelled.

        One that shares a frame is only marked, since a kill would cost the others their work. `_narrow` sees to it.
        """
        with self._lock:
            if (line := self._lines.get(kind)) is None or job.number in self._cancelled:
                return False
            ticket = next((ticket for ticket, jobs in line.frames.items() if job in jobs), None)
            if ticket:
                self._cancelled.add(job.number)
                if len(line.frames[ticket]) > 1:
                    return True
            elif line.waiting[(at := bisect.bisect_left(line.waiting, job)) : at + 1] == [job]:
                del line.waiting[at]
            else:
                return False
        if ticket:
            self._scheduler.cancel(ticket)
        else:
            self._answer([job], [Outcome(failure=CANCELLED)], time.monotonic())
        return True

    def _fail_waiting(self, kind: _Kind, failure: Failure) -> None:
        with self._lock:
            if (line := self._lines.get(kind)) is None:
                return
            failed, line.waiting = line.waiting, []
        self._answer(failed, [Outcome(failure=failure)] * len(failed), time.monotonic())

    def _answer(self, jobs: list[_Waiting], outcomes: list[Outcome], began: float) -> None:
        """The jobs must have left their line and their frame, so that it is too late to cancel them."""
        if not jobs:
            return
        results = []
        for each, outcome in zip(jobs, outcomes, strict=True):
            if each.number in self._cancelled:
                outcome.fail(CANCELLED)
            results.append((result_of(each.id, each.job, outcome, began - each.arrived), each.respond))
        with self._lock:
            self._cancelled.difference_update(each.number for each in jobs if self._cancelled)
            self._unanswered -= len(jobs)
            self._unanswered_bytes -= sum(each.job.size for each in jobs)
        self._coordinator.answer(results)

    def _ask_for_slots(self, kind: _Kind) -> None:
        while ticket := self._next_ticket(kind):
            try:
                self._coordinator.start_task(ticket, self._run_frame(ticket, kind), bool, None)
            except Exception as error:  # There is no thread or descriptor for the event loop.
                with self._lock:
                    del self._lines[kind].frames[ticket]
                    self._lines[kind].empty_handed -= 1
                    self._tickets -= 1
                self._fail_waiting(kind, failure_of(error))

    def _next_ticket(self, kind: _Kind) -> Ticket | None:
        with self._lock:
            if (line := self._lines.get(kind)) is None:
                return None
            # A line that has run out is dropped. But the only line of a stream is kept, for its size of frame.
            if not (line.waiting or line.frames) and (len(self._lines) > 1 or kind.place is not None):
                del self._lines[kind]
            is_wanted = len(line.waiting) > line.empty_handed and line.waiting[0].order <= self._last_to_start
            if not is_wanted or len(line.frames) >= self._scheduler.slots:
                return None
            if kind.place is None:
                lane = Lane(Derive.op, kind.language, is_frame=True)
            else:  # As with the steps of a batch, its jobs were admitted already, and it has an earlier place.
                lane = Lane(Derive.op, kind.language, part_of_batch=True)
            ticket = Ticket(lane, resident=kind.script, tenant=kind.tenant)
            if kind.place is not None:
                ticket.order = kind.place
            line.frames[ticket] = []
            line.empty_handed += 1
            self._tickets += 1
            return ticket

    def _take(self, line: _Line, ticket: Ticket) -> list[_Waiting]:
        """Takes the jobs of a frame, and leaves a share for each other ticket that is about to."""
        with self._lock:
            count = min(line.frame_size, -(-len(line.waiting) // line.empty_handed))
            line.empty_handed -= 1
            taken, size = line.frames[ticket], 0
            for waiting in line.waiting[:count]:
                size += waiting.job.size
                if waiting.order > self._last_to_start or (size > MAX_SMALL_BYTES and taken):
                    break
                taken.append(waiting)
            del line.waiting[: len(taken)]
            return taken.copy()

    def _narrow(self, ticket: Ticket, kind: _Kind, began: float, done: list[Outcome]) -> None:
        """Answers the jobs that are done, gives back those after the next, and leaves only that one in the frame."""
        with self._lock:
            line = self._lines[kind]
            taken = line.frames[ticket]
            answered, staying, later = taken[: len(done)], taken[len(done)], taken[len(done) + 1 :]
            line.frames[ticket] = [staying]
            dropped = []
            for waiting in reversed(later):
                if waiting.number in self._cancelled:
                    dropped.append(waiting)
                else:
                    bisect.insort(line.waiting, waiting)
            line.frame_size = len(done) + 1 if later else line.frame_size
            must_stop = staying.number in self._cancelled
        self._answer(answered + dropped, done + [Outcome() for _ in dropped], began)
        if must_stop:
            self._scheduler.cancel(ticket)
        if later:
            self._ask_for_slots(kind)

    def _run_frame(self, ticket: Ticket, kind: _Kind) -> Task[Response]:
        assert self._runner is not None
        yield from self._scheduler.turn(ticket)
        line, began, was_job_cancelled = self._lines[kind], time.monotonic(), False
        try:
            if taken := self._take(line, ticket):
                was_job_cancelled = yield from self._see_through(ticket, kind, taken, began)
            else:
                self._runner.give_back(ticket)
        finally:
            with self._lock:
                del line.frames[ticket]
                self._tickets -= 1
            # Closing the pool cancels a ticket, and so all the jobs behind it.
            if (ticket.cancelled and not was_job_cancelled) or self._is_cancelled:
                self._fail_waiting(kind, CANCELLED)
            self._ask_for_slots(kind)  # This comes before the ticket leaves, so a pool that is closing waits for all.
        return True

    def _see_through(self, ticket: Ticket, kind: _Kind, taken: list[_Waiting], began: float) -> Task[bool]:
        """Gives whether the job that the frame ended with was cancelled on its own."""
        assert self._runner is not None
        line, narrow = self._lines[kind], partial(self._narrow, ticket, kind, began)
        frame = JobFrame([(waiting.job, waiting.inputs) for waiting in taken], narrow)
        try:
            outcome = Outcome() if ticket.cancelled else (yield from self._runner.execute_frame(ticket, frame))
        except Exception as error:
            outcome = Outcome(failure=failure_of(error))
        if not ticket.end():
            outcome.fail(CANCELLED)
        if len(line.frames[ticket]) > 1:
            narrow([])
        if len(taken) >= line.frame_size and time.monotonic() - began < FRAME_SECONDS / 2:
            line.frame_size = min(MAX_FRAME_JOBS, 2 * len(taken))
        with self._lock:
            (last,), line.frames[ticket] = line.frames[ticket], []
            was_cancelled = last.number in self._cancelled
        answer = partial(self._answer, [last], [outcome], began + ticket.preempted_seconds)
        if outcome.size > MAX_INLINE_BYTES:  # Making a large answer would hold up other jobs' deadlines.
            with suppress(NoThreadError):
                yield Offload(answer)
                return was_cancelled
        answer()
        return was_cancelled
