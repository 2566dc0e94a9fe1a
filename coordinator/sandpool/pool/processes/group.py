"""One language's processes: its fork server, and the workers that are kept warm."""

import os
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from logging import WARNING
from typing import NamedTuple

from sandpool.concurrency import threads
from sandpool.model.errors import DESCRIPTOR_ADVICE, UnavailableError, is_out_of_descriptors, unavailable
from sandpool.model.limits import MIB, Bounds
from sandpool.model.locks import new_lock
from sandpool.model.log import LOGGER, is_heard
from sandpool.model.settings import Settings
from sandpool.pool.processes.backoff import Backoff
from sandpool.pool.processes.forkserver import ForkServer, StartError
from sandpool.pool.processes.idle import choose
from sandpool.pool.processes.worker import Worker
from sandpool.pool.state import Lane, Ticket
from sandpool.sources.files import GivenFiles
from sandpool_workers.engines.base import NotInstalledError
from sandpool_workers.wire.buffer import Layout, whole_pages
from sandpool_workers.wire.messages import Facts, Launch, Layer

# The pause before each try at a worker. A kill from outside rarely strikes twice, so the first tries come at once.
_PAUSES = (0, 0, 0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1, 1, 1)
_MAX_CRASHES = 3
# If this many workers are lost while no job finishes, their fork server is replaced: its engine may be damaged.
_MAX_LOSSES = 6
_BLOATED_BYTES = 96 * MIB
# Checking a worker's memory costs as much as a small job. Long jobs are what bloat a worker, so it is checked after
# each of those, and otherwise only now and then.
_LONG_JOB_SECONDS, _JOBS_BETWEEN_MEMORY_CHECKS = 0.02, 256
_IDLE_FOR_TENANTS = 16  # Where tenants are isolated, this many more stay warm, for those who were served last.
_CONTEXT_ROOM = 12 * MIB  # This is for aliases, and the names of tools and files.


class OutOfDescriptorsError(Exception):
    """A worker could not be started, but could be once another has been closed."""


class Process(NamedTuple):
    language: str
    pid: int
    state: str
    jobs: int
    memory_bytes: int


class LoadedPackages(NamedTuple):
    """The owner's packages: the engine's state once it has imported them, and the files that a job may still read."""

    layer: Layer | None  # There is none if the engine itself holds all of them.
    files: GivenFiles
    names: tuple[str, ...]
    sha256: str  # Of their files.


class Tries:
    """One job's tries at getting a worker that starts its script."""

    def __init__(self) -> None:
        self.began = time.monotonic()
        self.made = self.crashes = 0
        self.why = "its workers died before they could start a job"

    @property
    def exhausted(self) -> bool:
        return self.made == len(_PAUSES) or self.crashes == _MAX_CRASHES

    def forgive(self) -> None:
        """Takes back the last try, which failed only because other jobs had all the workers that there can be."""
        self.made -= 1

    def error(self, language: str) -> UnavailableError:
        return unavailable(language, "worker_start_failed", self.why, retryable=True)


