"""Where each request stands, and the moves that it may make. There is no I/O, lock or clock here.

    NEW ──> WAITING ──> QUEUED ──> RUNNING ──> STORING ──> ANSWERING ──> DONE
     │       ↑ │                    │   ↑
     ↓       │ └──> SERVING         ↓   └────── RESUMING
    BEHIND ──┘                   HOLDING ──> PAUSED ──┘

The picture shows the usual paths, and `TRANSITIONS` has them all. `scheduler.py` decides when each move is made.
"""

import enum
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

import msgspec

if TYPE_CHECKING:
    from sandpool.layers.chain import Change
    from sandpool.pool.processes.worker import Worker

DERIVE = "derive"  # The op of a job. Any other op is served by the coordinator itself.


class State(enum.IntEnum):
    NEW = enum.auto()
    BEHIND = enum.auto()  # An earlier request of its session has not ended yet.
    WAITING = enum.auto()  # The pool had no room for it, so it waits outside the queue.
    QUEUED = enum.auto()  # It has been admitted, and waits for a slot and a worker.
    RUNNING = enum.auto()  # It has a slot. It has a worker too, or is starting one.
    HOLDING = enum.auto()  # Its script waits for a tool. It keeps its slot, unless a job that cannot wait needs it.
    PAUSED = enum.auto()  # Its script waits for a tool. It has a worker, but no slot.
    RESUMING = enum.auto()  # Its tool has replied, and it waits for a slot.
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
    RUNNING: {HOLDING, STORING, QUEUED},  # It goes back to the queue if no worker can be started for it yet.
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
    part_of_batch: bool = False  # It is a step of a `batch` op, which was admitted with all of its steps' bytes.
    is_frame: bool = False  # `start_no_jobs_after` lets it through, since its `Framer` holds back each job for itself.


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


class Ticket:
    """One request's place in the pool, and the means to cancel it."""

    __slots__ = (
        *("_ended", "_lock", "cancelled", "lane", "order"),
        *("resident", "session", "size", "state", "wake", "worker"),
    )

    def __init__(
        self, lane: Lane, size: int = 0, session: Resident | None = None, resident: Resident | None = None
    ) -> None:
        self.lane = lane
        self.resident = resident or session  # A worker that holds its layer is the best one for this request.
        self.session = session  # The requests of one session go one at a time, in the order that they entered.
        # The bytes that it holds in memory: its request's, and then its output's while that is stored.
        self.size = size
        self.state = NEW
        self.order = -1  # Its place among all arrivals, once it has entered. A step has its batch's place.
        self.worker: Worker | None = None
        self.wake: Callable[[], object] = _nothing  # Tells its task that something changed. It must not block.
        self.cancelled = self._ended = False
        self._lock = threading.Lock()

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
        self.wake = _nothing


class Ledger:
    """The tickets in each state, by lane and in order of arrival, with their number and their bytes."""

    def __init__(self) -> None:
        self.count = dict.fromkeys(State, 0)
        self.bytes = dict.fromkeys(State, 0)
        self.lines: dict[State, defaultdict[Lane, OrderedDict[Ticket, None]]] = {
            state: defaultdict(OrderedDict) for state in State
        }
        self.present = 0  # Tickets that have entered and are not yet done.

    def move(self, ticket: Ticket, state: State) -> None:
        """Puts the ticket at the back of its line in the new state.

        Python raises KeyboardInterrupt only around a call or at the end of a loop. There is neither between the first
        change here and the last, so Ctrl-C can never leave a move half made.
        """
        old = ticket.state
        if old is DONE or (state < ANSWERING and state not in TRANSITIONS[old]):
            raise RuntimeError(f"a request cannot go from {old.name} to {state.name}")
        if old is NEW:
            self.present += 1
        else:
            del self.lines[old][ticket.lane][ticket]
            self.count[old] -= 1
            self.bytes[old] -= ticket.size
        if state is DONE:
            self.present -= 1
        else:
            self.lines[state][ticket.lane][ticket] = None
            self.count[state] += 1
            self.bytes[state] += ticket.size
        ticket.state = state

    def put_in_order(self, ticket: Ticket) -> None:
        """Moves a ticket that has just joined the back of its line ahead of any that arrived after it."""
        line = self.lines[ticket.state][ticket.lane]
        for later in [other for other in line if other.order > ticket.order]:
            line.move_to_end(later)

    def resize(self, ticket: Ticket, size: int) -> None:
        self.bytes[ticket.state] += size - ticket.size
        ticket.size = size

    def first(self, state: State, may_go: Callable[[Ticket], bool] = bool) -> Ticket | None:
        """Of the tickets that head a line and may go on, the earliest; but a nested job before any that is not."""
        best = None
        for line in self.lines[state].values():
            if not (line and may_go(head := next(iter(line)))):
                continue
            if best is None or (best.lane.nested, head.order) < (head.lane.nested, best.order):
                best = head
        return best

    def tickets(self) -> list[Ticket]:
        """All that are present, in the order of the states, so those that have not begun come first."""
        return [ticket for lanes in self.lines.values() for line in lanes.values() for ticket in line]
