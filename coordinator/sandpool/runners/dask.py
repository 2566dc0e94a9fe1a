"""Runs jobs on a Dask cluster. Dask places the chunks, and runs again those of a Dask worker that has died."""

import dataclasses
import os
import queue
import threading
import time
import uuid
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sandpool.concurrency.tasks import Task, Wait
from sandpool.model.checked_job import CheckedJob
from sandpool.model.errors import SandpoolError, UnavailableError, invalid
from sandpool.model.failure import CANCELLED, NO_ADAPTER, Failure
from sandpool.model.job import Output
from sandpool.model.limits import MIB
from sandpool.model.settings import Settings
from sandpool.model.user_folders import default_vault
from sandpool.pool.admission import Admission
from sandpool.pool.outcome import Outcome
from sandpool.pool.scheduler import Scheduler
from sandpool.pool.state import Ticket
from sandpool.runners.dask_worker import Chunk, Ran, release, run_chunk
from sandpool.runners.local import LocalRunner
from sandpool.runners.runner import Survey
from sandpool.sources.reader import RequestedPath, SourceReader

if TYPE_CHECKING:
    from sandpool.vault import Vault

_SLOTS = 8192  # jobs that are on the cluster, or waiting here to be sent
_CHUNK_SECONDS = 0.25  # Dask spends milliseconds on each of its own tasks.
_MAX_CHUNK_JOBS = 512
_MAX_CHUNK_BYTES = 4 * MIB
_CHUNKS_PER_THREAD = 2  # One runs, and the other is there to go on with.
_COUNT_THREADS_SECONDS = 1.0
_RELEASE_SECONDS = 5


