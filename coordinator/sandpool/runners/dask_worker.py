"""What runs on a Dask worker: chunks of jobs, on a local runner that stays warm between them."""

import dataclasses
import pickle
import threading
import time
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from sandpool.concurrency.tasks import Task
from sandpool.model.checked_job import MAX_SMALL_BYTES, CheckedJob
from sandpool.model.errors import SandpoolError, UnavailableError
from sandpool.model.failure import NO_ADAPTER, Failure
from sandpool.model.limits import MIB, Limits
from sandpool.model.settings import Settings
from sandpool.packages.digest import packages_digest
from sandpool.pool.frame import MAX_FRAME_JOBS, JobFrame
from sandpool.pool.outcome import Outcome
from sandpool.pool.state import Lane, Ticket
from sandpool.runners.local import LocalRunner
from sandpool.sources.reader import Inputs

# Past either of these, a chunk gives its remaining jobs back, so that a run of slow or wordy jobs is shared out.
_MAX_SECONDS = 1.0
_MAX_OUTPUT_BYTES = 4 * MIB
_IDLE_SECONDS = 60.0  # A runner is closed after this long without a job, since its submitter may have been killed.
# These cross the network as pickles, which hold fields by position, so another release's would be misread.
_SHAPES = (
    *(field.name for shape in (Settings, Limits, Failure) for field in dataclasses.fields(shape)),
    *CheckedJob.__struct_fields__,
    *Outcome.__struct_fields__,
)


class JobChunk:
    """Some jobs of one batch. They are pickled to hide them from Dask, which searches arguments and may log them."""

    def __init__(self, batch: str, settings: Settings, jobs: list[CheckedJob], packages: str = "") -> None:
        self.packages = packages  # The digest of the submitter's packages, if there are any.
        self.batch, self.shapes, self.payload = batch, _SHAPES, pickle.dumps((settings, jobs))


class ChunkResult(NamedTuple):
    """The outcomes of a chunk's first jobs, of which there is at least one, and the time that they took."""

    outcomes: list[Outcome]
    seconds: float


class _WarmRunner:
    """One batch's runner on one Dask worker. It is made at first use, so a new Dask worker needs no setting up."""

    def __init__(self, key: tuple[str, str], settings: Settings) -> None:
        self.runner = LocalRunner(settings, None)
        self.users, self.last_used = 0, time.monotonic()
        self.has_packages = False
        self._released = threading.Event()
        threading.Thread(target=self._close_when_idle, args=(key,), name="sandpool-idle", daemon=True).start()

    def _close_when_idle(self, key: tuple[str, str]) -> None:
        while not self._released.wait(_IDLE_SECONDS / 4):
            with _lock:
                idle = not self.users and time.monotonic() - self.last_used > _IDLE_SECONDS and _warm.get(key) is self
                if idle:
                    del _warm[key]
            if idle:
                self.close()

    def close(self) -> None:
        self._released.set()
        self.runner.scheduler.cancel_all()
        self.runner.close()


_lock = threading.Lock()
_warm: dict[tuple[str, str], _WarmRunner] = {}  # by batch and Dask worker, since several may share a process
# The latest batches to have ended. Dask may start one of their chunks before it hears that they were cancelled.
_ended: deque[str] = deque(maxlen=256)


def _unusable(address: str, reason: str, why: str) -> UnavailableError:
    return UnavailableError(Failure(NO_ADAPTER, reason, f"on the Dask worker {address}, {why}"))


def _load_packages(runner: LocalRunner, settings: Settings, digest: str, address: str) -> None:
    """Any trouble here is the machine's and not a job's, so it stops the batch."""
    advice = "every Dask worker needs the same packages as the submitter, under the same names and paths"
    try:
        is_same = packages_digest(settings) == digest
        if is_same:
            runner.load_packages(settings.packages)
    except SandpoolError as error:
        raise _unusable(address, error.failure.reason, f"{error.failure.message} ({advice})") from None
    if not is_same:
        raise _unusable(address, "package_unusable", f"the packages' files differ from the submitter's ({advice})")


