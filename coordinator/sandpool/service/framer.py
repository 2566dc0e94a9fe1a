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
    """A job that is to run in a frame. These sort by the door's `order`, and then by when they were added."""

    order: int
    serial: int  # No two have the same, so nothing after this is ever compared.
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
    place: int | None  # The place in the queue that all of their frames wait at, if they are a streak.


class _Frame:
    """What one ticket is for."""

    __slots__ = ("is_cancelled_alone", "is_withdrawn", "jobs", "may_take_jobs")

    def __init__(self) -> None:
        self.jobs: list[_Waiting] = []  # It has none until its turn comes, and none once the last is being answered.
        self.may_take_jobs = True  # It may until its turn has come, or its ticket is withdrawn.
        self.is_withdrawn = False  # No job was left for it, so it has left the queue and is no longer counted.
        # The ticket was cancelled because one job was, and not because the pool is closing. The other jobs then go on.
        self.is_cancelled_alone = False


class _Line:
    """The waiting jobs of one kind."""

    def __init__(self) -> None:
        self.waiting: list[_Waiting] = []  # These are sorted.
        self.frames: dict[Ticket, _Frame] = {}
        self.frame_size = 1  # It doubles after a quick frame, and falls to what was done of one that was cut.

    @property
    def empty_handed(self) -> int:
        """How many of the tickets have yet to take their jobs."""
        return sum(frame.may_take_jobs for frame in self.frames.values())


