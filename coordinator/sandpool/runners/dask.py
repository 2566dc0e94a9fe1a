"""Runs jobs on a Dask cluster. Dask places the chunks, and runs again those of a Dask worker that has died."""

import bisect
import dataclasses
import heapq
import queue
import threading
import time
import uuid
from collections.abc import Collection
from contextlib import suppress
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from sandpool.concurrency.tasks import Task, Wait
from sandpool.model.checked_job import CheckedJob
from sandpool.model.errors import SandpoolError, UnavailableError, invalid
from sandpool.model.failure import CANCELLED, NO_ADAPTER, Failure
from sandpool.model.limits import MIB
from sandpool.model.locks import new_lock
from sandpool.model.settings import Settings
from sandpool.model.user_folders import default_vault
from sandpool.packages.digest import packages_digest
from sandpool.pool.admission import Admission
from sandpool.pool.outcome import Outcome
from sandpool.pool.scheduler import Scheduler
from sandpool.pool.state import DONE, Ticket
from sandpool.runners.dask_inputs import portable
from sandpool.runners.dask_worker import ChunkResult, JobChunk, release, run_chunk
from sandpool.runners.local import LocalRunner
from sandpool.runners.runner import Survey
from sandpool.sources.reader import SourceReader

if TYPE_CHECKING:
    from sandpool.vault import Vault

_SLOTS = 8192  # jobs that are on the cluster, or waiting here to be sent
_CHUNK_SECONDS = 0.25  # Dask spends milliseconds on each of its own tasks.
_MAX_CHUNK_JOBS = 512
_MAX_CHUNK_BYTES = 4 * MIB
_MIN_CHUNKS_PER_THREAD = 2  # One runs, and the other is there to go on with.
# An adaptive cluster asks for a thread for every five seconds of tasks that it has been given (Dask's default
# `target-duration`). This many chunks are 8 to 16 seconds or more, so it keeps growing while the backlog lasts.
_MAX_CHUNKS_PER_THREAD = 64
_MAX_SENT_BYTES = 128 * MIB  # of the scripts and sources in chunks whose outcomes have not been fetched
_MAX_UNANSWERED_BYTES = 16 * MIB  # of outcomes that have been fetched, but that the door has not yet counted
_POLL_SECONDS = 0.02  # Nothing tells the runner when a job is answered, or is no longer held back.
_COUNT_THREADS_SECONDS = 1.0
_RELEASE_SECONDS = 5


