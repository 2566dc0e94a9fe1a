"""The one place that admits requests, and decides which job runs next and on which worker. It does no I/O.

A job needs a *slot* to run, and there are as many slots as the owner asked for workers. The scheduler grants a slot
together with an idle worker; if there is none, the job starts a worker itself.

Ctrl-C can interrupt the main thread at any call. Three rules keep that from losing a slot or another caller's job:
each move is atomic (see `Ledger.move`), `leave` is safe to repeat, and the main thread never moves another's ticket
to a state that it would then have to be woken for. It hands that to another thread instead.
"""

import itertools
import math
import threading
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Protocol, TypeVar

from sandpool.concurrency import threads
from sandpool.concurrency.tasks import InlineDriver, Task, Wait
from sandpool.model.limits import MIB
from sandpool.pool.admission import Admission
from sandpool.pool.state import (
    ANSWERING,
    BEHIND,
    DERIVE,
    DONE,
    HOLDING,
    PAUSED,
    QUEUED,
    RESUMING,
    RUNNING,
    SERVING,
    STORING,
    WAITING,
    Ledger,
    Resident,
    Ticket,
)

T = TypeVar("T")

# Each paused job keeps its process. Past this many, new jobs stay queued, unless a tool started them.
MAX_PAUSED = 128
# Each job that is storing keeps its output and a thread. Past either of these, jobs that would store stay queued.
MAX_STORING, MAX_STORING_BYTES = 16, 128 * MIB


class WorkerSupply(Protocol):
    """What the scheduler needs of a runner's workers. None of these may block."""

    def has_idle(self) -> bool:
        """Whether any worker is idle. If it is of another language, closing it makes room to start one."""

    def assign(self, ticket: Ticket) -> None:
        """Sets `ticket.worker` to an idle worker, if there is one."""

    def discard(self, ticket: Ticket) -> None:
        """Ends `ticket.worker`, whatever state it is in."""


class Counts(NamedTuple):
    running: int
    queued: int
    waiting_for_tools: int
    waiting_for_room: int
    storing: int


