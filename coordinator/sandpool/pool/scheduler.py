"""The one place that decides which job runs next. It does no I/O, and calls nothing while it holds its lock.

A job needs a slot to run, and there is one for each worker that the owner asked for. Its ticket goes:

    queued -> running <-> paused (waiting for a tool, without a slot; then queued again, ahead of the rest) -> left

Ctrl-C can strike the main thread at any call. So no call parts two changes that belong together, and `leave` may be
repeated.
"""

import itertools
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from contextlib import suppress

from sandpool import threads

# Each paused job keeps its process. Past this many, new jobs wait, unless a tool started them.
MOST_PAUSED = 128


class Ticket:
    """One job's place in the pool, and the way to cancel it."""

    __slots__ = ("_ended", "_interrupt", "_lock", "cancelled", "has_slot", "language", "order", "urgent", "wake")

    def __init__(self, language: str, urgent: bool = False) -> None:
        self.language, self.urgent = language, urgent
        self.cancelled = self.has_slot = self._ended = False
        self.order = 0
        self.wake: Callable[[], object] | None = None  # while it is queued
        self._interrupt: Callable[[], object] | None = None
        self._lock = threading.Lock()

    def watch(self, interrupt: Callable[[], object] | None) -> bool:
        """From now, a cancel calls `interrupt` and no earlier one. False if it is cancelled already."""
        with self._lock:
            self._interrupt = interrupt
            return not self.cancelled

    def end(self) -> bool:
        """Makes it too late to cancel. False if it is cancelled already."""
        with self._lock:
            self._ended, self._interrupt = True, None
            return not self.cancelled

    def mark_cancelled(self) -> bool:
        with self._lock:
            if self._ended or self.cancelled:
                return False
            self.cancelled = True
            if self._interrupt:
                self._interrupt()
            return True


class Scheduler:
    def __init__(self, slots: int) -> None:
        self.slots = self._free = slots
        self.queued = 0
        self._lock = threading.Lock()
        self._watchers: dict[threading.Lock, Callable[[], bool]] = {}
        self._queues: defaultdict[tuple[str, bool], OrderedDict[Ticket, None]] = defaultdict(OrderedDict)
        self._held: set[str] = set()
        self._present: set[Ticket] = set()
        self._paused: set[Ticket] = set()
        self._arrivals = itertools.count()

    def counts(self) -> dict[str, int]:
        with self._lock:
            return {"running": self.slots - self._free, "queued": self.queued, "waitingForTools": len(self._paused)}

    def enter(self, ticket: Ticket, wake: Callable[[], object]) -> None:
        """Calls `wake` once: when the ticket has a slot, or without one if it is cancelled. `leave` must follow."""
        with self._lock:
            self._present.add(ticket)
            self._paused.discard(ticket)
            at_once = ticket.cancelled or (self._free and not self.queued and self._may_start(ticket))
            if not at_once:
                ticket.wake, ticket.order = wake, next(self._arrivals)
                self._queues[ticket.language, ticket.urgent][ticket] = None
                self.queued += 1
            elif not ticket.cancelled:
                self._free -= 1
                ticket.has_slot = True
        if at_once:
            wake()
        else:
            self.dispatch()

    def wait_for_slot(self, ticket: Ticket, seconds: float = -1) -> None:
        """As `enter`, but it blocks. Afterwards, `has_slot` tells whether the time or a cancel came first."""
        woken = threading.Lock()
        woken.acquire()
        self.enter(ticket, woken.release)
        woken.acquire(timeout=seconds)

    def pause(self, ticket: Ticket) -> None:
        with self._lock:
            self._give_up_slot(ticket)
            self._paused.add(ticket)
            ticket.urgent = True
        self.dispatch()

    def leave(self, ticket: Ticket, *, lingering: bool = False) -> None:
        """Right in any state. A `lingering` job frees its slot, but the pool is not empty until it leaves again."""
        with self._lock:
            self._unqueue(ticket)
            self._give_up_slot(ticket)
            self._paused.discard(ticket)
            if not lingering:
                self._present.discard(ticket)
            if self._watchers:
                self._tell_watchers()
        self.dispatch()

    def cancel(self, ticket: Ticket) -> bool:
        """True if the job will now be answered as cancelled."""
        if not ticket.mark_cancelled():
            return False
        with self._lock:
            wake = self._unqueue(ticket)
        if wake:
            wake()
        return True

    def cancel_all(self) -> None:
        with self._lock:
            tickets = sorted(self._present, key=lambda ticket: ticket.has_slot)  # the queued first, so that none starts
        for ticket in tickets:
            self.cancel(ticket)

    def hold(self, language: str) -> None:
        """Keeps a language's jobs queued, out of the others' way, until `unhold`."""
        with self._lock:
            self._held.add(language)

    def unhold(self, language: str) -> None:
        """Call `dispatch` afterwards."""
        with self._lock:
            self._held.discard(language)

    def wait_for_room(self, most_queued: int) -> None:
        while self.queued >= most_queued:
            self._wait_until(lambda: self.queued < most_queued)

    def wait_until_empty(self, seconds: float = -1) -> None:
        self._wait_until(lambda: not self._present, seconds)

    def _wait_until(self, condition: Callable[[], bool], seconds: float = -1) -> None:
        """On a plain lock, since Ctrl-C inside a Condition's wait can leave the scheduler's lock in either state."""
        woken = threading.Lock()
        woken.acquire()
        with self._lock:
            if condition():
                return
            self._watchers[woken] = condition
        woken.acquire(timeout=seconds)

    def _tell_watchers(self) -> None:
        for woken, condition in list(self._watchers.items()):
            if condition():
                del self._watchers[woken]
                woken.release()

    def _may_start(self, ticket: Ticket) -> bool:
        return ticket.language not in self._held and (ticket.urgent or len(self._paused) < MOST_PAUSED)

    def _give_up_slot(self, ticket: Ticket) -> None:
        self._free += ticket.has_slot
        ticket.has_slot = False

    def _unqueue(self, ticket: Ticket) -> Callable[[], object] | None:
        wake, ticket.wake = ticket.wake, None
        if wake:
            del self._queues[ticket.language, ticket.urgent][ticket]
            self.queued -= 1
            if self._watchers:
                self._tell_watchers()
        return wake

    def dispatch(self) -> None:
        if self._free and self.queued:
            # Not on the main thread, where Ctrl-C could come between giving another's job a slot and waking it.
            if threading.get_ident() == threading.main_thread().ident:
                with suppress(RuntimeError):
                    return threads.start(self._fill_slots)
            self._fill_slots()
        return None

    def _fill_slots(self) -> None:
        while self._free and self.queued:
            with self._lock:
                heads = (next(iter(queue)) for queue in self._queues.values() if queue)
                ready = [ticket for ticket in heads if self._may_start(ticket)]
                if not (ready and self._free):
                    return
                ticket = ready[0] if len(ready) == 1 else min(ready, key=lambda t: (not t.urgent, t.order))
                wake = self._unqueue(ticket)
                self._free -= 1
                ticket.has_slot = True
            assert wake is not None
            wake()
