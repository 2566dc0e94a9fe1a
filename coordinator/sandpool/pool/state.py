"""Where each request stands, and the moves that it may make. There is no I/O, lock or clock here.

    NEW ──> WAITING ──> QUEUED ──> RUNNING ──> STORING ──> ANSWERING ──> DONE
     │       ↑ │                    │   ↑
     ↓       │ └──> SERVING         ↓   └────── RESUMING
    BEHIND ──┘                   HOLDING ──> PAUSED ──┘

The picture shows the usual paths, and `TRANSITIONS` has them all. A tenant's job that is preempted goes from RUNNING to
RESUMING, with its worker stopped. `scheduler.py` decides when each move is made.
"""

import enum
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from functools import partial
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Protocol

import msgspec

from sandpool.model.locks import new_lock

if TYPE_CHECKING:
    from sandpool.layers.chain import Change
    from sandpool.pool.live_output import LiveOutput
    from sandpool.pool.processes.worker import Worker

DERIVE = "derive"  # The op of a job. Any other op is served by the coordinator itself.


class State(enum.IntEnum):
    NEW = enum.auto()
    BEHIND = enum.auto()  # An earlier request of its session has not ended yet.
    WAITING = enum.auto()  # The pool had no room for it, so it waits outside the queue.
    QUEUED = enum.auto()  # It has been admitted, and waits for a slot and a worker.
    RUNNING = enum.auto()  # It has a slot. It has a worker too, or is starting one.
    HOLDING = enum.auto()  # Its script waits for a tool. It keeps its slot, unless a job that cannot wait needs it.
    PAUSED = enum.auto()  # Its script waits for a tool or, if it is a tenant's, sleeps. It has a worker, but no slot.
    RESUMING = enum.auto()  # Its script has begun and could go on, but it waits for a slot.
    STORING = enum.auto()  # Its output is being written to the vault. It has neither a slot nor a worker.
    SERVING = enum.auto()  # It is not a job but another op, such as a search, which is being carried out.
    ANSWERING = enum.auto()  # It has ended, or was cancelled while it waited. Only its answer is left to give.
    DONE = enum.auto()


NEW, BEHIND, WAITING, QUEUED, RUNNING, HOLDING, PAUSED, RESUMING, STORING, SERVING, ANSWERING, DONE = State

# A request may also go from any state to ANSWERING or DONE, since it can be cancelled or fail at any point.
TRANSITIONS: dict[State, set[State]] = {
    NEW: {BEHIND, WAITING, QUEUED, RUNNING, SERVING},
    BEHIND: {WAITING, QUEUED},
    WAITING: {QUEUED, RUNNING, SERVING},  # It needs no place in the queue if no queued job can use a free slot.
    QUEUED: {RUNNING},
    RUNNING: {HOLDING, RESUMING, STORING, QUEUED},  # It goes back to the queue if no worker can be started for it yet.
    HOLDING: {RUNNING, PAUSED},
    PAUSED: {RUNNING, RESUMING},
    RESUMING: {RUNNING},
    STORING: set(),
    SERVING: set(),
    ANSWERING: set(),
}


class Lane(msgspec.Struct, frozen=True, cache_hash=True, gc=False):
    """Requests in one lane are alike to the scheduler: if the first cannot go on, then none of the rest can."""

    op: str = DERIVE
    language: str = ""
    nested: bool = False  # A tool started it, so another job is waiting for it.
    stores: bool = False  # Its output will go to the vault.
    # It is part of something that was admitted already, and it waits at that one's place in the order. This is true of
    # a step of a `batch` op, a step of rebuilding a session, and a frame of a streak.
    is_preadmitted: bool = False
    # `start_no_jobs_after` lets it through. This is for a frame whose `Framer` holds back each job for itself.
    is_never_held_back: bool = False


class Resident(Protocol):
    """What the pool needs to know of a session or a prepared script, to choose a worker for its next job."""

    @property
    def latest(self) -> "Change | None":
        """The last change that made its state."""

    @property
    def needs_image(self) -> bool:
        """Whether that job will compare its memory with the image, which a dedicated worker has given up."""


def _nothing() -> None:
    """Stands in for `Ticket.wake` while no task is there to be woken."""


class Share:
    """One tenant's requests, in each state by lane and in order of arrival, with their number and their bytes.

    The requests that name no tenant are one share too, whose `tenant` is None.
    """

    __slots__ = ("bytes", "count", "lines", "offered", "present", "tenant", "used")

    def __init__(self, tenant: str | None = None, used: float = 0.0) -> None:
        self.tenant = tenant
        self.count, self.bytes = [0] * (DONE + 1), [0] * (DONE + 1)  # by State
        self.lines: dict[State, dict[Lane, OrderedDict[Ticket, None]]] = defaultdict(_new_lanes)
        self.present = 0
        self.used = used  # Its seconds in slots. This and `offered` belong to `fairness.py`.
        self.offered: set[Lane | None] = set()

    @property
    def slots(self) -> int:
        return self.count[RUNNING] + self.count[HOLDING]

    def first(self, state: State, may_go: "Callable[[Ticket], bool]" = bool) -> "Ticket | None":
        """Of the tickets that head a line and may go on, the earliest; but a nested job before any that is not."""
        best = None
        for line in self.lines[state].values():
            if not (line and may_go(head := next(iter(line)))):
                continue
            if best is None or (best.lane.nested, head.order) < (head.lane.nested, best.order):
                best = head
        return best

    def tickets(self, state: State) -> "list[Ticket]":
        return [ticket for line in self.lines[state].values() for ticket in line]


