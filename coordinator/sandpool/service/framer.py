"""Starts a door's stream of requests, and sends its small jobs to the workers many at a time. See pool/frame.py.

A frame is made only when a slot comes free, from whatever is waiting then. So a job never waits for others to join it,
and frames grow only while jobs come faster than they can be run one by one.
"""

import heapq
import itertools
import math
import time
from functools import partial
from typing import NamedTuple

from sandpool.concurrency.tasks import Task
from sandpool.model.checked_job import MAX_SMALL_BYTES, CheckedJob
from sandpool.model.errors import SandpoolError, failure_of
from sandpool.model.failure import CANCELLED, Failure
from sandpool.model.limits import OFF, Bounds
from sandpool.model.locks import new_lock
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


class _Line:
    """The waiting jobs of one kind."""

    def __init__(self) -> None:
        self.heap: list[_Waiting] = []
        self.tickets: set[Ticket] = set()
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

    def start(self, request: Request, respond: Respond, order: int, size: int = 0) -> Ticket | None:
        """As `Coordinator.start`, but it returns no ticket for a job that will go in a frame.

        Those with the lowest `order` go first. `respond` must be quick, and must not raise.
        """
        if not (isinstance(request, Derive | Call) and (small := self._if_small(request))):
            return self._coordinator.start(request, respond, size=size)
        job, inputs = small
        job_id, script = (request.id, request.script) if isinstance(request, Call) else (request.job.id, None)
        kind = _Kind(job.language, job.bounds, script, job.tenant)
        with self._lock:
            if (line := self._lines.get(kind)) is None:
                line = self._lines[kind] = _Line()
            heapq.heappush(
                line.heap, _Waiting(order, next(self._numbers), job, inputs, job_id, respond, time.monotonic())
            )
            if len(line.tickets) >= self._scheduler.slots:
                return None
        self._ask_for_slots(kind)
        return None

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
            tickets = [ticket for line in self._lines.values() for ticket in line.tickets]
            kinds = list(self._lines)
        for ticket in tickets:
            self._scheduler.cancel(ticket)
        for kind in kinds:
            self._fail_waiting(kind, CANCELLED)

    def _fail_waiting(self, kind: _Kind, failure: Failure) -> None:
        with self._lock:
            if (line := self._lines.get(kind)) is None:
                return
            failed, line.heap = line.heap, []
        self._answer(failed, [Outcome(failure=failure)] * len(failed), time.monotonic())

    def _answer(self, jobs: list[_Waiting], outcomes: list[Outcome], began: float) -> None:
        if jobs:
            self._coordinator.answer(
                [
                    (result_of(each.id, each.job, outcome, began - each.arrived), each.respond)
                    for each, outcome in zip(jobs, outcomes, strict=True)
                ]
            )

    def _ask_for_slots(self, kind: _Kind) -> None:
        while ticket := self._next_ticket(kind):
            try:
                self._coordinator.start_task(ticket, self._run_frame(ticket, kind), bool, None)
            except Exception as error:  # There is no thread or descriptor for the event loop.
                with self._lock:
                    self._lines[kind].tickets.discard(ticket)
                    self._lines[kind].empty_handed -= 1
                self._fail_waiting(kind, failure_of(error))

    def _next_ticket(self, kind: _Kind) -> Ticket | None:
        with self._lock:
            if (line := self._lines.get(kind)) is None:
                return None
            if not (line.heap or line.tickets) and len(self._lines) > 1:  # The only line keeps its size of frame.
                del self._lines[kind]
            is_wanted = len(line.heap) > line.empty_handed and line.heap[0].order <= self._last_to_start
            if not is_wanted or len(line.tickets) >= self._scheduler.slots:
                return None
            lane = Lane(Derive.op, kind.language, is_frame=True)
            line.tickets.add(ticket := Ticket(lane, resident=kind.script, tenant=kind.tenant))
            line.empty_handed += 1
            return ticket

    def _take(self, line: _Line) -> list[_Waiting]:
        """Takes the jobs of a frame, and leaves a share for each other ticket that is about to."""
        with self._lock:
            count = min(line.frame_size, -(-len(line.heap) // line.empty_handed))
            line.empty_handed -= 1
            taken: list[_Waiting] = []
            size = 0
            while len(taken) < count and line.heap[0].order <= self._last_to_start:
                if (size := size + line.heap[0].job.size) > MAX_SMALL_BYTES and taken:
                    break
                taken.append(heapq.heappop(line.heap))
            return taken

    def _narrow(self, kind: _Kind, taken: list[_Waiting], began: float, done: list[Outcome]) -> None:
        """Answers the jobs that are done, gives back those after the next, and leaves only that one in `taken`."""
        answered, given_back = taken[: len(done)], taken[len(done) + 1 :]
        taken[:] = taken[len(done) : len(done) + 1]
        with self._lock:
            line = self._lines[kind]
            for waiting in given_back:
                heapq.heappush(line.heap, waiting)
            line.frame_size = len(done) + 1 if given_back else line.frame_size
        self._answer(answered, done, began)
        if given_back:
            self._ask_for_slots(kind)

    def _run_frame(self, ticket: Ticket, kind: _Kind) -> Task[Response]:
        assert self._runner is not None
        yield from self._scheduler.turn(ticket)
        line, began = self._lines[kind], time.monotonic()
        taken = self._take(line)
        try:
            if taken:
                yield from self._see_through(ticket, kind, taken, began)
            else:
                self._runner.give_back(ticket)
        finally:
            with self._lock:
                line.tickets.discard(ticket)
            if ticket.cancelled or self._is_cancelled:  # Closing the pool cancels a ticket, and so all behind it.
                self._fail_waiting(kind, CANCELLED)
            self._ask_for_slots(kind)  # This comes before the ticket leaves, so a pool that is closing waits for all.
        return True

    def _see_through(self, ticket: Ticket, kind: _Kind, taken: list[_Waiting], began: float) -> Task[None]:
        assert self._runner is not None
        line, narrow = self._lines[kind], partial(self._narrow, kind, taken, began)
        frame, size = JobFrame([(waiting.job, waiting.inputs) for waiting in taken], narrow), len(taken)
        try:
            outcome = Outcome() if ticket.cancelled else (yield from self._runner.execute_frame(ticket, frame))
        except Exception as error:
            outcome = Outcome(failure=failure_of(error))
        if not ticket.end():
            outcome.fail(CANCELLED)
        if len(taken) > 1:
            narrow([])
        if size >= line.frame_size and time.monotonic() - began < FRAME_SECONDS / 2:
            line.frame_size = min(MAX_FRAME_JOBS, 2 * size)
        self._answer(taken, [outcome], began + ticket.preempted_seconds)