class Framer:
    """Thread-safe. Its door bounds how many requests it has at once, since they wait here and not in the queue."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator, self._scheduler = coordinator, coordinator.scheduler
        # A job that a tool starts must be able to pass the queue, and a cluster makes its own frames.
        runner = coordinator.runner
        self._runner = runner if isinstance(runner, LocalRunner) and not NESTING.get() else None
        self._lock = new_lock()
        self._lines: dict[_Kind, _Line] = {}
        self._serials = itertools.count()
        self._last_to_start = math.inf
        self._is_all_cancelled = False
        self._cancelled_jobs: set[int] = set()  # The serials of the jobs that were cancelled while in a frame.
        self._unanswered = self._unanswered_bytes = self._tickets = 0

    def backlog(self) -> Backlog:
        """The unanswered jobs that the scheduler cannot count, since each ticket stands for only one of them."""
        # A ticket outlasts its last job for a moment, and that must not look like room in the queue.
        return Backlog(max(0, self._unanswered - self._tickets), self._unanswered_bytes)

    def start(self, request: Request, respond: Respond, order: int, size: int = 0) -> Ticket | None:
        """As `Coordinator.start`, but it returns no ticket for a job that will go in a frame.

        Those with the lowest `order` go first. `respond` must be quick, and must not raise.
        """
        if isinstance(request, Derive | Call) and self.add(request, respond, order):
            return None
        return self._coordinator.start(request, respond, size=size)

    def add(
        self, request: Derive | Call, respond: Respond, order: int = 0, place: int | None = None
    ) -> Callable[[], bool] | None:
        """Takes a job that can go in a frame, and returns a function that cancels it. It does nothing with any other.

        Args:
            order: As for `start`. Jobs with the same one go in the order that they were added.
            place: Its frames wait at this place in the scheduler's order, and not at the back of the queue.
        """
        if not (small := self._if_small(request)):
            return None
        job, inputs = small
        job_id, script = (request.id, request.script) if isinstance(request, Call) else (request.job.id, None)
        kind = _Kind(job.language, job.bounds, script, job.tenant, place)
        waiting = _Waiting(order, next(self._serials), job, inputs, job_id, respond, time.monotonic())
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
            self._is_all_cancelled = True
            tickets = [ticket for line in self._lines.values() for ticket in line.frames]
            kinds = list(self._lines)
        for ticket in tickets:
            self._scheduler.cancel(ticket)
        for kind in kinds:
            self._fail_waiting(kind, CANCELLED)

    def _cancel_one(self, kind: _Kind, job: _Waiting) -> bool:
        """Returns True if the job will now be answered as cancelled.

        One that shares a frame is only marked, since a kill would cost the others their work. It is dropped or killed
        when the frame is narrowed.
        """
        with self._lock:
            if (line := self._lines.get(kind)) is None or job.serial in self._cancelled_jobs:
                return False
            at = bisect.bisect_left(line.waiting, job)
            if was_waiting := at < len(line.waiting) and line.waiting[at] is job:
                del line.waiting[at]
                ticket = self._withdraw_spare_ticket(line)
            elif ticket := next((ticket for ticket, frame in line.frames.items() if job in frame.jobs), None):
                self._cancelled_jobs.add(job.serial)
                if len(line.frames[ticket].jobs) > 1:
                    return True
            else:
                return False
            if ticket:
                line.frames[ticket].is_cancelled_alone = True
        if ticket:
            self._scheduler.cancel(ticket)
        if was_waiting:
            self._answer([job], [Outcome(failure=CANCELLED)], time.monotonic())
        return True

    def _withdraw_spare_ticket(self, line: _Line) -> Ticket | None:
        """Returns a ticket that no job is left for, if there is one, since it would fill a place in the queue."""
        if line.empty_handed <= len(line.waiting):
            return None
        ticket, frame = next(each for each in reversed(line.frames.items()) if each[1].may_take_jobs)
        frame.may_take_jobs, frame.is_withdrawn = False, True
        self._tickets -= 1
        return ticket

    def _forget(self, kind: _Kind, ticket: Ticket) -> None:
        with self._lock:
            if not self._lines[kind].frames.pop(ticket).is_withdrawn:
                self._tickets -= 1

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
            if each.serial in self._cancelled_jobs:
                outcome.fail(CANCELLED)
            results.append((result_of(each.id, each.job, outcome, began - each.arrived), each.respond))
        with self._lock:
            if self._cancelled_jobs:
                self._cancelled_jobs.difference_update(each.serial for each in jobs)
            self._unanswered -= len(jobs)
            self._unanswered_bytes -= sum(each.job.size for each in jobs)
        self._coordinator.answer(results)

    def _ask_for_slots(self, kind: _Kind) -> None:
        while ticket := self._next_ticket(kind):
            try:
                self._coordinator.start_task(ticket, self._run_frame(ticket, kind), bool, None)
            except Exception as error:  # There is no thread or descriptor for the event loop.
                self._forget(kind, ticket)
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
                lane = Lane(Derive.op, kind.language, is_never_held_back=True)
            else:
                lane = Lane(Derive.op, kind.language, is_preadmitted=True)
            ticket = Ticket(lane, resident=kind.script, tenant=kind.tenant)
            if kind.place is not None:
                ticket.order = kind.place
            line.frames[ticket] = _Frame()
            self._tickets += 1
            return ticket

    def _take(self, line: _Line, frame: _Frame) -> list[_Waiting]:
        """Takes the jobs of a frame, and leaves a share for each other ticket that is about to."""
        with self._lock:
            if not frame.may_take_jobs:
                return []
            count = min(line.frame_size, -(-len(line.waiting) // line.empty_handed))
            frame.may_take_jobs = False
            taken, size = frame.jobs, 0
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
            frame = line.frames[ticket]
            taken = frame.jobs
            answered, staying, later = taken[: len(done)], taken[len(done)], taken[len(done) + 1 :]
            frame.jobs = [staying]
            dropped = []
            for waiting in reversed(later):
                if waiting.serial in self._cancelled_jobs:
                    dropped.append(waiting)
                else:
                    bisect.insort(line.waiting, waiting)
            line.frame_size = len(done) + 1 if later else line.frame_size
            must_stop = frame.is_cancelled_alone = staying.serial in self._cancelled_jobs
        self._answer(answered + dropped, done + [Outcome() for _ in dropped], began)
        if must_stop:
            self._scheduler.cancel(ticket)
        if later:
            self._ask_for_slots(kind)

    def _run_frame(self, ticket: Ticket, kind: _Kind) -> Task[Response]:
        assert self._runner is not None
        yield from self._scheduler.turn(ticket)
        line, began = self._lines[kind], time.monotonic()
        frame = line.frames[ticket]
        try:
            if taken := self._take(line, frame):
                yield from self._see_through(ticket, kind, taken, began)
            else:
                self._runner.give_back(ticket)
        finally:
            self._forget(kind, ticket)
            # Closing the pool cancels a ticket, and so all the jobs behind it.
            if (ticket.cancelled and not frame.is_cancelled_alone) or self._is_all_cancelled:
                self._fail_waiting(kind, CANCELLED)
            self._ask_for_slots(kind)  # This comes before the ticket leaves, so a pool that is closing waits for all.
        return True

    def _see_through(self, ticket: Ticket, kind: _Kind, taken: list[_Waiting], began: float) -> Task[None]:
        """Runs a frame, and answers the job that it ends with. The others are answered or given back by `_narrow`."""
        assert self._runner is not None
        line, narrow = self._lines[kind], partial(self._narrow, ticket, kind, began)
        frame, to_send = line.frames[ticket], JobFrame([(waiting.job, waiting.inputs) for waiting in taken], narrow)
        try:
            outcome = Outcome() if ticket.cancelled else (yield from self._runner.execute_frame(ticket, to_send))
        except Exception as error:
            outcome = Outcome(failure=failure_of(error))
        if not ticket.end():
            outcome.fail(CANCELLED)
        if len(frame.jobs) > 1:
            narrow([])
        if len(taken) >= line.frame_size and time.monotonic() - began < FRAME_SECONDS / 2:
            line.frame_size = min(MAX_FRAME_JOBS, 2 * len(taken))
        with self._lock:
            (last,), frame.jobs = frame.jobs, []
        answer = partial(self._answer, [last], [outcome], began + ticket.preempted_seconds)
        if outcome.size > MAX_INLINE_BYTES:  # Making a large answer would hold up other jobs' deadlines.
            with suppress(NoThreadError):
                yield Offload(answer)
                return
        answer()