def run_chunk(chunk: JobChunk) -> ChunkResult:
    """Runs one job at a time on the calling thread, so a Dask worker runs as many scripts as it has threads."""
    from distributed import get_worker

    worker = get_worker()
    if chunk.shapes != _SHAPES:
        raise _unusable(worker.address, "version_mismatch", "sandpool is another release than the submitter's")
    settings, jobs = pickle.loads(chunk.payload)
    with _lock:
        if chunk.batch in _ended:
            raise _unusable(worker.address, "batch_ended", "the batch has already ended")
        if (warm := _warm.get(key := (chunk.batch, worker.address))) is None:
            warm = _warm[key] = _WarmRunner(key, dataclasses.replace(settings, workers=worker.state.nthreads))
        warm.users += 1
    try:
        if chunk.packages and not warm.has_packages:
            _load_packages(warm.runner, settings, chunk.packages, worker.address)
            warm.has_packages = True
        return _run(warm.runner, jobs, worker.address)
    finally:
        with _lock:
            warm.users, warm.last_used = warm.users - 1, time.monotonic()


def _frame_of(runner: LocalRunner, jobs: list[CheckedJob]) -> list[tuple[CheckedJob, Inputs]]:
    """Returns as many of the first jobs as can share a frame, which may be none."""
    framed, size, first = [], 0, jobs[0]
    with suppress(SandpoolError):  # A job that is to be refused goes by itself.
        for job in jobs:
            is_plain = job.goal is None and not (job.files or job.is_recorded or job.is_slow_to_send)
            is_alike = (job.language, job.bounds, job.tenant) == (first.language, first.bounds, first.tenant)
            if not (is_plain and is_alike) or (size := size + job.size) > MAX_SMALL_BYTES:
                break
            framed.append((job, runner.inputs(job)))
    return framed


def _task(runner: LocalRunner, ticket: Ticket, jobs: list[CheckedJob]) -> Task[list[Outcome]]:
    """Runs the first job, and as many of the others as one frame gets through."""
    done: list[Outcome] = []
    framed = _frame_of(runner, jobs)
    yield from runner.scheduler.turn(ticket)
    try:
        task = (
            runner.execute_frame(ticket, JobFrame(framed, done.extend)) if framed else runner.execute(ticket, jobs[0])
        )
        last = yield from task
    except SandpoolError as error:
        last = Outcome(failure=error.failure)
    return [*done, last]


def _run(runner: LocalRunner, jobs: list[CheckedJob], address: str) -> ChunkResult:
    outcomes: list[Outcome] = []
    size, began, frame_size = 0, time.monotonic(), MAX_FRAME_JOBS
    while following := jobs[len(outcomes) : len(outcomes) + frame_size]:
        runner.prepare(language := following[0].language)
        ticket = Ticket(Lane(language=language), tenant=following[0].tenant)
        for outcome in (ran := runner.scheduler.run_inline(ticket, _task(runner, ticket, following))):
            if outcome.failure and outcome.failure.kind == NO_ADAPTER:
                # This is the machine's fault. As a result it would be final, and this worker would fail most jobs.
                raise _unusable(address, outcome.failure.reason, outcome.failure.message)
            size += outcome.size
        outcomes += ran
        frame_size = min(MAX_FRAME_JOBS, 2 * len(ran))
        if size > _MAX_OUTPUT_BYTES or time.monotonic() - began > _MAX_SECONDS:
            break
    return ChunkResult(outcomes, time.monotonic() - began)


async def release(batch: str) -> None:
    """Kills the batch's scripts and ends its processes. Dask calls this on its event loop, which must not block."""
    import asyncio

    with _lock:
        _ended.append(batch)
        released = [_warm.pop(key) for key in list(_warm) if key[0] == batch]
    for warm in released:
        await asyncio.to_thread(warm.close)
