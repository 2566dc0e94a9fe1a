"""Decides which request goes on next, and whose slot it takes. There is no I/O or lock here, and the clock is given.

Without tenants, jobs go in order of arrival. With them, the share that has used the least goes first, and if no slot is
free and another share owes it one (see `fairness.py`), it gets one at once, in the first of these ways that can be had:

1. It takes a slot that is only being held for a script that waits for a tool.
2. A tenant's running job is *preempted*: its worker is stopped until it has a slot again.
3. It runs beside the others, as the one job more than there are slots. A job that names no tenant never does.
"""

import math
from collections.abc import Callable
from typing import Protocol

from sandpool.model.limits import MIB
from sandpool.model.tenants import RESERVE, is_within_share
from sandpool.pool.admission import Admission
from sandpool.pool.fairness import Fairness
from sandpool.pool.state import (
    DERIVE,
    HOLDING,
    PAUSED,
    QUEUED,
    RESUMING,
    RUNNING,
    SERVING,
    STORING,
    WAITING,
    Lane,
    Ledger,
    Share,
    State,
    Ticket,
)

# Each paused job keeps its process. Past this many, new jobs stay queued, unless a tool started them. The tenants have
# as many again to share, among which their preempted jobs count.
MAX_PAUSED = 128
# Each job that is storing keeps its output and a thread. Past either of these, jobs that would store stay queued.
MAX_STORING, MAX_STORING_BYTES = 16, 128 * MIB
MAX_TENANTS_SERVING = 32  # The tenants' other ops that are in progress, such as dumps. Each may take a thread.


class WorkerSupply(Protocol):
    """What the scheduler needs of a runner's workers. None of these may block."""

    def has_idle(self) -> bool:
        """Whether any worker is idle. If it is of another language, closing it makes room to start one."""

    def assign(self, ticket: Ticket) -> None:
        """Sets `ticket.worker` to an idle worker, if there is one."""

    def discard(self, ticket: Ticket) -> None:
        """Ends `ticket.worker`, whatever state it is in."""


