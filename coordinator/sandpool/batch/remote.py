"""A coordinator whose scripts run on a Dask cluster. Dask places the chunks, and runs again those of a dead worker.

Requests are still checked, answered and stored here, so every op means what it means on one machine.
"""

import dataclasses
import os
import queue
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from sandpool import persistence, request
from sandpool.batch.dask_worker import Chunk, Ran, release, run_chunk
from sandpool.batch.plan import fingerprint
from sandpool.coordinator import Cancel, Coordinator, refused
from sandpool.errors import SandpoolError, UnavailableError, invalid
from sandpool.failure import NO_ADAPTER, Failure
from sandpool.job import Job, Output, Source
from sandpool.limits import MIB
from sandpool.pool.outcome import CANCELLED
from sandpool.result import Result
from sandpool.settings import Settings
from sandpool.sources import RequestedPath
from sandpool.tools.calls import Toolbox
from sandpool.user_folders import default_vault

MOST_RUNNING = 8192  # jobs that are on the cluster, or waiting here to be sent
_CHUNK_SECONDS = 0.25  # Dask spends milliseconds on each task
_MOST_CHUNK_JOBS = 512
_MOST_CHUNK_BYTES = 4 * MIB
_CHUNKS_PER_THREAD = 2  # one running, and one to go on with
_COUNT_THREADS_SECONDS = 1.0
_RELEASE_SECONDS = 5


class _Waiting(NamedTuple):
    job: Job
    checked: request.Request
    deliver: Callable[[Result], object]


def _worker_settings(settings: Settings, shared_sources: bool) -> Settings:
    root = settings.root.resolve() if settings.root and shared_sources else None
    # A worker keeps requests out of its own vault and cache, but cannot know where ours are.
    for folder in (settings.vault, default_vault(), settings.cache_folder()):
        if root and folder and ((private := folder.resolve()).is_relative_to(root) or root.is_relative_to(private)):
            raise invalid(f"with shared sources, the root must be apart from the vault and the cache, but {root} "
                          f"overlaps {private}; name a narrower --root")  # fmt: skip
    engines, cache = (folder.absolute() if folder else None for folder in (settings.engines, settings.cache))
    return dataclasses.replace(settings, vault=None, root=root, engines=engines, cache=cache)


def _cluster_failure(error: BaseException) -> UnavailableError:
    why = str(error) if isinstance(error, SandpoolError) else f"{type(error).__name__}: {error}"
    advice = "the results so far are kept, so mend that and resume"
    message = f"the cluster could not run the batch: {why.strip().rstrip('.')}; {advice}"
    return UnavailableError(Failure(NO_ADAPTER, "cluster_failed", message, retryable=True))


