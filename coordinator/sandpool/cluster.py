"""The library's door to a batch on a Dask cluster. It needs the `dask` extra; docs/cluster.md is the manual."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from sandpool.batch.jobs_file import plan_jobs_file
from sandpool.batch.results_file import Destination
from sandpool.batch.run import coordinator_for, run_plan
from sandpool.batch.tally import Tally
from sandpool.model.errors import invalid
from sandpool.model.limits import Limits
from sandpool.model.settings import Settings, checked_packages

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
    packages: Mapping[str, Sequence[_Path]] | None = None,
) -> dict[str, int]:
    """Runs a file of jobs on a Dask cluster, as `sandpool batch JOBS --out OUT --scheduler ...` does.

    A job that fails does not stop the batch, unless `fail_fast` is set: its failure is written as its result.

    Args:
        client: A `distributed.Client` that is open and is not asynchronous.
        jobs: A file of requests, one a line, in the form that `sandpool serve` takes.
        out: The file for the answers, which come one a line in the order of the jobs. A small file beside it, whose
            name ends in `.resume`, records which batch they belong to.
        languages: Any of "javascript" (or "js"), "jq" and "python"; or "all".
        resume: Keep the results that are already in `out`, and run only the other jobs.
        overwrite: Drop the results in `out`, and start again. If `out` exists, either this or `resume` is needed.
        fail_fast: Stop after the first job that fails.
        shared_sources: Have the Dask workers read sources and files themselves, at the same paths. By default they
            are read here and sent with each job, where they count against `max_input_bytes`.
        root: The folder under which requests may name files. By default they may name none.
        encoding: The encoding of sources that are files.
        vault: A folder in which to keep the output of each job that succeeds. By default nothing is kept.
        limits: The defaults for a job. They are also the most that a job may ask for, unless `max_limits` is given.
        max_limits: The most that a job may ask for.
        require_confinement: Refuse to run where seccomp cannot confine the workers.
        encoding_errors: "strict" refuses a source that does not decode, and "replace" reads each bad byte as U+FFFD.
        packages: What scripts may import, as for `Pool`. This machine and every Dask worker must have the same ones.

    Returns:
        How many results in `out` have each status, including those of an earlier run that was resumed.

    Raises:
        SandpoolError: The batch could not start, or could not go on. The results so far are kept for `resume`.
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
        packages={} if packages is None else checked_packages(packages),
    )
    destination = Destination(Path(out), resume=resume, overwrite=overwrite)
    plan, tally = plan_jobs_file(Path(jobs), settings, destination), Tally()
    coordinator = coordinator_for(settings, client, shared_sources)
    try:
        with closing(run_plan(coordinator, plan, destination, tally, fail_fast)) as turns:
            for _ in turns:
                pass
    finally:
        coordinator.close(cancel=True)
    return dict(tally.by_status)
