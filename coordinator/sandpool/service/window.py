"""Runs a stream of jobs a bounded way ahead of whoever takes their results."""

import itertools
import math
import queue
from collections import deque
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar, cast

from sandpool.model.limits import MIB
from sandpool.model.locks import new_reentrant_lock
from sandpool.pool.frame import MAX_FRAME_JOBS
from sandpool.pool.state import Ticket
from sandpool.result import Result
from sandpool.service.coordinator import Coordinator
from sandpool.service.framer import Framer
from sandpool.service.requests import JobRequest
from sandpool.service.responses import Response
from sandpool.service.results import output_size

T = TypeVar("T")

_MAX_UNTAKEN_BYTES = 16 * MIB  # Past this, only the job whose result is next may start.
_MAX_FRAMED_JOBS, _ROOM_FOR_EACH_RESULT = 2048, 0.25


class _Place(Generic[T]):
    __slots__ = ("order", "result", "size", "tag", "ticket")

    def __init__(self, tag: T, order: int) -> None:
        self.tag, self.order, self.size = tag, order, 0
        self.result: Result | None = None
        self.ticket: Ticket | None = None


class Window(Generic[T]):
    """One thread uses it, but for `wake`. Each job has a tag, which comes back with its result.

    It begins with room for a few jobs. That grows as results are taken, for small jobs only, to keep frames full.
    """

    def __init__(self, coordinator: Coordinator, ordered: bool = True) -> None:
        self._scheduler, self._framer, self._ordered = coordinator.scheduler, Framer(coordinator), ordered
        self._answer = coordinator.answer
        self._few = max(16, 4 * self._scheduler.slots)
        self._room: float = self._few
        self._most_room = max(self._few, min(_MAX_FRAMED_JOBS, 2 * MAX_FRAME_JOBS * self._scheduler.slots))
        self._places: deque[_Place[T]] = deque()  # In order of results; so, if not `ordered`, only those that have one.
        self._unframed: dict[_Place[T], None] = {}
        self._count = 0
        self._orders = itertools.count()
        self._order_taken = -1
        self._counting = new_reentrant_lock()  # Letting jobs go may answer one at once, on the same thread.
        self._bytes_given = self._bytes_taken = 0
        self._is_waiting = self._is_holding_back = False
        self._wake_ups: queue.SimpleQueue[None] = queue.SimpleQueue()

    def __len__(self) -> int:
        return self._count

    @property
    def is_full(self) -> bool:
        return self._count >= self._room or len(self._unframed) >= self._few or self._is_holding_back

    def add(self, request: JobRequest | Result, tag: T) -> None:
        """Starts a job. A result may stand in for one that could not be made."""
        place = _Place(tag, next(self._orders))
        if self._ordered:
            self._places.append(place)
        self._start(request, place)

    def add_next(self, requests: list[tuple[JobRequest | Result, T]]) -> None:
        """As `add`, but these take the place of the job whose result was taken last, ahead of all the others."""
        places = [_Place(tag, self._order_taken) for _, tag in requests]
        self._places.extendleft(reversed(places))
        for (request, _), place in zip(requests, places, strict=True):
            self._start(request, place)

    def _start(self, request: JobRequest | Result, place: _Place[T]) -> None:
        self._count += 1
        if isinstance(request, Result):
            self._answer([(request, partial(self._respond, place))])
        elif ticket := self._framer.start(request, partial(self._respond, place), place.order):
            place.ticket, self._unframed[place] = ticket, None

    def _respond(self, place: _Place[T], response: Response) -> None:
        result = cast(Result, response)
        if size := output_size(result):
            with self._counting:
                self._bytes_given += size
            place.size = size
        place.result = result
        if not self._ordered:
            self._places.append(place)
        if self._bytes_given - self._bytes_taken > _MAX_UNTAKEN_BYTES:
            self._hold_back()
        if self._is_waiting and self.has_result:
            self.wake()

    def _hold_back(self) -> None:
        with self._counting:
            self._is_holding_back = self._bytes_given - self._bytes_taken > _MAX_UNTAKEN_BYTES
            self._framer.start_none_after(self._first_order() if self._is_holding_back else math.inf)

    def _first_order(self) -> int:
        try:
            return self._places[0].order if self._ordered else -1
        except IndexError:  # The last result is being taken.
            return -1

    @property
    def has_result(self) -> bool:
        """Whether the next result is there."""
        try:
            return self._places[0].result is not None
        except IndexError:
            return False

    def wake(self) -> None:
        """Ends the current or the next `wait`. Any thread may call this."""
        self._is_waiting = False
        self._wake_ups.put(None)

    def wait(self, seconds: float | None = None) -> None:
        """Blocks until `has_result`, a `wake` or the end of this time. It may also return sooner."""
        self._is_waiting = True
        if not self.has_result:
            with suppress(queue.Empty):
                self._wake_ups.get(timeout=seconds)
        self._is_waiting = False

    def take(self) -> tuple[Result, T]:
        """Waits for the next result. There must be a job whose result has not been taken."""
        while not self.has_result:
            self.wait()
        place = self._places.popleft()
        self._count, self._order_taken = self._count - 1, place.order
        self._bytes_taken += place.size
        if place.ticket:
            del self._unframed[place]
        elif self._room < self._most_room:
            self._room += _ROOM_FOR_EACH_RESULT
        if self._is_holding_back:
            self._hold_back()
        return cast(Result, place.result), place.tag

    def close(self) -> None:
        """Cancels the jobs that have not ended."""
        self._framer.cancel()
        # Cancel the newest first, so that no queued job starts in a slot that a cancelled one has just freed.
        for place in reversed(self._unframed):
            self._scheduler.cancel(cast(Ticket, place.ticket))