class RemoteCoordinator(Coordinator):
    """One thread talks to Dask. If that fails, `check` raises, and no job is given a result that says so."""

    def __init__(self, settings: Settings, client: Any, shared_sources: bool) -> None:
        self._theirs = _worker_settings(settings, shared_sources)
        super().__init__(settings)
        self._client, self._shared_sources, self._batch = client, shared_sources, uuid.uuid4().hex
        self._waiting: deque[_Waiting] = deque()
        self._sent: dict[Any, list[_Waiting]] = {}  # by Dask's future
        self._news: queue.SimpleQueue[Any] = queue.SimpleQueue()  # a future that is done, or None to look again
        self._chunk_jobs = 1
        self._error: BaseException | None = None
        self._entering = threading.Lock()  # so that no job enters after `close` has answered them all
        self._thread = threading.Thread(target=self._converse, name="sandpool-dask", daemon=True)
        self._thread.start()

    def start(
        self, job: Job, deliver: Callable[[Result], object], toolbox: Toolbox | None = None, *, quick: bool = True
    ) -> Cancel:
        """A single job cannot be cancelled; `close` ends them all."""
        try:
            checked = request.check(job, self.allowance, None)
        except SandpoolError as error:
            deliver(refused(job, error.failure))
            return lambda: False
        with self._entering:
            if entered := not self._closed and checked.engine.language in self.languages:
                self._waiting.append(_Waiting(job, checked, deliver))
                if len(self._waiting) == 1:
                    self._news.put(None)
        return (lambda: False) if entered else super().start(job, deliver)  # which refuses it, in the usual words

    def check(self) -> None:
        if self._error is not None:
            raise _cluster_failure(self._error) from self._error

    def _converse(self) -> None:
        threads, counted = 0, -_COUNT_THREADS_SECONDS
        try:
            while not self._closed:
                if time.monotonic() - counted >= _COUNT_THREADS_SECONDS:
                    # With no workers a chunk is still sent, which is what makes an adaptive cluster grow.
                    threads, counted = max(sum(self._client.nthreads().values()), 1), time.monotonic()
                while self._waiting and len(self._sent) < _CHUNKS_PER_THREAD * threads and not self._closed:
                    self._send(min(self._chunk_jobs, len(self._waiting) // threads + 1))
                with suppress(queue.Empty):
                    if (future := self._news.get(timeout=_COUNT_THREADS_SECONDS)) is not None:
                        self._receive(future)
        except BaseException as error:  # some of the ways in which Dask says "cancelled" are not Exceptions
            self._error = error

    def _send(self, most: int) -> None:
        entries, jobs, size = [], [], 0
        for _ in range(most):
            if not self._waiting or size >= _MOST_CHUNK_BYTES:
                break
            entry = self._waiting.popleft()
            try:
                sources = self._portable(entry.checked)
            except SandpoolError as error:
                script = entry.checked.engine.language, fingerprint(entry.checked.script)
                unread = refused(entry.job, error.failure)
                entry.deliver(dataclasses.replace(unread, language=script[0], code_sha256=script[1]))
                continue
            entries.append(entry)
            jobs.append(dataclasses.replace(entry.job, sources=sources, input=None))
            size += len(entry.checked.script) + len(entry.checked.args)
            size += sum(len(source) for source in sources.values() if isinstance(source, str))
        if jobs:
            key = f"sandpool-{uuid.uuid4().hex}"
            future = self._client.submit(run_chunk, Chunk(self._batch, self._theirs, jobs), key=key)
            self._sent[future] = entries
            future.add_done_callback(self._news.put)

    def _portable(self, checked: request.Request) -> dict[str, Source]:
        """The sources as texts, but for the files that workers are to read for themselves."""
        sources = dict(checked.sources)
        left = {
            alias: path for alias, path in sources.items() if self._shared_sources and isinstance(path, os.PathLike)
        }
        here = {alias: source for alias, source in sources.items() if alias not in left}
        if any(isinstance(source, Output | os.PathLike) for source in here.values()):
            texts = self._sources.read_all(checked._replace(sources=here))
            sources.update(zip(here, (text.decode() for text in texts), strict=True))
        sources.update((alias, Path(p).absolute()) for alias, p in left.items() if not isinstance(p, RequestedPath))
        return sources

    def _receive(self, future: Any) -> None:
        ran: Ran = future.result()
        if self._closed:
            return
        entries, count = self._sent.pop(future), len(ran.results)
        future.release()
        self._waiting.extendleft(reversed(entries[count:]))
        fitting = int(count * _CHUNK_SECONDS / max(ran.seconds, 1e-6))
        most = count if count < len(entries) else min(4 * self._chunk_jobs, _MOST_CHUNK_JOBS)
        self._chunk_jobs = max(min(fitting, most), 1)
        for entry, result in zip(entries, ran.results, strict=False):
            if self.vault and entry.job.persist and result.failure is None:
                result = persistence.store(self.vault, entry.checked, result)
            entry.deliver(result)

    def close(self, cancel: bool = True) -> None:
        """Always cancels. It leaves the client open, and no task or process of this batch on the cluster."""
        with self._entering:
            self._closed = True
        self._news.put(None)
        try:
            self._withdraw()  # first, since the thread may be waiting for a chunk that no worker is left to run
            self._thread.join()
            self._withdraw()
            with suppress(Exception):  # a pool that this does not reach closes itself when it has been idle
                self._client.run(release, self._batch, on_error="ignore", callback_timeout=_RELEASE_SECONDS)
            for entries in (self._waiting, *self._sent.values()):
                for entry in entries:
                    entry.deliver(refused(entry.job, CANCELLED))
            self._waiting.clear()
            self._sent.clear()
        finally:
            super().close(cancel=True)

    def _withdraw(self) -> None:
        if self._sent and self._client.status == "running":
            with suppress(Exception):  # Dask drops the tasks of a client that it has lost
                self._client.cancel(list(self._sent))