@dataclasses.dataclass(slots=True)
class _Pending:
    ticket: Ticket
    job: CheckedJob
    outcome: Outcome | None = None

    def finish(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self.ticket.wake()


def _worker_settings(settings: Settings, shared_sources: bool) -> Settings:
    root = settings.root.resolve() if settings.root and shared_sources else None
    # A Dask worker keeps requests out of its own vault and cache, but cannot know where ours are.
    for folder in (settings.vault, default_vault(), settings.cache_folder()):
        if root and folder and ((private := folder.resolve()).is_relative_to(root) or root.is_relative_to(private)):
            why = f"with shared sources, the root must be apart from the vault and the cache, but {root} overlaps"
            raise invalid(f"{why} {private}; name a narrower --root")
    engines, cache = (folder.absolute() if folder else None for folder in (settings.engines, settings.cache))
    return dataclasses.replace(settings, vault=None, root=root, engines=engines, cache=cache)


class DaskRunner:
    """A `Runner`. One thread talks to Dask. If that fails, no job is given a result that says so, as it would be final.

    Args:
        client: A synchronous `distributed.Client`, which is left open.
        shared_sources: Dask's workers read files for themselves, at the same paths. Otherwise the text is sent.
    """

    def __init__(self, settings: Settings, vault: "Vault | None", *, client: Any, shared_sources: bool) -> None:
        self._worker_settings = _worker_settings(settings, shared_sources)
        self.scheduler = Scheduler(_SLOTS, Admission(settings.max_queue))
        self._sources = SourceReader(settings, vault)
        self._this_machine = LocalRunner(settings, vault)  # It only answers `status`.
        self._client, self._shared_sources, self._batch = client, shared_sources, uuid.uuid4().hex
        self._unsent: deque[_Pending] = deque()
        self._sent: dict[Any, list[_Pending]] = {}  # by Dask's future
        self._news: queue.SimpleQueue[Any] = queue.SimpleQueue()  # A future that is done, or None to look again.
        self._chunk_jobs = 1
        self._closed = False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._converse, name="sandpool-dask", daemon=True)
        self._thread.start()

    def prepare(self, language: str) -> None:
        """Each Dask worker proves its own engines, when its first chunk comes."""

    def execute(self, ticket: Ticket, job: CheckedJob) -> Task[Outcome]:
        """A job that is cancelled after it was sent runs on until the runner is closed, and its outcome is dropped."""
        self._unsent.append(pending := _Pending(ticket, job))
        if len(self._unsent) == 1:
            self._news.put(None)
        while pending.outcome is None and not ticket.cancelled:
            yield Wait()
        return pending.outcome or Outcome(failure=CANCELLED)

    def survey(self) -> Survey:
        return self._this_machine.survey()

    def raise_if_broken(self) -> None:
        if (error := self._error) is not None:
            why = str(error) if isinstance(error, SandpoolError) else f"{type(error).__name__}: {error}"
            advice = "the results so far are kept, so mend that and resume"
            message = f"the cluster could not run the batch: {why.strip().rstrip('.')}; {advice}"
            raise UnavailableError(Failure(NO_ADAPTER, "cluster_failed", message, retryable=True)) from error

    def close(self) -> None:
        self._closed = True
        self._news.put(None)
        try:
            # This comes first, as the thread may be waiting for a chunk that no worker is left to run.
            self._withdraw()
            self._thread.join()
            self._withdraw()
            with suppress(Exception):  # A Dask worker that this does not reach closes its runner once that is idle.
                self._client.run(release, self._batch, on_error="ignore", callback_timeout=_RELEASE_SECONDS)
            self._unsent.clear()
            self._sent.clear()
        finally:
            self._this_machine.close()

    def _converse(self) -> None:
        threads, counted = 0, -_COUNT_THREADS_SECONDS
        try:
            while not self._closed:
                if time.monotonic() - counted >= _COUNT_THREADS_SECONDS:
                    # With no workers a chunk is still sent, which is what makes an adaptive cluster start one.
                    threads, counted = max(sum(self._client.nthreads().values()), 1), time.monotonic()
                while self._unsent and len(self._sent) < _CHUNKS_PER_THREAD * threads and not self._closed:
                    self._send(min(self._chunk_jobs, len(self._unsent) // threads + 1))
                with suppress(queue.Empty):
                    if (future := self._news.get(timeout=_COUNT_THREADS_SECONDS)) is not None:
                        self._receive(future)
        except BaseException as error:  # Some of the ways in which Dask says "cancelled" are not Exceptions.
            self._error = error

    def _send(self, max_jobs: int) -> None:
        entries, jobs, size = [], [], 0
        for _ in range(max_jobs):
            if not self._unsent or size >= _MAX_CHUNK_BYTES:
                break
            pending = self._unsent.popleft()
            try:
                job = self._portable(pending.job)
            except SandpoolError as error:
                pending.finish(Outcome(failure=error.failure))
                continue
            entries.append(pending)
            jobs.append(job)
            size += job.size
        if jobs:
            key = f"sandpool-{uuid.uuid4().hex}"
            future = self._client.submit(run_chunk, Chunk(self._batch, self._worker_settings, jobs), key=key)
            self._sent[future] = entries
            future.add_done_callback(self._news.put)

    def _portable(self, job: CheckedJob) -> CheckedJob:
        """The job with its sources as texts, except for the files that Dask's workers are to read for themselves."""
        sources = dict(job.sources)
        shared = {a: path for a, path in sources.items() if self._shared_sources and isinstance(path, os.PathLike)}
        ours = {alias: source for alias, source in sources.items() if alias not in shared}
        if any(isinstance(source, Output | os.PathLike) for source in ours.values()):
            texts = self._sources.read_all(job.with_sources(ours))
            sources.update((alias, text.decode()) for alias, text in texts.items())
        sources.update((a, Path(path).absolute()) for a, path in shared.items() if not isinstance(path, RequestedPath))
        return job.with_sources(sources)

    def _receive(self, future: Any) -> None:
        ran: Ran = future.result()
        if self._closed:
            return
        entries, count = self._sent.pop(future), len(ran.outcomes)
        future.release()
        self._unsent.extendleft(reversed(entries[count:]))
        fitting = int(count * _CHUNK_SECONDS / max(ran.seconds, 1e-6))
        most = count if count < len(entries) else min(4 * self._chunk_jobs, _MAX_CHUNK_JOBS)
        self._chunk_jobs = max(min(fitting, most), 1)
        for pending, outcome in zip(entries, ran.outcomes, strict=False):
            pending.finish(outcome)

    def _withdraw(self) -> None:
        if self._sent and self._client.status == "running":
            with suppress(Exception):  # Dask drops the work of a client that it has lost.
                self._client.cancel(list(self._sent))
