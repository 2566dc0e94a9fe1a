"""The path of every batch, on one machine or a cluster."""

from collections.abc import Generator
from typing import Any

from sandpool.batch.ordered import Window
from sandpool.batch.plan import Plan
from sandpool.batch.remote import MOST_RUNNING, RemoteCoordinator
from sandpool.batch.results_file import Destination
from sandpool.batch.tally import Tally
from sandpool.coordinator import Coordinator
from sandpool.settings import Settings


def coordinator_for(settings: Settings, client: Any, shared_sources: bool) -> Coordinator:
    """One that runs its jobs here, or on the cluster of a Dask client. The caller closes it, with `cancel`."""
    return Coordinator(settings) if client is None else RemoteCoordinator(settings, client, shared_sources)


def record(
    coordinator: Coordinator, plan: Plan, destination: Destination, tally: Tally, fail_fast: bool
) -> Generator[None, None, None]:
    """Appends each missing result. It yields before the first job starts, then several times a second.

    Whenever it yields, the file holds just what `tally` has counted, and closing it leaves a batch that resumes.
    """
    remote = coordinator if isinstance(coordinator, RemoteCoordinator) else None
    # Twice the workers, since the window is refilled only when half of it has ended.
    most_running = MOST_RUNNING if remote else coordinator.settings.max_queue + 2 * coordinator.scheduler.slots
    items = plan.items()
    with destination.open(plan, items, tally) as results:
        yield
        for turn in Window(coordinator, most_running).turns(items):
            lines, stop = [], False
            for line, verdict in turn:
                lines.append(line)
                tally.add(verdict)
                if stop := fail_fast and verdict.failed:
                    break
            results.write(b"".join(lines))
            if stop:
                return
            if remote:
                remote.check()
            yield
