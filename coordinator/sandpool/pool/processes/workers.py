"""The workers of every enabled language, as the scheduler sees them."""

from collections.abc import Iterable

from sandpool.model.limits import Bounds
from sandpool.model.settings import Settings
from sandpool.pool.processes.group import WorkerGroup
from sandpool.pool.state import Ticket


class Workers:
    """A `scheduler.WorkerSupply`."""

    def __init__(self, languages: Iterable[str], settings: Settings, ceiling: Bounds, slots: int) -> None:
        self.groups = {name: WorkerGroup(name, settings, ceiling, slots, self._close_idle) for name in languages}

    def has_idle(self) -> bool:
        return any(group.has_idle() for group in self.groups.values())

    def assign(self, ticket: Ticket) -> None:
        self.groups[ticket.lane.language].assign(ticket)

    def discard(self, ticket: Ticket) -> None:
        self.groups[ticket.lane.language].discard(ticket)

    def close(self) -> None:
        for group in self.groups.values():
            group.close()

    def _close_idle(self) -> bool:
        closed = [group.close_idle() for group in self.groups.values()]
        return any(closed)
