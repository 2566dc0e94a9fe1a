"""The one place that admits requests, and gives jobs their slots and workers. `dispatcher.py` makes its decisions.

A job needs a *slot* to run, and there are as many slots as the owner asked for workers. The scheduler grants a slot
together with an idle worker; if there is none, the job starts a worker itself.

Ctrl-C can interrupt the main thread at any call. Three rules keep that from losing a slot or another caller's job:
each move is atomic (see `Ledger.move`), `leave` is safe to repeat, and the main thread never moves another's ticket
to a state that it would then have to be woken for. It hands that to another thread instead.
"""

import itertools
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

from sandpool.concurrency import threads
from sandpool.concurrency.tasks import InlineDriver, Task, Wait
from sandpool.model.locks import new_lock
from sandpool.pool.admission import NO_BACKLOG, Admission, Backlog
from sandpool.pool.dispatcher import Dispatcher, WorkerSupply
from sandpool.pool.fairness import QUANTUM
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
    Resident,
    State,
    Ticket,
)

T = TypeVar("T")

_TICK_SECONDS = QUANTUM / 2


class Counts(NamedTuple):
    running: int
    queued: int
    waiting_for_tools: int
    waiting_for_room: int
    storing: int


class Scheduler:
    """Thread-safe. A runner whose jobs need no worker of ours, as on a cluster, gives no `workers`.

    Attributes:
        backlog: Tells of the queued jobs that have no tickets, without blocking. A door that has such jobs sets it.
    """

    def __init__(
        self,
        slots: int,
        admission: Admission,
        workers: WorkerSupply | None = None,
        max_running_per_tenant: int | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.slots, self._admission, self._workers, self._clock = slots, admission, workers, clock
        self.backlog: Callable[[], Backlog] = lambda: NO_BACKLOG
        self._lock = new_lock()
        self._dispatcher = Dispatcher(slots, admission, workers, max_running_per_tenant, clock)
        self._ledger, self._move = self._dispatcher.ledger, self._dispatcher.move
        self._count, self._tenants = self._ledger.count, self._dispatcher.fairness.tenants
        self._arrivals = itertools.count()
        self._ready_since: dict[str, float] = {}  # When each language was last unblocked.
        self._is_ticking = False
        self._sessions: dict[Resident, OrderedDict[Ticket, None]] = {}  # The present requests of each, in order.
        self._watchers: dict[threading.Lock, Callable[[], bool]] = {}

    def counts(self) -> Counts:
        with self._lock:
            count = self._count
            running, queued = count[RUNNING] + count[HOLDING], count[QUEUED] + count[RESUMING] + count[BEHIND]
            queued += self.backlog().jobs
            return Counts(running, queued, count[PAUSED], count[WAITING], count[STORING])

    def has_requests(self) -> bool:
        return self._ledger.present > 0

    # What a door asks.

    def has_queued_jobs(self) -> bool:
        return self._count[QUEUED] + self.backlog().jobs > 0

    def reserve_place(self) -> int:
        """Returns a place at the back of the queue, as the `order` of tickets that will enter later."""
        return next(self._arrivals)

    def has_room(self, op: str, spare: float = 0.0, tenant: str | None = None) -> bool:
        """Whether a request would be admitted now. See `Admission.has_room`."""
        with self._lock:
            return self._has_room(op, spare, tenant)

    def wait_for_room(self, op: str, seconds: float = -1, spare: float = 0.0, tenant: str | None = None) -> None:
        """Blocks until `has_room`, or for this many seconds if that is not negative."""
        self._wait_until(lambda: self._has_room(op, spare, tenant), seconds)

    def wait_until_empty(self, seconds: float = -1) -> None:
        self._wait_until(lambda: not self.has_requests(), seconds)

    def start_no_jobs_after(self, order: float) -> None:
        """Keeps the jobs that arrived after this one queued, for a door that cannot pass on the answers it has.

        Give -1 to keep all of them, and infinity to let them go again.
        """
        with self._lock:
            before = self._dispatcher.last_to_start
            self._dispatcher.hold_back_after(order)
        if order > before:
            self.dispatch()

    def is_held_back(self, ticket: Ticket) -> bool:
        return ticket.order > self._dispatcher.last_to_start

    def cancel(self, ticket: Ticket) -> bool:
        """Returns True if the request will now be answered as cancelled."""
        if not ticket.mark_cancelled():
            return False
        with self._lock:
            if ticket.state in (BEHIND, WAITING, QUEUED, RESUMING):
                self._move(ticket, ANSWERING)
        ticket.wake()
        self._after_freeing()
        return True

    def cancel_all(self) -> None:
        with self._lock:
            shares = (self._ledger.unnamed, *self._tenants.values())
            # Those that wait come first, so that none takes the slot of a cancelled job.
            tickets = [ticket for state in State for share in shares for ticket in share.tickets(state)]
        for ticket in tickets:
            self.cancel(ticket)

    # What the gate asks.

    def block_language(self, language: str) -> None:
        """Keeps this language's jobs queued, out of the others' way, while it is being proven."""
        with self._lock:
            self._dispatcher.unproven.add(language)

    def unblock_language(self, language: str) -> None:
        """Call `dispatch` afterwards."""
        with self._lock:
            self._dispatcher.unproven.discard(language)
            self._ready_since[language] = self._clock()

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
        count, lane, dispatcher = self._count, ticket.lane, self._dispatcher
        with self._lock:
            if ticket.order < 0:
                ticket.order = next(self._arrivals)
            tenant = ticket.tenant
            share = self._ledger.unnamed if tenant is None else dispatcher.fairness.share_of(tenant, self._clock())
            ticket.share = share
            if ticket.session is not None:
                (line := self._sessions.setdefault(ticket.session, OrderedDict()))[ticket] = None
                if len(line) > 1:
                    self._move(ticket, BEHIND)
                    return False
            if dispatcher.start_alone(ticket):
                return True
            # A nested job is always admitted, or it and the job that waits for it could each wait for the other.
            if admitted := lane.nested or (dispatcher.may_admit(ticket) and not share.lines[WAITING][lane]):
                dispatcher.admit(ticket)
            else:
                self._move(ticket, WAITING)
            may_preempt = self._tenants and len(share.lines[ticket.state][lane]) == 1
        if lane.op != DERIVE:
            return admitted
        if count[RUNNING] < self.slots or may_preempt:
            self.dispatch()
        return False

    @staticmethod
    def turn(ticket: Ticket) -> Task[bool]:
        """Waits until the request may go on. Gives False if it is cancelled first."""
        while ticket.state not in (RUNNING, SERVING) and not ticket.cancelled:
            yield Wait()
        return not ticket.cancelled

    def turn_within(self, ticket: Ticket, arrived: float, seconds: float) -> Task[bool]:
        """As `turn` for a new job, but it gives False, and leaves the queue, only once it has waited this long.

        Waiting for its language to start does not count, since no later try would get a worker any sooner.
        """
        while True:
            with self._lock:
                if ticket.state is RUNNING or ticket.cancelled:
                    return True
                now, language = self._clock(), ticket.lane.language
                ready = now if language in self._dispatcher.unproven else self._ready_since.get(language, -math.inf)
                if now >= (until := max(arrived, ready) + seconds):
                    self._move(ticket, ANSWERING)
                    return False
            yield Wait(until)

    def return_to_queue(self, ticket: Ticket) -> bool:
        """For a job that could not start a worker for lack of descriptors. Its `turn` comes when another job ends.

        It must give up its slot meanwhile, because the jobs that hold the workers may need that slot in order to end.
        Returns False, and changes nothing, if there is no other job to wait for.
        """
        count = self._count
        with self._lock:
            if ticket.cancelled or count[RUNNING] + count[HOLDING] + count[PAUSED] + count[RESUMING] == 1:
                return False
            self._dispatcher.no_new_workers = True
            self._move(ticket, QUEUED)
            self._ledger.put_in_order(ticket)
        self.dispatch()
        return True

    def hold(self, ticket: Ticket) -> None:
        """The script has begun to wait for a tool. Until `pause`, only a job that cannot wait can take its slot."""
        with self._lock:
            self._move(ticket, HOLDING)
            wanted = self._count[RESUMING] or (self._count[QUEUED] and ticket.share.first(QUEUED, _is_nested))
        if wanted:
            self.dispatch()

    def pause(self, ticket: Ticket) -> None:
        """Gives up the job's slot, unless that has been taken already."""
        with self._lock:
            if ticket.state is HOLDING:
                self._move(ticket, PAUSED)
        self._after_freeing()

    def resume(self, ticket: Ticket) -> None:
        """The script can go on.

        Its `turn` comes at once if it still has its slot, and otherwise before any new job's.
        """
        with self._lock:
            if ticket.state is HOLDING or (not self._count[RESUMING] and self._dispatcher.has_free_slot()):
                self._move(ticket, RUNNING)
            else:
                self._move(ticket, RESUMING)
        self._after_freeing()  # One job fewer is paused, and a slot that is only being held may be taken.

    def allow_preemption(self, ticket: Ticket) -> None:
        """From now on a tenant's job may be stopped at any moment, which its task need not notice."""
        ticket.is_preemptible = ticket.tenant is not None

    def forbid_preemption(self, ticket: Ticket) -> Task[bool]:
        """Gives its `turn`, which it must wait for if it is stopped. Call this before any other move of its ticket."""
        with self._lock:
            ticket.is_preemptible = False
            if ticket.preempted_at is not None:  # Count its time so far, since a job that is killed gets no other turn.
                now = self._clock()
                ticket.preempted_seconds += now - ticket.preempted_at
                ticket.preempted_at = now
        return self.turn(ticket)

    def begin_storing(self, ticket: Ticket, size: int) -> None:
        """Gives up the job's slot, so that a slow vault delays no job that does not need it."""
        with self._lock:
            self._move(ticket, STORING)
            self._ledger.resize(ticket, size)
            self._dispatcher.no_new_workers = False
        self._after_freeing()

    def begin_answering(self, ticket: Ticket) -> None:
        """Frees all that the request holds, while `wait_until_empty` still waits for it."""
        with self._lock:
            if ticket.state < ANSWERING:
                self._move(ticket, ANSWERING)
            self._end_turn(ticket)
            self._dispatcher.no_new_workers = False
        self._after_freeing()

    def leave(self, ticket: Ticket) -> None:
        """Frees all that the request holds, in any state. It is safe to call twice."""
        if ticket.worker is None:
            with self._lock:
                if ticket.state is not DONE:
                    self._move(ticket, DONE)
                elif ticket.tenant is not None:  # Ctrl-C may have come just after that move.
                    self._dispatcher.review(ticket.share)
                self._end_turn(ticket)
                self._dispatcher.no_new_workers = False
        if ticket.worker is not None:  # It may have been granted one just before the lock was taken.
            assert self._workers is not None
            self._workers.discard(ticket)
            return self.leave(ticket)
        ticket.forget_task()
        return self._after_freeing()

    # Carrying out the decisions.

    def dispatch(self) -> None:
        """Makes every move that has become possible, and wakes the tickets that may go on."""
        if threading.get_ident() == threading.main_thread().ident:
            with suppress(threads.NoThreadError):
                return threads.start(self._dispatch_here)
        return self._dispatch_here()

    def _end_turn(self, ticket: Ticket) -> None:
        """Lets the next request of the ticket's session go on. It needs the lock, and is safe to call twice."""
        if ticket.session is None or (line := self._sessions.get(ticket.session)) is None:
            return
        line.pop(ticket, None)
        if not line:
            del self._sessions[ticket.session]
        elif (following := next(iter(line))).state is BEHIND:
            self._move(following, QUEUED if following.lane.nested else WAITING)

    def _after_freeing(self) -> None:
        count = self._count
        if count[QUEUED] or count[WAITING] or count[RESUMING] or self._watchers:
            self.dispatch()

    def _dispatch_here(self) -> None:
        woken, dispatcher = [], self._dispatcher
        with self._lock:
            dispatcher.wants_tick = False
            dispatcher.relieve_crowding()
            while ticket := dispatcher.run_next() or dispatcher.admit_next():
                if ticket.state is not QUEUED:
                    woken.append(ticket)
            if self._watchers:
                self._tell_watchers()
            if starts_ticking := dispatcher.wants_tick and not self._is_ticking:
                self._is_ticking = True
        for ticket in woken:
            ticket.wake()
        if starts_ticking:
            self._start_ticking()

    def _start_ticking(self) -> None:
        """Without a thread for this, slots change hands only when a job comes, waits or ends."""
        try:
            threads.start(self._tick)
        except threads.NoThreadError:
            self._is_ticking = False

    def _tick(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            self._dispatch_here()
            with self._lock:
                if not self._dispatcher.wants_tick:
                    self._is_ticking = False
                    return

    def _has_room(self, op: str, spare: float, tenant: str | None) -> bool:
        admission, ledger = self._admission, self._ledger
        if tenant is not None:
            return admission.has_room_for_tenant(ledger, self._tenants.get(tenant))
        has_room = admission.has_room(ledger, op, spare=spare, backlog=self.backlog())
        return has_room and admission.has_room_behind(ledger, op)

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
