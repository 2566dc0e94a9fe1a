"""The library's door to a batch on a Dask cluster. It needs the `dask` extra; docs/batch.md is the manual."""

import os
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from sandpool.batch.jobs_file import plan_jobs_file
from sandpool.batch.results_file import Destination
from sandpool.batch.run import coordinator_for, record
from sandpool.batch.tally import Tally
from sandpool.model.errors import invalid
from sandpool.model.limits import Limits
from sandpool.model.settings import Settings

if TYPE_CHECKING:
    from distributed import Client

__all__ = ["run_batch"]
_Path = str | os.PathLike[str]


def run_batch(
    client: "Client",
    jobs: _Path,
    out: _Path,
    *,
    languages: Iterable[str] | str,
    resume: bool = False,
    overwrite: bool = False,
    fail_fast: bool = False,
    shared_sources: bool = False,
    root: _Path | None = None,
    encoding: str = "utf-8",
    vault: _Path | None = None,
    limits: Limits | None = None,
    max_limits: Limits | None = None,
    require_confinement: bool = False,
    encoding_errors: str = "strict",
) -> dict[str, int]:
    """Does what `sandpool batch JOBS --out OUT --scheduler ...` does, and returns the results' counts by status.

    A job's failure is its result. What stops the batch raises a SandpoolError, and leaves it ready to resume.
    """
    if getattr(client, "asynchronous", True) or client.status != "running":
        raise invalid("run_batch needs a distributed.Client that is open, and is not asynchronous")
    settings = Settings(
        enable=tuple(languages.replace(",", " ").split() if isinstance(languages, str) else languages),
        root=None if root is None else Path(root),
        encoding=encoding,
        encoding_errors=encoding_errors,
        vault=None if vault is None else Path(vault),
        limits=limits or Limits(),
        max_limits=max_limits or Limits(),
        require_confinement=require_confinement,
    )
    destination = Destination(Path(out), resume=resume, overwrite=overwrite)
    plan, tally = plan_jobs_file(Path(jobs), settings, destination), Tally()
    coordinator = coordinator_for(settings, client, shared_sources)
    try:
        with closing(record(coordinator, plan, destination, tally, fail_fast)) as turns:
            for _ in turns:
                pass
    finally:
        coordinator.close(cancel=True)
    return dict(tally.by_status)
