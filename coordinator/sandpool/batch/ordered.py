"""Runs items concurrently and gives back their answers in order, holding only a bounded window of them."""

import queue
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from sandpool.batch.plan import Item
from sandpool.batch.tally import Verdict, verdict_of
from sandpool.coordinator import Coordinator
from sandpool.limits import MIB
from sandpool.protocol import operations, requests
from sandpool.protocol.answers import Answer, as_line

_TURN_SECONDS = 0.1
_MOST_EARLY = 4096  # answers that wait behind a slow job, before no further job starts
_MOST_BYTES = 128 * MIB  # of requests and answers in the window
_TURN_BYTES = 4 * MIB  # of new answers, which end a turn early
_MOST_OTHER_OPS = 8  # each takes a thread

Done = tuple[bytes, Verdict]


class _Place:
    __slots__ = ("done", "size", "weight")

    def __init__(self, size: int, weight: int) -> None:
        self.size, self.weight = size, weight
        self.done: Done | None = None


class Window:
    """A job's own thread only fills in its place. The caller's is woken once for many answers, and does the rest.

    Nothing here cancels a job: closing the coordinator does, after the last turn. So no cancelled answer is given out.
    """

    def __init__(self, coordinator: Coordinator, most_running: int) -> None:
        self._coordinator, self._most_running = coordinator, most_running
        self._places: deque[_Place] = deque()
        self._lock = threading.Lock()
        self._running = self._bytes = self._new_bytes = 0
        self._wake_at: int | None = None  # while the caller waits: the number running at which to wake it
        self._woken: queue.SimpleQueue[None] = queue.SimpleQueue()

    def turns(self, items: Iterator[Item]) -> Iterator[list[Done]]:
        """The next answers in order, or none, several times a second; so the caller can always report or stop."""
        more = True
        while more or self._places:
            more = more and self._fill(items)
            self._wait()
            yield self._take()

    def _fill(self, items: Iterator[Item]) -> bool:
        most_places = self._most_running + _MOST_EARLY
        # Counted first, so that jobs which end as fast as they start cannot keep the turn from ending.
        for _ in range(min(self._most_running - self._running, most_places - len(self._places))):
            if self._bytes >= _MOST_BYTES or self._running >= self._most_running:
                break
            if (item := next(items, None)) is None:
                return False
            work = item.work
            weight = 1 if isinstance(work, requests.Derive | dict) else self._most_running // _MOST_OTHER_OPS + 1
            self._places.append(place := _Place(item.size, weight))
            with self._lock:
                self._running += weight
                self._bytes += item.size
            if isinstance(work, dict):
                self._reply(place, work)
            else:
                operations.start(self._coordinator, work, partial(self._reply, place))
        return True

    def _reply(self, place: _Place, answer: Answer) -> None:
        line, verdict = as_line(answer), verdict_of(answer)
        with self._lock:
            place.done = line, verdict
            self._running -= place.weight
            self._bytes += len(line) - place.size
            self._new_bytes += len(line)
            if self._wake_at is not None and (self._running <= self._wake_at or self._new_bytes >= _TURN_BYTES):
                self._wake_at = None
                self._woken.put(None)

    def _wait(self) -> None:
        with self._lock:
            if not self._running or self._new_bytes >= _TURN_BYTES:
                return
            self._wake_at = self._running // 2
        with suppress(queue.Empty):
            self._woken.get(timeout=_TURN_SECONDS)

    def _take(self) -> list[Done]:
        taken = []
        with self._lock:
            while self._places and (done := self._places[0].done):
                self._places.popleft()
                self._bytes -= len(done[0])
                taken.append(done)
            self._wake_at, self._new_bytes = None, 0
        return taken
