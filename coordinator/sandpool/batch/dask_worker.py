"""What runs on a Dask worker: chunks of jobs, in a pool that stays warm between them."""

import dataclasses
import pickle
import threading
import time
from typing import NamedTuple

from sandpool.coordinator import Coordinator
from sandpool.errors import UnavailableError
from sandpool.failure import NO_ADAPTER, Failure
from sandpool.job import Job
from sandpool.limits import MIB, Limits
from sandpool.result import Result
from sandpool.settings import Settings

# A chunk gives its remaining jobs back past either of these, so that a run of slow or wordy jobs is shared out.
_MOST_SECONDS = 1.0
_MOST_OUTPUT_BYTES = 4 * MIB
_IDLE_SECONDS = 60.0  # then a pool is closed, as its submitter may have been killed
# These cross the network as pickles, which hold fields by position: another release's would be misread.
_SHAPES = tuple(field.name for shape in (Settings, Limits, Job, Result, Failure) for field in dataclasses.fields(shape))


class Chunk:
    """Opaque to Dask, which looks for its own keys in the arguments that it knows, and may log their repr."""

    def __init__(self, batch: str, settings: Settings, jobs: list[Job]) -> None:
        self.batch, self.shapes, self.payload = batch, _SHAPES, pickle.dumps((settings, jobs))


class Ran(NamedTuple):
    """The results of a chunk's first jobs, at least one."""

    results: list[Result]
    seconds: float


class _Pool:
    """The pool of one batch on one Dask worker. The scheduler knows nothing of it, so a new worker needs no setup."""

    def __init__(self, key: tuple[str, str], settings: Settings) -> None:
        self.coordinator = Coordinator(settings)
        self.users, self.last_used = 0, time.monotonic()
        self.released = threading.Event()
        threading.Thread(target=self._close_when_idle, args=(key,), name="sandpool-idle", daemon=True).start()

    def _close_when_idle(self, key: tuple[str, str]) -> None:
        while not self.released.wait(_IDLE_SECONDS / 4):
            with _lock:
                idle = not self.users and time.monotonic() - self.last_used > _IDLE_SECONDS and _pools.get(key) is self
                if idle:
                    del _pools[key]
            if idle:
                self.close()

    def close(self) -> None:
        self.released.set()
        self.coordinator.close(cancel=True)


_lock = threading.Lock()
_pools: dict[tuple[str, str], _Pool] = {}


def _unusable(address: str, reason: str, why: str) -> UnavailableError:
    return UnavailableError(Failure(NO_ADAPTER, reason, f"on the Dask worker {address}, {why}"))


def run_chunk(chunk: Chunk) -> Ran:
    """One job at a time, on the task's own thread: a Dask worker runs as many scripts as it has threads."""
    from distributed import get_worker

    worker = get_worker()
    if chunk.shapes != _SHAPES:
        raise _unusable(worker.address, "version_mismatch", "sandpool is another release than the submitter's")
    settings, jobs = pickle.loads(chunk.payload)
    with _lock:
        if (pool := _pools.get(key := (chunk.batch, worker.address))) is None:
            pool = _pools[key] = _Pool(key, dataclasses.replace(settings, workers=worker.state.nthreads))
        pool.users += 1
    try:
        return _run(pool.coordinator, jobs, worker.address)
    finally:
        with _lock:
            pool.users, pool.last_used = pool.users - 1, time.monotonic()


def _run(coordinator: Coordinator, jobs: list[Job], address: str) -> Ran:
    results, size, began = [], 0, time.monotonic()
    for job in jobs:
        results.append(result := coordinator.run(job))
        if result.failure and result.failure.kind == NO_ADAPTER:
            # The machine's fault, not the job's. As a result it would be final, and this worker would fail most jobs.
            raise _unusable(address, result.failure.reason, result.failure.message)
        size += len(result.stdout_bytes) + len(result.stderr_bytes) + len(result.value_json or b"")
        if size > _MOST_OUTPUT_BYTES or time.monotonic() - began > _MOST_SECONDS:
            break
    return Ran(results, time.monotonic() - began)


async def release(batch: str) -> None:
    """Kills the batch's scripts, and ends its processes. Dask calls it on its event loop, which must not wait."""
    import asyncio

    with _lock:
        pools = [_pools.pop(key) for key in list(_pools) if key[0] == batch]
    for pool in pools:
        await asyncio.to_thread(pool.close)
