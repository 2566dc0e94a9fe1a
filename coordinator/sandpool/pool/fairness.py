"""How tenants share the slots: whoever has used the least time in them goes next. There is no I/O, lock or clock here.

A share's `used` grows by a second for each second that it holds a slot. It is compared only with other shares', above a
moving `floor`. A tenant that has been quiet starts at the floor, so its job goes ahead of those who have been busy, but
it cannot save up more than that lead.
"""

import heapq
import itertools
from collections import OrderedDict
from collections.abc import Callable, Iterator

from sandpool.pool.state import QUEUED, RESUMING, RUNNING, WAITING, Lane, Ledger, Share, Ticket

# A slot is taken from a share only if that is this far ahead. So two tenants that both flood swap about this often.
QUANTUM = 0.01
MAX_LEAD = (
    0.2  # No tenant is further above the floor. A quiet tenant can thus have this much time before it must share.
)
_REMEMBER_SECONDS = 1.0  # A tenant's use is kept this long after its last request, or pausing between jobs would pay.


class Fairness:
    """The shares of the tenants that have requests in the pool. No step takes longer as there are more of them.

    Attributes:
        tenants: Those shares, by name. While it is empty, nothing here needs to be called but `share_of`.
    """

    def __init__(self, ledger: Ledger, slots: int) -> None:
        self._ledger, self._slots = ledger, slots
        self.tenants: dict[str, Share] = {}
        self._floor = self._now = 0.0
        self._in_slots: dict[Share, None] = {}  # The tenants' shares that hold a slot, or lately did.
        self._idle: OrderedDict[str, tuple[float, float]] = OrderedDict()  # When each left, and what it had used.
        # For each lane, the shares that have a ticket waiting in it, with the least used first. None stands for the
        # jobs that wait to resume. An entry is checked only when it is at the top, and may be out of date until then.
        self._heaps: dict[Lane | None, list[tuple[float, int, Share]]] = {}
        self._numbers = itertools.count()

    @property
    def remembered(self) -> int:
        return len(self.tenants) + len(self._idle)

    def share_of(self, tenant: str, now: float) -> Share:
        if (share := self.tenants.get(tenant)) is None:
            if not self.tenants:  # Nobody was counting, so jobs that are running are taken to have been there long.
                self._now, self._floor = now, 0.0
                self._ledger.unnamed.used = MAX_LEAD if self._ledger.unnamed.slots else 0.0
            _, used = self._idle.pop(tenant, (now, self._floor))
            share = self.tenants[tenant] = Share(tenant, max(used, self._floor))
        return share

    def holders(self) -> Iterator[Share]:
        """The shares that hold a slot."""
        return (share for share in (self._ledger.unnamed, *self._in_slots) if share.slots)

    def advance(self, now: float) -> None:
        """Charges each share for its slots since the last call. Call this before a slot changes hands."""
        seconds, self._now = now - self._now, now
        holders = list(self.holders())
        held = sum(share.slots for share in holders)
        # The floor rises at half the pace of the average share, so that an endless run of newcomers starves nobody.
        floor = self._floor + seconds * held / (2 * (len(self.tenants) + 1))
        for share in holders:
            share.used = max(share.used, self._floor) + seconds * share.slots
            if share.tenant is not None:
                floor = max(floor, share.used - MAX_LEAD)
            else:  # Its jobs cannot be preempted, so it could drag the floor up past every tenant.
                share.used = min(share.used, floor + 2 * MAX_LEAD)
            for ticket in share.tickets(RUNNING) if held > self._slots else ():
                ticket.crowded_seconds += seconds
        self._floor = floor
        while self._idle and next(iter(self._idle.values()))[0] < now - _REMEMBER_SECONDS:
            self._idle.popitem(last=False)

    def review(self, share: Share) -> None:
        """Call this after a move of one of a tenant's tickets. It is safe to call twice."""
        assert share.tenant is not None
        if share.slots:
            self._in_slots[share] = None
        else:
            self._in_slots.pop(share, None)
        if share.present:
            self.offer(share)
        elif self.tenants.get(share.tenant) is share:
            self._idle[share.tenant] = self._now, share.used
            del self.tenants[share.tenant]
            if not self.tenants:
                self._idle.clear()
                self._heaps.clear()

    def offer(self, share: Share) -> None:
        """Lists the share in each lane where it has a ticket waiting."""
        lanes: list[Lane | None] = [None] if share.count[RESUMING] else []
        for state in (QUEUED, WAITING):
            if share.count[state]:
                lanes += [lane for lane, line in share.lines[state].items() if line]
        for lane in lanes:
            if lane not in share.offered:
                heapq.heappush(self._heaps.setdefault(lane, []), (share.used, next(self._numbers), share))
                share.offered.add(lane)

    def least_served(self, is_open: Callable[[Lane | None], bool], may_go: Callable[[Ticket], bool]) -> Share | None:
        """Of the tenants with a ticket that may go on, the one that has used the least.

        Args:
            is_open: Whether any ticket of a lane could go on now.
            may_go: Whether this new ticket could, in an open lane. A share for which that is false is passed over until
                it is offered again, as it is after each move of one of its own tickets.
        """
        tops = (self._top(lane, may_go) for lane, heap in self._heaps.items() if heap and is_open(lane))
        return min(filter(None, tops), default=(0, 0, None))[2]

    def _top(self, lane: Lane | None, may_go: Callable[[Ticket], bool]) -> tuple[float, int, Share] | None:
        heap = self._heaps[lane]
        while heap:
            used, _, share = heap[0]
            if lane is None:
                wants_turn = share.count[RESUMING] > 0
            else:
                line = share.lines[QUEUED].get(lane) or share.lines[WAITING].get(lane)
                wants_turn = bool(line and may_go(next(iter(line))))
            if not wants_turn:
                share.offered.discard(lane)
                heapq.heappop(heap)
            elif used == share.used:
                return heap[0]
            else:
                heapq.heapreplace(heap, (share.used, next(self._numbers), share))
        return None

    def standing(self, share: Share) -> float:
        """What the share has used, which never counts as less than the floor."""
        return max(share.used, self._floor)

    def debtors(self, share: Share, slots: int) -> list[Share]:
        """The shares that owe this one a slot while it has so many, with the one that is furthest ahead first.

        Each slot that a share holds counts as a quantum that it is about to use, which keeps an even split steady.
        """

        def lead(other: Share) -> float:
            return self.standing(other) - self.standing(share) + QUANTUM * (other.slots - 1 - slots)

        return sorted((other for other in self.holders() if lead(other) > QUANTUM), key=lead, reverse=True)