@dataclasses.dataclass(slots=True)
class _Pending:
    ticket: Ticket
    job: CheckedJob
    outcome: Outcome | None = None

    def __lt__(self, other: "_Pending") -> bool:
        return self.ticket.order < other.ticket.order

    def finish(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self.ticket.wake()


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class _SentChunk:
    future: Any
    entries: list[_Pending]
    first: Ticket  # that of its earliest job
    size: int  # in bytes


class _FetchedChunk(NamedTuple):
    tickets: list[Ticket]
    size: int  # of its outcomes, in bytes


_chunk_order = attrgetter("first.order")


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
        shared_sources: Dask's workers read files for themselves, at the same paths. Otherwise their contents are sent.
    """

    def __init__(self, settings: Settings, vault: "Vault | None", *, client: Any, shared_sources: bool) -> None:
        self._worker_settings = _worker_settings(settings, shared_sources)
        self.scheduler = Scheduler(_SLOTS, Admission(settings.max_queue))
        self._sources = SourceReader(settings, vault)
        self._this_machine = LocalRunner(settings, vault)  # It only answers `status`.
        self._client, self._shared_sources, self._batch = client, shared_sources, uuid.uuid4().hex
        self._unsent: list[_Pending] = []  # A heap, with the earliest job first.
        self._unsent_lock = new_lock()
        self._sent: list[_SentChunk] = []  # All that have not been fetched, earliest first.
        self._finished: list[_SentChunk] = []  # Those of them that Dask has finished, earliest first.
        self._unanswered: list[_FetchedChunk] = []
        self._news: queue.SimpleQueue[_SentChunk | None] = queue.SimpleQueue()  # It is finished, or None to look again.
        self._packages = ""  # Their digest, if there are any.
        self._chunk_jobs = 1
        self._sent_bytes = self._chunks_fetched = 0
        self._closed = False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._converse, name="sandpool-dask", daemon=True)
        self._thread.start()

    def prepare(self, language: str) -> None:
        """Each Dask worker proves its own engines, when its first chunk comes."""

    def load_packages(self, languages: Collection[str]) -> dict[str, tuple[str, ...]]:
        """Each of Dask's workers loads the packages for itself, and stops the batch if they differ from ours."""
        self._packages = packages_digest(self._worker_settings)
        return {}

    def execute(self, ticket: Ticket, job: CheckedJob) -> Task[Outcome]:
        """A job that is cancelled after it was sent runs on until the runner is closed, and its outcome is dropped."""
        if self._add_unsent(pending := _Pending(ticket, job)) == 1:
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
            self._finished.clear()
        finally:
            self._this_machine.close()

    def _converse(self) -> None:
        threads, counted = 0, -_COUNT_THREADS_SECONDS
        try:
            while not self._closed:
                if time.monotonic() - counted >= _COUNT_THREADS_SECONDS:
                    # With no workers a chunk is still sent, which is what makes an adaptive cluster start one.
                    threads, counted = max(sum(self._client.nthreads().values()), 1), time.monotonic()
                # Sending and fetching take turns, so that a long run of either does not hold up the other.
                sent, fetched = self._send_next(threads), self._fetch_next()
                idle_seconds = _POLL_SECONDS if self._unsent or self._finished else _COUNT_THREADS_SECONDS
                self._read_news(0 if sent or fetched else idle_seconds)
        except BaseException as error:  # Some of the ways in which Dask says "cancelled" are not Exceptions.
            self._error = error

    def _read_news(self, wait_seconds: float) -> None:
        with suppress(queue.Empty):
            while True:
                if chunk := self._news.get(timeout=wait_seconds):
                    bisect.insort(self._finished, chunk, key=_chunk_order)
                wait_seconds = 0

    def _add_unsent(self, pending: _Pending) -> int:
        """Returns how many jobs are now waiting to be sent."""
        with self._unsent_lock:
            heapq.heappush(self._unsent, pending)
            return len(self._unsent)

    def _take_unsent(self) -> _Pending | None:
        """Removes and returns the earliest job, unless the door is holding it back."""
        with self._unsent_lock:
            if self._unsent and not self.scheduler.is_held_back(self._unsent[0].ticket):
                return heapq.heappop(self._unsent)
            return None

    def _send_next(self, threads: int) -> bool:
        """Sends a chunk of the earliest jobs, if there is room for one. Returns whether it took any job.

        Later chunks never keep the earliest job out, since they may be held back until that job has ended.
        """
        with self._unsent_lock:
            if not self._unsent:
                return False
            waiting, order = len(self._unsent), self._unsent[0].ticket.order
        earlier = bisect.bisect_right(self._sent, order, key=_chunk_order)
        if earlier and self._sent_bytes >= _MAX_SENT_BYTES:
            return False
        if earlier < _MIN_CHUNKS_PER_THREAD * threads:
            # A thread may be about to go idle, so even a few jobs are shared out.
            return self._send(min(self._chunk_jobs, waiting // threads + 1))
        # The backlog is sent only in full chunks. It deepens as chunks come back, because their right size is not
        # known at first, and many chunks of one quick job each would cost more than their jobs do.
        depth = min(_MIN_CHUNKS_PER_THREAD * threads + 2 * self._chunks_fetched, _MAX_CHUNKS_PER_THREAD * threads)
        return earlier < depth and waiting >= self._chunk_jobs and self._send(self._chunk_jobs)

    def _send(self, max_jobs: int) -> bool:
        """Returns whether it took any job. One whose sources cannot be read is finished here, and is not sent."""
        entries, jobs, size, taken = [], [], 0, 0
        while taken < max_jobs and size < _MAX_CHUNK_BYTES and (pending := self._take_unsent()):
            taken += 1
            try:
                job = portable(pending.job, self._sources, self._shared_sources)
            except SandpoolError as error:
                pending.finish(Outcome(failure=error.failure))
                continue
            entries.append(pending)
            jobs.append(job)
            size += job.size
        if jobs:
            self._submit(entries, JobChunk(self._batch, self._worker_settings, jobs, self._packages))
        return taken > 0

    def _submit(self, entries: list[_Pending], chunk: JobChunk) -> None:
        first = min(entries).ticket
        place = bisect.bisect_right(self._sent, first.order, key=_chunk_order)
        # With no `fifo_timeout`, Dask runs tasks of equal priority in the order that they came. A new chunk has the
        # default priority, so it takes turns with the cluster's other work. Jobs that were given back have a higher
        # one, the more chunks they must overtake. Dask estimates a task's time from others with its key's first word.
        future = self._client.submit(
            run_chunk, chunk, key=f"sandpool-{uuid.uuid4().hex}", priority=len(self._sent) - place, fifo_timeout="0ms"
        )
        self._sent.insert(place, sent := _SentChunk(future, entries, first, len(chunk.payload)))
        self._sent_bytes += sent.size
        future.add_done_callback(lambda _: self._news.put(sent))

    def _fetch_next(self) -> bool:
        """Fetches the earliest finished chunk, unless the door has no room for it. Returns whether it did."""
        # A door holds jobs back only once it has counted their answers, so fetching must not run far ahead of that.
        self._unanswered = [each for each in self._unanswered if any(t.state is not DONE for t in each.tickets)]
        if sum(each.size for each in self._unanswered) >= _MAX_UNANSWERED_BYTES:
            return False
        for chunk in self._finished:
            if self.scheduler.is_held_back(chunk.first):
                break
            if chunk.future.done():  # Otherwise its outcomes were lost with a Dask worker, and it is being run again.
                self._finished.remove(chunk)
                self._fetch(chunk)
                return True
        return False

    def _fetch(self, chunk: _SentChunk) -> None:
        ran: ChunkResult = chunk.future.result()
        if self._closed:
            return
        entries, count = chunk.entries, len(ran.outcomes)
        self._sent.remove(chunk)
        self._sent_bytes -= chunk.size
        self._chunks_fetched += 1
        chunk.future.release()
        for pending in entries[count:]:
            self._add_unsent(pending)
        tickets = [pending.ticket for pending in entries[:count]]
        self._unanswered.append(_FetchedChunk(tickets, sum(outcome.size for outcome in ran.outcomes)))
        fitting = int(count * _CHUNK_SECONDS / max(ran.seconds, 1e-6))
        most = count if count < len(entries) else min(4 * self._chunk_jobs, _MAX_CHUNK_JOBS)
        self._chunk_jobs = max(min(fitting, most), 1)
        for pending, outcome in zip(entries, ran.outcomes, strict=False):
            pending.finish(outcome)

    def _withdraw(self) -> None:
        if self._sent and self._client.status == "running":
            with suppress(Exception):  # Dask drops the work of a client that it has lost.
                self._client.cancel([chunk.future for chunk in self._sent.copy()])
