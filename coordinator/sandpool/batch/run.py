"""Runs a batch's plan into its results file, on one machine or on a cluster."""

from collections.abc import Generator
from contextlib import closing
from functools import partial
from typing import Any

from sandpool.batch.ordered import OrderedRun
from sandpool.batch.plan import Plan
from sandpool.batch.results_file import Destination
from sandpool.batch.tally import Tally
from sandpool.model.settings import Settings
from sandpool.service.coordinator import Coordinator


def coordinator_for(settings: Settings, client: Any, shared_sources: bool) -> Coordinator:
    """Returns a coordinator that runs jobs on the cluster of a Dask client, or on this machine if `client` is None.

    The caller must close it with `cancel=True`.
    """
    if client is None:
        return Coordinator(settings)
    from sandpool.runners.dask import DaskRunner

    return Coordinator(settings, partial(DaskRunner, client=client, shared_sources=shared_sources))


def run_plan(
    coordinator: Coordinator, plan: Plan, destination: Destination, tally: Tally, fail_fast: bool
) -> Generator[None, None, None]:
    """Runs the items that have no result yet, and appends their answers to the results file.

    It yields before the first job starts, and then several times a second. At each yield the file holds exactly what
    `tally` has counted, so closing the generator leaves a batch that can be resumed.
    """
    items = plan.items()
    with destination.open(plan, items, tally) as results, closing(OrderedRun(coordinator).turns(items)) as turns:
        yield
        if plan.prepare and tally.done < plan.total:
            yield from plan.prepare(coordinator)
        for turn in turns:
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
