"""Which idle worker a job is given. A worker may still hold a layer, which saves sending that again."""

from collections.abc import Sequence

from sandpool.pool.processes.worker import Worker
from sandpool.pool.state import Ticket


def choose(idle: Sequence[Worker], ticket: Ticket, isolates_tenants: bool) -> int | None:
    """Returns the index of the best worker, or None if none will do. The last was used most recently.

    Best is one that holds this layer; then one that holds none; then the one that was used longest ago. Where tenants
    are isolated, it must have served this tenant or nobody, and the jobs that name none count as one tenant.
    """
    newest_first: Sequence[int] = range(len(idle) - 1, -1, -1)
    if isolates_tenants:
        newest_first = [at for at in newest_first if not idle[at].has_served or idle[at].tenant == ticket.tenant]
    if (resident := ticket.resident) is not None:
        for index in newest_first:
            if idle[index].holds(resident.latest) and not (idle[index].is_dedicated and resident.needs_image):
                return index
    for index in newest_first:
        if not idle[index].has_layer:
            return index
    return next((index for index in reversed(newest_first) if not idle[index].is_dedicated), None)