class Scheduler:
    """Thread-safe. A runner whose jobs need no worker of ours, as on a cluster, gives no `workers`."""

    def __init__(self, slots: int, admission: Admission, workers: WorkerSupply | None = None) -> None:
        self.slots, self._admission, self._workers = slots, admission, workers
        self._lock = threading.Lock()
        self._ledger = Ledger()
        self._count = self._ledger.count
        self._arrivals = itertools.count()
        self._unproven: set[str] = set()  # languages
        self._no_new_workers = False
        self._last_to_start: float = math.inf  # in order of arrival
        self._sessions: dict[Resident, OrderedDict[Ticket, None]] = {}  # The present requests of each, in order.
        self._watchers: dict[threading.Lock, Callable[[], bool]] = {}

    def counts(self) -> Counts:
        with self._lock:
            count = self._count
            running, queued = count[RUNNING] + count[HOLDING], count[QUEUED] + count[RESUMING] + count[BEHIND]
            return Counts(running, queued, count[PAUSED], count[WAITING], count[STORING])

    def has_requests(self) -> bool:
        return self._ledger.present > 0

    # What a door asks.

    def has_room(self, op: str, spare: float = 0.0) -> bool:
        """Whether a request would be admitted now. See `Admission.has_room`."""
        with self._lock:
            return self._has_room(op, spare)

    def wait_for_room(self, op: str, seconds: float = -1, spare: float = 0.0) -> None:
        """Blocks until `has_room`, or for this many seconds if that is not negative."""
        self._wait_until(lambda: self._has_room(op, spare), seconds)

    def wait_until_empty(self, seconds: float = -1) -> None:
        self._wait_until(lambda: not self.has_requests(), seconds)

    def start_no_jobs_after(self, order: float) -> None:
        """Keeps the jobs that arrived after this one queued, for a door that cannot pass on the answers it has.

        Give -1 to keep all of them, and infinity to let them go again.
        """
        with self._lock:
            before, self._last_to_start = self._last_to_start, order
        if order > before:
            self.dispatch()

    def is_held_back(self, ticket: Ticket) -> bool:
        return ticket.order > self._last_to_start

    def cancel(self, ticket: Ticket) -> bool:
        """Returns True if the request will now be answered as cancelled."""
        if not ticket.mark_cancelled():
            return False
        with self._lock:
            if ticket.state in (BEHIND, WAITING, QUEUED, RESUMING):
                self._ledger.move(ticket, ANSWERING)
        ticket.wake()
        self._after_freeing()
        return True

    def cancel_all(self) -> None:
        with self._lock:
            tickets = self._ledger.tickets()  # Those that wait come first, so none takes the slot of a cancelled job.
        for ticket in tickets:
            self.cancel(ticket)

    # What the gate asks.

    def block_language(self, language: str) -> None:
        """Keeps this language's jobs queued, out of the others' way, while it is being proven."""
        with self._lock:
            self._unproven.add(language)

    def unblock_language(self, language: str) -> None:
        """Call `dispatch` afterwards."""
        with self._lock:
            self._unproven.discard(language)

    # What a request's own task asks, in the order of its life.

    def run_inline(self, ticket: Ticket, task: Task[T]) -> T:
        """Enters the ticket, runs its task on this thread, and leaves."""
        driver = InlineDriver()
        ticket.wake = driver.wake
        try:
            self.enter(ticket)
            result = driver.run(task)
            self.leave(ticket)
        except BaseException:  # This is not `finally`, because Ctrl-C may come inside the first `leave`.
            task.close()
            self.leave(ticket)
            raise
        return result

    def enter(self, ticket: Ticket) -> bool:
        """Returns True if the request may begin at once. Otherwise its ticket is woken when it may, or is cancelled.

        This never refuses: a request for which there is no room waits outside the queue. `leave` must follow.
        """
        count, lane = self._count, ticket.lane
        with self._lock:
            if ticket.order < 0:
                ticket.order = next(self._arrivals)
            if ticket.session is not None:
                (line := self._sessions.setdefault(ticket.session, OrderedDict()))[ticket] = None
                if len(line) > 1:
                    self._ledger.move(ticket, BEHIND)
                    return False
            others_wait = count[QUEUED] or count[WAITING] or count[RESUMING]
            if lane.op == DERIVE and not others_wait and self._has_free_slot() and self._may_start(ticket):
                self._grant(ticket)
                return True
            # A nested job is always admitted, or it and the job that waits for it could each wait for the other.
            if admitted := lane.nested or (self._may_admit(ticket) and not self._ledger.lines[WAITING][lane]):
                self._admit(ticket)
            else:
                self._ledger.move(ticket, WAITING)
        if lane.op != DERIVE:
            return admitted
        if count[RUNNING] < self.slots:
            self.dispatch()
        return False

    @staticmethod
    def turn(ticket: Ticket) -> Task[bool]:
        """Waits until the request may go on. Gives False if it is cancelled first."""
        while ticket.state not in (RUNNING, SERVING) and not ticket.cancelled:
            yield Wait()
        return not ticket.cancelled

    def return_to_queue(self, ticket: Ticket) -> bool:
        """For a job that could not start a worker for lack of descriptors. Its `turn` comes when another job ends.

        It must give up its slot meanwhile, because the jobs that hold the workers may need that slot in order to end.
        Returns False, and changes nothing, if there is no other job to wait for.
        """
        count = self._count
        with self._lock:
            if ticket.cancelled or count[RUNNING] + count[HOLDING] + count[PAUSED] + count[RESUMING] == 1:
                return False
            self._no_new_workers = True
            self._ledger.move(ticket, QUEUED)
            self._ledger.put_in_order(ticket)
        self.dispatch()
        return True

    def hold(self, ticket: Ticket) -> None:
        """The script has begun to wait for a tool. Until `pause`, only a resuming or nested job can take its slot."""
        with self._lock:
            self._ledger.move(ticket, HOLDING)
            wanted = self._count[RESUMING] or (self._count[QUEUED] and self._ledger.first(QUEUED, _is_nested))
        if wanted:
            self.dispatch()

    def pause(self, ticket: Ticket) -> None:
        """Gives up the job's slot, unless that has been taken already."""
        with self._lock:
            if ticket.state is HOLDING:
                self._ledger.move(ticket, PAUSED)
        self._after_freeing()

    def resume(self, ticket: Ticket) -> None:
        """The script can go on.

        Its `turn` comes at once if it still has its slot, and otherwise before any new job's.
        """
        with self._lock:
            if ticket.state is HOLDING or (not self._count[RESUMING] and self._has_free_slot()):
                self._ledger.move(ticket, RUNNING)
            else:
                self._ledger.move(ticket, RESUMING)
        self._after_freeing()  # One job fewer is paused, and a slot that is only being held may be taken.

    def begin_storing(self, ticket: Ticket, size: int) -> None:
        """Gives up the job's slot, so that a slow vault delays no job that does not need it."""
        with self._lock:
            self._ledger.move(ticket, STORING)
            self._ledger.resize(ticket, size)
            self._no_new_workers = False
        self._after_freeing()

    def begin_answering(self, ticket: Ticket) -> None:
        """Frees all that the request holds, while `wait_until_empty` still waits for it."""
        with self._lock:
            if ticket.state < ANSWERING:
                self._ledger.move(ticket, ANSWERING)
            self._end_turn(ticket)
            self._no_new_workers = False
        self._after_freeing()

    def leave(self, ticket: Ticket) -> None:
        """Frees all that the request holds, in any state. It is safe to call twice."""
        if ticket.worker is None:
            with self._lock:
                if ticket.state is not DONE:
                    self._ledger.move(ticket, DONE)
                self._end_turn(ticket)
                self._no_new_workers = False
        if ticket.worker is not None:  # It may have been granted one just before the lock was taken.
            assert self._workers is not None
            self._workers.discard(ticket)
            return self.leave(ticket)
        ticket.forget_task()
        return self._after_freeing()

    # The decisions. All but `dispatch` and `_after_freeing` need the lock.

    def dispatch(self) -> None:
        """Makes every move that has become possible, and wakes the tickets that may go on."""
        if threading.get_ident() == threading.main_thread().ident:
            with suppress(threads.NoThreadError):
                return threads.start(self._dispatch_here)
        return self._dispatch_here()

    def _end_turn(self, ticket: Ticket) -> None:
        """Lets the next request of the ticket's session go on. It is safe to call twice."""
        if ticket.session is None or (line := self._sessions.get(ticket.session)) is None:
            return
        line.pop(ticket, None)
        if not line:
            del self._sessions[ticket.session]
        elif (following := next(iter(line))).state is BEHIND:
            self._ledger.move(following, QUEUED if following.lane.nested else WAITING)

    def _after_freeing(self) -> None:
        count = self._count
        if count[QUEUED] or count[WAITING] or count[RESUMING] or self._watchers:
            self.dispatch()

    def _dispatch_here(self) -> None:
        woken = []
        with self._lock:
            while ticket := self._next_to_run() or self._next_to_admit():
                if ticket.state is not QUEUED:
                    woken.append(ticket)
            if self._watchers:
                self._tell_watchers()
        for ticket in woken:
            ticket.wake()

    def _next_to_admit(self) -> Ticket | None:
        if self._count[WAITING] and (ticket := self._ledger.first(WAITING, self._may_admit)):
            self._admit(ticket)
            return ticket
        return None

    def _admit(self, ticket: Ticket) -> None:
        self._ledger.move(ticket, QUEUED if ticket.lane.op == DERIVE else SERVING)
        if ticket.lane.part_of_batch:
            self._ledger.put_in_order(ticket)

    def _next_to_run(self) -> Ticket | None:
        count, ledger = self._count, self._ledger
        if count[RUNNING] == self.slots:
            return None
        free = self._has_free_slot()
        ticket = ledger.first(RESUMING) if count[RESUMING] else ledger.first(QUEUED, self._may_start)
        if ticket is None and count[WAITING]:
            # The queue is full of jobs that cannot start, as when they wait for the vault or for their language.
            ticket = ledger.first(WAITING, lambda waiting: waiting.lane.op == DERIVE and self._may_start(waiting))
        if ticket is None or not (free or ticket.state is RESUMING or ticket.lane.nested):
            return None
        if not free and (holder := ledger.first(HOLDING)):
            ledger.move(holder, PAUSED)
        self._grant(ticket)
        return ticket

    def _grant(self, ticket: Ticket) -> None:
        self._ledger.move(ticket, RUNNING)
        if self._workers is not None and ticket.worker is None:
            self._workers.assign(ticket)

    def _has_free_slot(self) -> bool:
        return self._count[RUNNING] + self._count[HOLDING] < self.slots

    def _has_room(self, op: str, spare: float) -> bool:
        admission, ledger = self._admission, self._ledger
        return admission.has_room(ledger, op, spare=spare) and admission.has_room_behind(ledger, op)

    def _may_admit(self, ticket: Ticket) -> bool:
        # A batch op was admitted with its steps, and runs only a few at once. If they had to wait for room, they could
        # be waiting for jobs that a door holds back until the batch has been answered.
        lane = ticket.lane
        if lane.part_of_batch and lane.op == DERIVE:
            return True
        return self._admission.has_room(self._ledger, lane.op, weightless=lane.part_of_batch)

    def _may_start(self, ticket: Ticket) -> bool:
        """Whether a new job may take a slot, if one is free."""
        lane, count = ticket.lane, self._count
        if lane.language in self._unproven or (ticket.order > self._last_to_start and not lane.is_frame):
            return False
        if self._no_new_workers and not lane.nested and self._workers and not self._workers.has_idle():
            return False
        if lane.stores and (count[STORING] >= MAX_STORING or self._ledger.bytes[STORING] >= MAX_STORING_BYTES):
            return False
        return lane.nested or count[PAUSED] < MAX_PAUSED

    def _wait_until(self, condition: Callable[[], bool], seconds: float) -> None:
        """This waits on a plain lock, as Ctrl-C inside a Condition's wait can leave our own lock in either state."""
        woken = threading.Lock()
        woken.acquire()
        with self._lock:
            if condition():
                return
            self._watchers[woken] = condition
        if not woken.acquire(timeout=seconds):
            with self._lock:
                self._watchers.pop(woken, None)

    def _tell_watchers(self) -> None:
        for woken, condition in list(self._watchers.items()):
            if condition():
                del self._watchers[woken]
                woken.release()


def _is_nested(ticket: Ticket) -> bool:
    return ticket.lane.nested
