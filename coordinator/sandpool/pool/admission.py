"""The rules for whether the pool has room for a request, whichever door it came through.

A door only chooses what happens when there is none: it refuses the request, stops taking more, or lets it wait.

The requests that name no tenant have room of their own, and the tenants have as much again to share.
"""

from dataclasses import dataclass
from typing import NamedTuple

from sandpool.model.limits import MIB
from sandpool.model.tenants import is_within_share
from sandpool.pool.state import BEHIND, DERIVE, QUEUED, SERVING, WAITING, Ledger, Share

_MAY_BE_BEHIND = (DERIVE, "fork", "dump", "release")  # The ops that can name a session.
_ADMITTED = (QUEUED, BEHIND, SERVING)
# A tenant with nothing queued gets a place even when the others have filled the queue, up to this many more in all.
_FIRST_PLACES = 16_384
# It does until the tenants hold this many times `max_bytes`. One large request, such as a restore, can pass that alone.
_FIRST_BYTES_FACTOR = 4


class Backlog(NamedTuple):
    """The jobs that a door has admitted to run in frames.

    Attributes:
        jobs: How many have no ticket to stand for them. They wait for a frame, or behind the first job of one.
        size: The bytes of all that are unanswered, since a frame's ticket counts none.
    """

    jobs: int = 0
    size: int = 0


NO_BACKLOG = Backlog()


@dataclass(frozen=True, slots=True)
class Admission:
    max_queued_jobs: int
    max_bytes: int = 128 * MIB  # of other ops in progress and, when a job asks for room, of queued jobs too
    max_of_one_op: int = 16  # in progress at once, for each op that is not a job, since each may take a thread
    max_queued_per_tenant: int | None = None  # With None, a tenant may queue as many jobs as it leaves places free.

    def has_room(
        self, ledger: Ledger, op: str, *, weightless: bool = False, spare: float = 0.0, backlog: Backlog = NO_BACKLOG
    ) -> bool:
        """Whether one more request that names no tenant may be admitted.

        Its own size is not counted, so a large one cannot starve.

        Args:
            weightless: The request is part of one that was admitted, which has been counted with all of its bytes.
            spare: Answer yes only if this share of the queue is free as well.
            backlog: These count as queued too.
        """
        own = ledger.unnamed
        # Queued jobs keep out only other jobs, so that a backlog can still be asked about, and the vault still be used.
        held = own.bytes[SERVING] + (own.bytes[QUEUED] + backlog.size if op == DERIVE else 0)
        if not weightless and held >= self.max_bytes:
            return False
        if op == DERIVE:
            return own.count[QUEUED] + backlog.jobs + int(spare * self.max_queued_jobs) < self.max_queued_jobs
        return sum(len(line) for lane, line in own.lines[SERVING].items() if lane.op == op) < self.max_of_one_op

    def has_room_behind(self, ledger: Ledger, op: str) -> bool:
        """Whether a door may take another request, given those that wait for an earlier one of their session.

        They have a bound of their own, since they must never keep out the very request that they are waiting for.
        """
        if op not in _MAY_BE_BEHIND:
            return True
        return ledger.unnamed.count[BEHIND] < self.max_queued_jobs and ledger.unnamed.bytes[BEHIND] < self.max_bytes

    def may_queue(self, ledger: Ledger, share: Share) -> bool:
        """Whether one more of a tenant's jobs may be queued. One that may not still gets a slot when its turn comes."""
        return self._fits(ledger, share.count[QUEUED], share.bytes[QUEUED])

    def has_room_for_tenant(self, ledger: Ledger, share: Share | None) -> bool:
        """Whether a door may take another request of this tenant, which has no share unless it has requests here."""
        if share is None:
            return self._fits(ledger, 0, 0)
        states = (*_ADMITTED, WAITING)
        return self._fits(ledger, sum(share.count[each] for each in states), sum(share.bytes[each] for each in states))

    def _fits(self, ledger: Ledger, count: int, size: int) -> bool:
        taken, bytes_taken = ledger.tenants_count(*_ADMITTED), ledger.tenants_bytes(*_ADMITTED)
        if count == 0:
            return taken < self.max_queued_jobs + _FIRST_PLACES and bytes_taken < _FIRST_BYTES_FACTOR * self.max_bytes
        if not is_within_share(size, bytes_taken, self.max_bytes):
            return False
        if self.max_queued_per_tenant is None:
            return is_within_share(count, taken, self.max_queued_jobs)
        return count < self.max_queued_per_tenant and taken < self.max_queued_jobs
