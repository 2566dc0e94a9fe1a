"""The one rule for whether the pool has room for a request, whichever door it came through.

A door only chooses what happens when there is none: it refuses the request, stops taking more, or lets it wait.
"""

from dataclasses import dataclass

from sandpool.model.limits import MIB
from sandpool.pool.state import BEHIND, DERIVE, QUEUED, SERVING, Ledger

_MAY_BE_BEHIND = (DERIVE, "fork", "dump", "release")  # The ops that can name a session.


@dataclass(frozen=True, slots=True)
class Admission:
    max_queued_jobs: int
    max_bytes: int = 128 * MIB  # of other ops in progress and, when a job asks for room, of queued jobs too
    max_of_one_op: int = 16  # in progress at once, for each op that is not a job, since each may take a thread

    def has_room(self, ledger: Ledger, op: str, *, weightless: bool = False, spare: float = 0.0) -> bool:
        """Whether one more request may be admitted. Its own size is not counted, so a large one cannot starve.

        Args:
            weightless: The request is part of one that was admitted, which has been counted with all of its bytes.
            spare: Answer yes only if this share of the queue is free as well.
        """
        # Queued jobs keep out only other jobs, so that a backlog can still be asked about, and the vault still be used.
        held = ledger.bytes[SERVING] + (ledger.bytes[QUEUED] if op == DERIVE else 0)
        if not weightless and held >= self.max_bytes:
            return False
        if op == DERIVE:
            return ledger.count[QUEUED] + int(spare * self.max_queued_jobs) < self.max_queued_jobs
        return sum(len(line) for lane, line in ledger.lines[SERVING].items() if lane.op == op) < self.max_of_one_op

    def has_room_behind(self, ledger: Ledger, op: str) -> bool:
        """Whether a door may take another request, given those that wait for an earlier one of their session.

        They have a bound of their own, since they must never keep out the very request that they are waiting for.
        """
        if op not in _MAY_BE_BEHIND:
            return True
        return ledger.count[BEHIND] < self.max_queued_jobs and ledger.bytes[BEHIND] < self.max_bytes
