"""The one rule for whether the pool has room for a request, whichever door it came through.

A door only chooses what happens when there is none: it refuses the request, stops taking more, or lets it wait.
"""

from dataclasses import dataclass

from sandpool.model.limits import MIB
from sandpool.pool.state import DERIVE, QUEUED, SERVING, Ledger


@dataclass(frozen=True, slots=True)
class Admission:
    max_queued_jobs: int
    max_bytes: int = 128 * MIB  # of queued jobs and of other ops in progress, together
    max_of_one_op: int = 16  # in progress at once, for each op that is not a job, since each may take a thread

    def has_room(self, ledger: Ledger, op: str, *, weightless: bool = False, spare: float = 0.0) -> bool:
        """Whether one more request may be admitted. Its own size is not counted, so a large one cannot starve.

        Args:
            weightless: The request is part of one that was admitted, which has been counted with all of its bytes.
            spare: Answer yes only if this share of the queue is free as well.
        """
        if not weightless and ledger.bytes[QUEUED] + ledger.bytes[SERVING] >= self.max_bytes:
            return False
        if op == DERIVE:
            return ledger.count[QUEUED] + int(spare * self.max_queued_jobs) < self.max_queued_jobs
        return sum(len(line) for lane, line in ledger.lines[SERVING].items() if lane.op == op) < self.max_of_one_op
