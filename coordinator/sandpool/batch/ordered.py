"""Runs items concurrently and gives back their answers in order, holding only a bounded window of them."""

import itertools
import math
import queue
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from sandpool.batch.plan import Item
from sandpool.batch.tally import Verdict, verdict_of
from sandpool.model.limits import MIB
from sandpool.model.locks import new_reentrant_lock
from sandpool.service.coordinator import Coordinator
from sandpool.service.framer import Framer
from sandpool.service.responses import Response
from sandpool.wire.answers import as_line

_TURN_SECONDS = 0.1
_TURN_BYTES = 4 * MIB  # This much of new answers ends a turn early.
# Behind a slow job, answers wait their turn. Past either of these, no later job starts until it has ended.
_MAX_EARLY = 4096
_MAX_BYTES = 128 * MIB


class ResultLine(NamedTuple):
    line: bytes
    verdict: Verdict


class _Place:
    __slots__ = ("done", "number", "order")

    def __init__(self, number: int) -> None:
        self.number = number  # Its item's place in the batch, which is its order among the jobs that go in frames.
        self.order = -1  # Its ticket's order in the scheduler. A job that goes in a frame has no ticket.
        self.done: ResultLine | None = None


class OrderedRun:
    """Starts a batch's items as the pool has room, and collects their answers in the items' order.

    A job's response only fills in its place. The caller's thread is woken once for many of them, and does the rest.
    Jobs are cancelled only after the last turn, here or by closing the coordinator, so no such answer is given out.
    """

    def __init__(self, coordinator: Coordinator) -> None:
        self._framer, self._scheduler = Framer(coordinator), coordinator.scheduler
        # Jobs that wait for a frame are not in the pool's queue, so they get the same bound here.
        self._max_unanswered = coordinator.settings.max_queue + self._scheduler.slots
        self._numbers = itertools.count()
        self._places: deque[_Place] = deque()
        self._next: Item | None = None  # An item that has been read, but for which the pool had no room.
        self._lock = new_reentrant_lock()  # Letting jobs go may answer one at once, on the same thread.
        self._unanswered = self._answered = self._request_bytes = self._answer_bytes = self._new_bytes = 0
        self._wake_at: int | None = None  # While the caller waits: the number unanswered at which to wake it.
        self._woken: queue.SimpleQueue[None] = queue.SimpleQueue()

    def turns(self, items: Iterator[Item]) -> Generator[list[ResultLine], None, None]:
        """Gives the next answers in order, or none, several times a second, so the caller can always report or stop."""
        more = True
        try:
            while more or self._places:
                more = more and self._fill(items)
                self._wait()
                yield self._take()
        finally:
            self._framer.cancel()

    def _fill(self, items: Iterator[Item]) -> bool:
        """Starts items while the pool has room for them. Returns False once there are no more."""
        # The count is bounded, so that jobs which end as fast as they start cannot keep the turn from ending.
        for _ in range(self._max_unanswered - self._unanswered):
            if self._answered >= _MAX_EARLY or self._request_bytes + self._answer_bytes >= _MAX_BYTES:
                break
            if (item := self._next or next(items, None)) is None:
                return False
            if not self._scheduler.has_room(item.request.op):
                self._next = item
                break
            self._next = None
            self._places.append(place := _Place(next(self._numbers)))
            with self._lock:
                self._unanswered += 1
                self._request_bytes += item.size
            if ticket := self._framer.start(item.request, partial(self._respond, place, item), place.number, item.size):
                place.order = ticket.order
        return True

    def _respond(self, place: _Place, item: Item, response: Response) -> None:
        done = ResultLine(as_line(item.answer(response)), verdict_of(response))
        with self._lock:
            place.done = done
            self._unanswered -= 1
            self._answered += 1
            self._request_bytes -= item.size
            self._answer_bytes += len(done.line)
            self._new_bytes += len(done.line)
            if self._answer_bytes >= _MAX_BYTES:
                self._hold_back_jobs()
            if self._wake_at is not None and (self._unanswered <= self._wake_at or self._new_bytes >= _TURN_BYTES):
                self._wake_at = None
                self._woken.put(None)

    def _hold_back_jobs(self) -> None:
        """While the waiting answers fill their room, lets no job start but the first, which all the others wait for."""
        first = self._places[0] if self._answer_bytes >= _MAX_BYTES else None
        self._scheduler.start_no_jobs_after(first.order if first else math.inf)
        self._framer.start_none_after(first.number if first else math.inf)

    def _wait(self) -> None:
        with self._lock:
            if not self._unanswered or self._new_bytes >= _TURN_BYTES:
                return
            # It is time to refill when half of the queued jobs have begun, before any slot has gone idle.
            queued = self._unanswered - self._scheduler.slots
            self._wake_at = self._unanswered - max(1, (queued if queued > 0 else self._unanswered) // 2)
        with suppress(queue.Empty):
            self._woken.get(timeout=_TURN_SECONDS)

    def _take(self) -> list[ResultLine]:
        taken = []
        with self._lock:
            while self._places and (done := self._places[0].done):
                self._places.popleft()
                self._answer_bytes -= len(done.line)
                taken.append(done)
            self._answered -= len(taken)
            self._wake_at, self._new_bytes = None, 0
            self._hold_back_jobs()
        return taken
