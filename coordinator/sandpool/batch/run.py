"""The path of every batch, on one machine or a cluster."""

from collections.abc import Generator
from functools import partial
from typing import Any

from sandpool.batch.ordered import Window
from sandpool.batch.plan import Plan
from sandpool.batch.results_file import Destination
from sandpool.batch.tally import Tally
from sandpool.model.settings import Settings
from sandpool.service.coordinator import Coordinator


def coordinator_for(settings: Settings, client: Any, shared_sources: bool) -> Coordinator:
    """One that runs its jobs here, or on the cluster of a Dask client. The caller closes it, with `cancel`."""
    if client is None:
        return Coordinator(settings)
    from sandpool.runners.dask import DaskRunner

    return Coordinator(settings, partial(DaskRunner, client=client, shared_sources=shared_sources))


def record(
    coordinator: Coordinator, plan: Plan, destination: Destination, tally: Tally, fail_fast: bool
) -> Generator[None, None, None]:
    """Appends each missing result. It yields before the first job starts, then several times a second.

    Whenever it yields, the file holds just what `tally` has counted, and closing it leaves a batch that resumes.
    """
    items = plan.items()
    with destination.open(plan, items, tally) as results:
        yield
        for turn in Window(coordinator).turns(items):
            lines, stop = [], False
            for line, verdict in turn:
                lines.append(line)
                tally.add(verdict)
                if stop := fail_fast and verdict.failed:
                    break
            results.write(b"".join(lines))
            if stop:
                return
            coordinator.runner.raise_if_broken()
            yield