class Dispatcher:
    """Only a `Scheduler` uses it, with its lock held.

    Attributes:
        unproven: The languages whose jobs must stay queued.
        no_new_workers: No worker can be started until some job ends.
        last_to_start: Jobs that arrived after this one must stay queued.
        wants_tick: The last decision may change as time passes, even if nothing else happens.
    """

    def __init__(
        self,
        slots: int,
        admission: Admission,
        workers: WorkerSupply | None,
        max_running_per_tenant: int | None,
        clock: Callable[[], float],
    ) -> None:
        self._slots, self._admission, self._workers, self._clock = slots, admission, workers, clock
        self._max_running_per_tenant = max_running_per_tenant or math.inf
        self.ledger = Ledger()
        self.fairness = Fairness(self.ledger, slots)
        self._count, self._unnamed, self._tenants = self.ledger.count, self.ledger.unnamed, self.fairness.tenants
        # The shares that were refused a new job for their number of paused ones, which bounds how many there can be.
        self._short_of_processes: dict[Share, None] = {}
        self.unproven: set[str] = set()
        self.no_new_workers = self.wants_tick = False
        self.last_to_start: float = math.inf

    def move(self, ticket: Ticket, state: State) -> None:
        if self._tenants and (ticket.state in (RUNNING, HOLDING)) != (state in (RUNNING, HOLDING)):
            self.fairness.advance(self._clock())
        self.ledger.move(ticket, state)
        if ticket.tenant is not None:
            self.review(ticket.share)

    def review(self, share: Share) -> None:
        """Queues as many of a tenant's waiting jobs as it now has room for, and lists it for its next turn."""
        if share.tenant is None:
            return
        while share.count[WAITING] and self._admission.may_queue(self.ledger, share):
            if (ticket := share.first(WAITING, _is_job)) is None:
                break
            self.ledger.move(ticket, QUEUED)
        self.fairness.review(share)

    def has_free_slot(self) -> bool:
        return self._count[RUNNING] + self._count[HOLDING] < self._slots

    def may_admit(self, ticket: Ticket) -> bool:
        lane = ticket.lane
        # A batch op was admitted with its steps, and runs only a few at once. If they had to wait for room, they could
        # be waiting for jobs that a door holds back until the batch has been answered.
        if lane.is_preadmitted and lane.op == DERIVE:
            return True
        if ticket.tenant is None:
            return self._admission.has_room(self.ledger, lane.op, weightless=lane.is_preadmitted)
        if lane.op == DERIVE:
            return self._admission.may_queue(self.ledger, ticket.share)
        return is_within_share(ticket.share.count[SERVING], self.ledger.tenants_count(SERVING), MAX_TENANTS_SERVING)

    def admit(self, ticket: Ticket) -> None:
        self.move(ticket, QUEUED if ticket.lane.op == DERIVE else SERVING)
        if ticket.lane.is_preadmitted:
            self.ledger.put_in_order(ticket)

    def admit_next(self) -> Ticket | None:
        """Admits one waiting request, if any may be."""
        ticket = self._unnamed.first(WAITING, self.may_admit) if self._unnamed.count[WAITING] else None
        may_serve = self._tenants and self.ledger.tenants_count(SERVING) < RESERVE * MAX_TENANTS_SERVING
        if ticket is None and may_serve and (share := self.fairness.least_served(_is_other_op, self.may_admit)):
            ticket = share.first(WAITING, lambda waiting: not _is_job(waiting))
        if ticket:
            self.admit(ticket)
        return ticket

    def may_start(self, ticket: Ticket) -> bool:
        """Whether a new job may take a slot, if one is free."""
        if ticket.tenant is not None:
            return self._is_open_to_tenants(ticket.lane) and self._tenant_may_start(ticket)
        lane = ticket.lane
        return (
            self._is_open(lane)
            and not self._is_held_back(ticket)
            and (lane.nested or self._unnamed.count[PAUSED] < MAX_PAUSED)
        )

    def _is_held_back(self, ticket: Ticket) -> bool:
        return ticket.order > self.last_to_start and not ticket.lane.is_never_held_back

    def _is_open(self, lane: Lane) -> bool:
        if lane.op != DERIVE or lane.language in self.unproven:
            return False
        if self.no_new_workers and not lane.nested and self._workers and not self._workers.has_idle():
            return False
        return not lane.stores or (
            self._count[STORING] < MAX_STORING and self.ledger.bytes[STORING] < MAX_STORING_BYTES
        )

    def _is_open_to_tenants(self, lane: Lane | None) -> bool:
        if lane is None:
            return True
        if self.last_to_start < 0 and not lane.is_never_held_back:
            return False
        paused = self.ledger.tenants_count(PAUSED, RESUMING)
        return self._is_open(lane) and (lane.nested or paused < RESERVE * MAX_PAUSED)

    def _tenant_may_start(self, ticket: Ticket) -> bool:
        if self._is_held_back(ticket):
            return False
        if ticket.lane.nested:  # It passes both bounds, since one of the jobs that they count may be waiting for it.
            return True
        share = ticket.share
        if not is_within_share(_paused(share), self.ledger.tenants_count(PAUSED, RESUMING), MAX_PAUSED):
            self._short_of_processes[share] = None
            return False
        return share.slots + _paused(share) < self._max_running_per_tenant

    def _offer_those_with_room(self) -> None:
        """Another tenant's job may have made room for a share that was passed over."""
        taken = self.ledger.tenants_count(PAUSED, RESUMING)
        for share in [each for each in self._short_of_processes if is_within_share(_paused(each), taken, MAX_PAUSED)]:
            self.fairness.offer(share)
            del self._short_of_processes[share]

    def hold_back_after(self, order: float) -> None:
        before, self.last_to_start = self.last_to_start, order
        if order > before >= 0:  # Any tenant may have been passed over for this.
            for share in self._tenants.values():
                self.fairness.offer(share)

    def run_next(self) -> Ticket | None:
        """Gives one waiting job a slot, if any can have one."""
        if self._tenants:
            ticket = self._next_by_share()
        elif self._count[RUNNING] < self._slots and (ticket := self._next_of(self._unnamed)):
            ticket = ticket if self.has_free_slot() or self._take_held_slot(ticket, self._unnamed) else None
        else:
            return None
        if ticket:
            self.grant(ticket)
        return ticket

    def start_alone(self, ticket: Ticket) -> bool:
        """Gives a new job a slot, if one is free and no other job waits. Most jobs come this way."""
        count = self._count
        if count[QUEUED] or count[WAITING] or count[RESUMING] or count[RUNNING] + count[HOLDING] >= self._slots:
            return False
        if not self.may_start(ticket):
            return False
        if self._workers is not None:
            self._workers.assign(ticket)
        (self.move if self._tenants else self.ledger.move)(ticket, RUNNING)
        return True

    def grant(self, ticket: Ticket) -> None:
        """The move comes last, since the job's task looks at its state without the lock, and may go on at once."""
        if ticket.preempted_at is not None:
            ticket.preempted_seconds += self._clock() - ticket.preempted_at
            ticket.preempted_at = None
            if worker := ticket.worker:
                worker.go_on()
        elif self._workers is not None and ticket.worker is None:
            self._workers.assign(ticket)
        self.move(ticket, RUNNING)

    def _next_of(self, share: Share) -> Ticket | None:
        if share.count[RESUMING]:
            return share.first(RESUMING)
        ticket = share.first(QUEUED, self.may_start)
        if ticket is None and share.count[WAITING]:
            # The queue is full of jobs that cannot start, as when they wait for the vault or for their language.
            ticket = share.first(WAITING, self.may_start)
        return ticket

    def _take_held_slot(self, ticket: Ticket, share: Share) -> bool:
        """Within a share, a held slot is kept from new jobs, unless a tool started them."""
        if not share.count[HOLDING]:
            return False
        if share is ticket.share:
            may_take = ticket.state is RESUMING
        else:
            may_take = self.fairness.standing(ticket.share) < self.fairness.standing(share)
        if (may_take or ticket.lane.nested) and (holder := share.first(HOLDING)):
            self.move(holder, PAUSED)
            return True
        return False

    def _next_by_share(self) -> Ticket | None:
        fairness, unnamed = self.fairness, self._unnamed
        fairness.advance(self._clock())
        if self._short_of_processes:
            self._offer_those_with_room()
        share = fairness.least_served(self._is_open_to_tenants, self._tenant_may_start)
        ticket = self._next_of(share) if share else None
        if unnamed.count[RUNNING] < self._slots and (own := self._next_of(unnamed)):
            if unnamed.slots == self._slots:  # It cannot have one more, so the tenants lose nothing by this.
                ticket = own if self._take_held_slot(own, unnamed) else ticket
                if ticket is own:
                    return ticket
            elif share is None or fairness.standing(unnamed) <= fairness.standing(share):
                ticket = own
        if ticket and (self.has_free_slot() or self._make_way_for(ticket)):
            return ticket
        has_rivals = len(self._tenants) > 1 or unnamed.present > 0
        self.wants_tick = (ticket is not None and has_rivals) or self._is_crowded()
        return None

    def _is_crowded(self) -> bool:
        return self._count[RUNNING] + self._count[HOLDING] > self._slots

    def _make_way_for(self, ticket: Ticket) -> bool:
        if any(self._take_held_slot(ticket, share) for share in self.fairness.holders()):
            return True
        debtors = self.fairness.debtors(ticket.share, ticket.share.slots)
        if any(map(self._preempt, debtors)):
            return True
        return bool(debtors) and ticket.tenant is not None and not self._is_crowded()

    def relieve_crowding(self) -> None:
        """A job runs beside the others only until one can be preempted whose share is then owed nothing."""
        fairness = self.fairness
        if self._tenants and self._is_crowded() and self._unnamed.slots < self._slots:
            fairness.advance(self._clock())
            furthest_first = sorted(fairness.holders(), key=fairness.standing, reverse=True)
            any(self._preempt(share) for share in furthest_first if not fairness.debtors(share, share.slots - 1))

    def _preempt(self, share: Share) -> bool:
        """Stops the share's latest job that can be stopped, so that its earlier ones end sooner."""
        candidates = [ticket for ticket in share.tickets(RUNNING) if ticket.is_preemptible]
        if not candidates:
            return False
        ticket = max(candidates, key=lambda candidate: candidate.order)
        if worker := ticket.worker:
            worker.stop()
        ticket.preempted_at = self._clock()
        self.move(ticket, RESUMING)
        return True


def _paused(share: Share) -> int:
    return share.count[PAUSED] + share.count[RESUMING]


def _is_job(ticket: Ticket) -> bool:
    return ticket.lane.op == DERIVE


def _is_other_op(lane: Lane | None) -> bool:
    return lane is not None and lane.op != DERIVE