_new_lanes: "Callable[[], dict[Lane, OrderedDict[Ticket, None]]]" = partial(defaultdict, OrderedDict)
_NOT_ENTERED = Share()


class Ticket:
    """One request's place in the pool, and the means to cancel it."""

    __slots__ = (
        *("_ended", "_lock", "cancelled", "crowded_seconds", "has_queue_limit", "is_preemptible", "lane"),
        *("live_output", "order", "preempted_at", "preempted_seconds", "resident", "session", "share", "size"),
        *("state", "tenant", "wake", "worker"),
    )

    def __init__(
        self,
        lane: Lane,
        size: int = 0,
        session: Resident | None = None,
        resident: Resident | None = None,
        tenant: str | None = None,
    ) -> None:
        self.lane, self.tenant = lane, tenant
        self.share = _NOT_ENTERED
        self.resident = resident or session  # A worker that holds its layer is the best one for this request.
        self.session = session  # The requests of one session go one at a time, in the order that they entered.
        # The bytes that it holds in memory: its request's, and then its output's while that is stored.
        self.size = size
        self.state = NEW
        self.order = -1  # Its place among all arrivals, once it has entered. A step has its batch's place.
        self.worker: Worker | None = None
        self.wake: Callable[[], object] = _nothing  # Tells its task that something changed. It must not block.
        self.has_queue_limit = False  # Its task must then begin as soon as it enters, to keep that time.
        self.live_output: LiveOutput | None = None
        self.is_preemptible = False  # Its task sets this while the scheduler may stop its worker and take its slot.
        self.preempted_at: float | None = None  # When its worker was stopped, for as long as it stays so.
        # How long it has been stopped, and how long it has run while there were more running jobs than slots.
        self.preempted_seconds = self.crowded_seconds = 0.0
        self.cancelled = self._ended = False
        self._lock = new_lock()

    def mark_cancelled(self) -> bool:
        """Interrupts its worker, if it has one. Returns False if it had ended, or had been cancelled already."""
        with self._lock:
            if self._ended or self.cancelled:
                return False
            self.cancelled = True
            if worker := self.worker:
                worker.interrupt()
            return True

    def end(self) -> bool:
        """Makes it too late to cancel, so its worker can safely pass to another job.

        Returns False if it is cancelled.
        """
        with self._lock:
            self._ended = True
            return not self.cancelled

    def close_worker(self) -> None:
        """The lock keeps a cancel from interrupting a descriptor that has just been closed and given to another use."""
        with self._lock:
            if worker := self.worker:
                worker.close()

    def forget_task(self) -> None:
        """Breaks the cycle between a ticket and its task, so that a finished job's memory is freed at once."""
        self.wake, self.live_output = _nothing, None


class Ledger:
    """The number and the bytes of the tickets in each state, for all shares together."""

    def __init__(self) -> None:
        self.count, self.bytes = [0] * (DONE + 1), [0] * (DONE + 1)  # by State
        self.present = 0  # Tickets that have entered and are not yet done.
        self.unnamed = Share()

    def tenants_count(self, *states: State) -> int:
        """How many tickets that name a tenant are in these states."""
        return sum(self.count[state] - self.unnamed.count[state] for state in states)

    def tenants_bytes(self, *states: State) -> int:
        return sum(self.bytes[state] - self.unnamed.bytes[state] for state in states)

    def move(self, ticket: Ticket, state: State) -> None:
        """Puts the ticket at the back of its line in the new state.

        Python raises KeyboardInterrupt only around a call or at the end of a loop. There is neither between the first
        change here and the last, so Ctrl-C can never leave a move half made.
        """
        old, size = ticket.state, ticket.size
        if old is DONE or (state < ANSWERING and state not in TRANSITIONS[old]):
            raise RuntimeError(f"a request cannot go from {old.name} to {state.name}")
        if (share := ticket.share) is _NOT_ENTERED:
            share = ticket.share = self.unnamed
        if old is NEW:
            self.present += 1
            share.present += 1
        else:
            del share.lines[old][ticket.lane][ticket]
            self.count[old] -= 1
            self.bytes[old] -= size
            share.count[old] -= 1
            share.bytes[old] -= size
        if state is DONE:
            self.present -= 1
            share.present -= 1
        else:
            share.lines[state][ticket.lane][ticket] = None
            self.count[state] += 1
            self.bytes[state] += size
            share.count[state] += 1
            share.bytes[state] += size
        ticket.state = state

    @staticmethod
    def put_in_order(ticket: Ticket) -> None:
        """Moves a ticket that has just joined the back of its line ahead of any that arrived after it.

        It nearly always belongs at the back or near the front, and the time is then the same however long the line is.
        """
        line = ticket.share.lines[ticket.state][ticket.lane]
        if all(other.order <= ticket.order for other in islice(reversed(line), 2)):
            return
        earlier = list(takewhile(lambda other: other.order <= ticket.order, line))
        for each in (ticket, *reversed(earlier)):
            line.move_to_end(each, last=False)

    def resize(self, ticket: Ticket, size: int) -> None:
        self.bytes[ticket.state] += size - ticket.size
        ticket.share.bytes[ticket.state] += size - ticket.size
        ticket.size = size