class WorkerGroup:
    """Thread-safe. Only `try_to_provide`, `start` and `close` can block.

    Args:
        ceiling: The greatest limits that a job may have, which set the size of each worker's buffer.
        slots: How many jobs run at once. One more worker than that is kept, as a spare.
        free_descriptors: Closes the idle workers of every language, and returns whether there were any.
    """

    def __init__(
        self,
        language: str,
        settings: Settings,
        ceiling: Bounds,
        slots: int,
        free_descriptors: Callable[[], bool] = bool,
    ) -> None:
        self.language, self._settings, self._free_descriptors = language, settings, free_descriptors
        self._max_idle = slots + 1
        self._isolates = False  # Whether it must keep tenants apart, which it need not until it has met one.
        self.logs_kills = True
        room = ceiling.max_input_bytes + ceiling.max_script_bytes + _CONTEXT_ROOM
        self._layout = Layout(whole_pages(ceiling.max_output_bytes), whole_pages(room))
        self._lock, self._starting = new_lock(), new_lock()
        self._server: ForkServer | None = None
        self._facts: Facts | None = None
        self._idle: deque[Worker] = deque()  # The last was used most recently, and is the next to be used.
        self._busy: dict[Worker, None] = {}
        self._retired: set[ForkServer] = set()  # Each lasts until its busy workers are done.
        self._losses = 0
        self._closed = False
        self.backoff = Backoff()
        self.kills = self.lost = 0  # The workers that were killed to end a job, and those that died or stalled.
        self.packages: LoadedPackages | None = None  # The gate sets this, before the first worker is started.

    @property
    def facts(self) -> Facts:
        """What the fork server reported. It is known once a worker has been started."""
        assert self._facts is not None
        return self._facts

    def has_idle(self) -> bool:
        return bool(self._idle)

    def assign(self, ticket: Ticket) -> None:
        """Gives the ticket an idle worker, if there is one. It may be a spare whose hello has not been read yet."""
        with self._lock:
            if ticket.tenant is not None and self._settings.isolate_tenants and not self._isolates:
                self._isolates, self._max_idle = True, self._max_idle + _IDLE_FOR_TENANTS
            if (index := choose(self._idle, ticket, self._isolates)) is not None:
                # There is no call among these lines, so Ctrl-C cannot leave a worker without an owner.
                ticket.worker = worker = self._idle[index]
                self._busy[worker] = None
                del self._idle[index]

    def try_to_provide(self, ticket: Ticket, tries: Tries) -> None:
        """Makes one try at giving the ticket a worker that is ready. If that fails, the ticket is left with none.

        Raises UnavailableError if there are no tries left, and OutOfDescriptorsError if that is why this one failed.
        """
        if failure := self.backoff.standing():
            raise UnavailableError(failure)
        if tries.exhausted:
            self.backoff.failed((error := tries.error(self.language)).failure)
            raise error
        if pause := _PAUSES[tries.made]:
            time.sleep(pause)
        tries.made += 1
        try:
            self._provide(ticket)
        except StartError as error:
            self.discard(ticket, lost=not ticket.cancelled)
            if not ticket.cancelled and is_heard(WARNING):
                LOGGER.warning("lost a %s worker: %s", self.language, error)
            tries.why, tries.crashes = str(error), tries.crashes + (not error.killed)
        except OSError as error:
            self.discard(ticket)
            tries.why = f"a worker cannot be started: {error.strerror or error}"
            if is_out_of_descriptors(error):
                tries.why += f"; {DESCRIPTOR_ADVICE}"
                if not self._free_descriptors():
                    raise OutOfDescriptorsError from None

    def _provide(self, ticket: Ticket) -> None:
        if ticket.worker is None:
            self.assign(ticket)
        if (worker := ticket.worker) is None:
            worker = Worker(self._running_server(), self._layout)
            with self._lock:
                ticket.worker, self._busy[worker] = worker, None
        if worker.process is None:
            if not worker.greet():
                self._retire(worker.server)  # Either it or the worker is stuck, and only its end can reach the worker.
                raise StartError("a worker did not start in time")
            self.backoff.succeeded()
        if self._settings.max_jobs_per_worker == 1:
            self.add_spare()

    def start(self) -> Worker:
        """Makes sure that a worker is ready, and returns it while it stays idle. Raises UnavailableError."""
        ticket, tries = Ticket(Lane(language=self.language)), Tries()
        try:
            while (worker := ticket.worker) is None:
                with suppress(OutOfDescriptorsError):
                    self.try_to_provide(ticket, tries)
            self.put_back(ticket)
        finally:
            self.discard(ticket)
        return worker

    def add_spare(self, enough: int = 1) -> None:
        """Forks a spare worker, unless enough are idle, so that the job after a kill need not wait for a fork.

        This only asks for the fork, and does not wait for it.
        """
        with self._lock, suppress(OSError):
            if self._server and self._server.ready and sum(map(self._is_spare, self._idle)) < enough:
                self._idle.appendleft(Worker(self._server, self._layout))

    def _is_spare(self, worker: Worker) -> bool:
        """Whether an idle worker can take any job."""
        return not (worker.is_dedicated or (worker.has_served and self._isolates))

    def jobs_left(self, worker: Worker) -> int:
        """How many more jobs this worker may run in its life."""
        max_jobs = self._settings.max_jobs_per_worker
        return sys.maxsize if max_jobs is None else max_jobs - worker.jobs

    def release(self, ticket: Ticket, seconds: float, jobs: int = 1) -> None:
        """Takes back a worker that has finished its jobs in this many seconds, and keeps it if it is fit for more."""
        worker = ticket.worker
        assert worker is not None
        self._losses = 0
        worker.jobs += jobs
        check_memory = seconds > _LONG_JOB_SECONDS or worker.jobs % _JOBS_BETWEEN_MEMORY_CHECKS < jobs
        most_memory = _BLOATED_BYTES + 2 * worker.layer_bytes  # It has a session's state, and a copy to compare with.
        if self.jobs_left(worker) <= 0 or worker.is_stale or (check_memory and worker.memory().private > most_memory):
            self.discard(ticket)
            return
        wants_spare = worker.jobs == jobs or self.jobs_left(worker) == 1  # Read now, before another job can have it.
        self.put_back(ticket)
        if wants_spare:
            self.add_spare(enough=2)

    def put_back(self, ticket: Ticket) -> None:
        """Makes the ticket's worker idle, if it has one. From now on it is too late to cancel the job."""
        if (worker := ticket.worker) and ticket.end():
            if worker.has_layer or len(self._idle) >= self._max_idle:
                self._make_room()
            with self._lock:
                if len(self._idle) < self._max_idle and worker.server is self._server:
                    del self._busy[worker]
                    ticket.worker = None
                    self._idle.append(worker)
                    return
        self.discard(ticket)

    def _make_room(self) -> None:
        """The next job is likely to be like the last, so the worker that was idle longest gives way to this one."""
        self.wipe_stale()
        with self._lock:
            if len(self._idle) < self._max_idle:
                return
            # Where tenants are isolated, the spares stay, since they are all that a new tenant can have.
            oldest = next((each for each in self._idle if each.has_served or not self._isolates), self._idle[0])
            self._idle.remove(oldest)
        oldest.close()

    def wipe_stale(self) -> None:
        """Takes from the idle workers each layer that nothing needs any more."""
        with self._lock:
            useless = [worker for worker in self._idle if worker.is_stale and worker.is_dedicated]
            for worker in useless:
                self._idle.remove(worker)
            for worker in self._idle:
                if worker.is_stale and not worker.is_dedicated:
                    worker.leave_layer()
        for worker in useless:
            worker.close()

    def discard(self, ticket: Ticket, *, lost: bool = False, killed: bool = False) -> None:
        """Ends the ticket's worker, if it has one.

        `lost` says that it died or stalled through no doing of ours, and `killed` that we ended it to end its job.
        """
        if (worker := ticket.worker) is None:
            return
        ticket.close_worker()
        with self._lock:
            del self._busy[worker]
            ticket.worker = None
            self.kills, self.lost = self.kills + killed, self.lost + lost
            self._losses += lost and worker.server is self._server
        if self._losses >= _MAX_LOSSES:
            self._retire(worker.server)
        elif self._retired:
            self._close_retired_soon()

    def close_idle(self) -> bool:
        """Returns whether there were any."""
        with self._lock:
            idle, self._idle = self._idle, deque()
        for worker in idle:
            worker.close()
        return bool(idle)

    def processes(self) -> list[Process]:
        with self._lock:
            for worker in self._idle:
                with suppress(StartError, OSError):
                    worker.greet(0)
            found = [(worker, "busy") for worker in self._busy] + [(worker, "idle") for worker in self._idle]
        return [
            Process(self.language, worker.pid, state, worker.jobs, resident)
            for worker, state in found
            if worker.pid and (resident := worker.memory().resident)
        ]

    def close(self) -> None:
        with self._lock:
            self._closed = True
            server = self._server
        if server:
            self._retire(server)
        self._close_retired()

    def _running_server(self) -> ForkServer:
        with self._starting:
            if server := self._server:
                if server.ready and server.alive():
                    return server
                self._retire(server)
            with self._lock:
                if self._closed:
                    raise unavailable(self.language, "pool_closed", "the pool is closed")
                server = self._server = ForkServer(self._launch())
            try:
                self._facts = self._checked(server.wait_until_ready())
            except BaseException:
                self._retire(server)
                raise
            server.ready = True
            return server

    def _launch(self) -> Launch:
        engine = self._settings.engine(self.language)
        try:
            sha256, file = engine.record().sha256, engine.binary()
        except NotInstalledError as error:
            raise unavailable(self.language, "engine_unusable", str(error)) from None
        except FileNotFoundError:
            why = "this copy of sandpool has no engines; install it with pip, or run `make`"
            raise unavailable(self.language, "engine_unusable", why) from None
        file = (self._settings.engines or file.parent).absolute() / file.name
        cache = self._settings.cache_folder()
        folder, layer = os.fsencode(cache) if cache else None, self.packages.layer if self.packages else None
        return Launch(self.language, os.fsencode(file), sha256, folder, *self._layout, layer)

    def _checked(self, facts: Facts) -> Facts:
        if facts.unconfined_because and self._settings.require_confinement:
            why = f"confinement is required, but {facts.unconfined_because}"
            raise unavailable(self.language, "confinement_unavailable", why)
        if facts.unconfined_because and self._facts and not self._facts.unconfined_because:
            raise StartError(f"it was proven with confined workers, but now {facts.unconfined_because}", killed=False)
        return facts

    def _retire(self, server: ForkServer) -> None:
        """Takes no more workers from this server. The jobs that its workers hold are left to finish."""
        with self._lock:
            if server is not self._server:
                return
            self._retired.add(server)
            idle, self._idle, self._server, self._losses = self._idle, deque(), None, 0
        for worker in idle:
            worker.close()
        self._close_retired_soon()

    def _close_retired_soon(self) -> None:
        """Closing waits for the process to end, and the caller may be the thread that keeps every job's deadline."""
        if not self._closed:
            try:
                threads.start(self._close_retired)
            except threads.NoThreadError:
                self._close_retired()

    def _close_retired(self) -> None:
        with self._lock:
            unused = self._retired - {worker.server for worker in self._busy if not self._closed}
        for server in unused:
            server.close()
            with self._lock:  # It stays listed until now, so that a `close` in another thread waits for it too.
                self._retired.discard(server)
