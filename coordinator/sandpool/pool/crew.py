"""One language's processes: its fork server, and the workers that are kept warm."""

import errno
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from sandpool.errors import UnavailableError
from sandpool.limits import MIB, Bounds
from sandpool.pool.backoff import Backoff, unavailable
from sandpool.pool.forkserver import Facts, ForkServer, Launch, StartError
from sandpool.pool.worker import Worker
from sandpool.settings import Settings
from sandpool_workers.buffer import Layout, whole_pages
from sandpool_workers.engines import ENGINES
from sandpool_workers.engines.base import BINARIES

# Before each try at a worker. A kill from outside rarely strikes twice; constant crashes take 5 s to tell.
_PAUSES = (0, 0, 0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1, 1, 1)
_MOST_CRASHES = 3
# With this many workers lost and no job finished, their fork server is the suspect: its cache file damaged, say.
_MOST_LOSSES = 6
_BLOATED_BYTES = 96 * MIB
_JOBS_BETWEEN_WEIGHINGS, _LONG_JOB_SECONDS = 256, 0.02
CONTEXT_ROOM = MIB  # for aliases and tool names


class Crew:
    def __init__(self, language: str, settings: Settings, ceiling: Bounds, size: int) -> None:
        self.language, self._settings, self._size = language, settings, size
        room = ceiling.max_input_bytes + ceiling.max_script_bytes + CONTEXT_ROOM
        self._layout = Layout(whole_pages(ceiling.max_output_bytes), whole_pages(room))
        self._lock, self._starting = threading.Lock(), threading.Lock()
        self._server: ForkServer | None = None
        self._facts: Facts | None = None
        self._idle: deque[Worker] = deque()  # the most recently used is last, and is the next to be used
        self._busy: dict[Worker, object] = {}  # and who holds each
        self._retired: set[ForkServer] = set()  # each lasts until its busy workers are done
        self._losses = 0
        self._closed = False
        self.backoff = Backoff()

    @property
    def facts(self) -> Facts:
        """Known once a worker has been had."""
        assert self._facts is not None
        return self._facts

    def workers(self, holder: object = None) -> Iterator[Worker]:
        """Ready workers, until the caller finds one that starts its job. It must `give_back` or `discard` each."""
        if failure := self.backoff.standing():
            raise UnavailableError(failure)
        why, crashes = "its workers died before they could start a job", 0
        for pause in _PAUSES:
            if pause:
                time.sleep(pause)
            try:
                worker = self._take(holder)
            except StartError as error:
                why, crashes = str(error), crashes + (not error.killed)
                if crashes == _MOST_CRASHES:
                    break
            except OSError as error:
                why = f"a worker cannot be started: {error.strerror or error}"
                why += "; raise the limit with `ulimit -n`, or use fewer workers" * (error.errno == errno.EMFILE)
            else:
                yield worker
        gave_up = unavailable(self.language, "worker_start_failed", why, retryable=True)
        self.backoff.failed(gave_up.failure)
        raise gave_up

    def _take(self, holder: object) -> Worker:
        worker = self._idle_or_new(holder)
        try:
            if not (worker.process or self._greet(worker)):
                raise StartError("a worker did not start in time")
            if worker.jobs + 1 == self._settings.max_jobs_per_worker:
                self.add_spare()
        except BaseException as error:
            self.discard(worker, lost=isinstance(error, StartError))
            raise
        return worker

    def _greet(self, worker: Worker) -> bool:
        if greeted := worker.greet():
            self.backoff.succeeded()
        else:
            self._retire(worker.server)  # it is stopped or stuck, or the worker is, which only its end can reach
        return greeted

    def _idle_or_new(self, holder: object) -> Worker:
        while True:
            with self._lock:
                if self._idle:
                    self._busy[worker := self._idle.pop()] = holder
                    return worker
            try:
                worker = Worker(self._running_server(), self._layout)
            except OSError as error:
                if error.errno != errno.EMFILE or not self._busy:
                    raise
                time.sleep(0.005)  # out of descriptors, but a busy worker will come free
            else:
                with self._lock:
                    self._busy[worker] = holder
                return worker

    def add_spare(self, beside: int = 0) -> None:
        """Unless more than `beside` are idle. It is what spares the job after a kill from waiting for a fork.

        This only asks for one; but the fork competes for the cores, so it is kept away from that next job.
        """
        with self._lock, suppress(OSError):
            if self._server and self._server.ready and len(self._idle) <= beside:
                self._idle.appendleft(Worker(self._server, self._layout))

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
        try:
            sha256 = ENGINES[self.language].record().sha256
        except FileNotFoundError:
            why = "this copy of sandpool has no engines; install it with pip, or run `make`"
            raise unavailable(self.language, "engine_unusable", why) from None
        file = (self._settings.engines or BINARIES).absolute() / f"{self.language}.wasm"
        return Launch(self.language, file, sha256, self._settings.cache_folder(), self._layout)

    def _checked(self, facts: Facts) -> Facts:
        if facts.unconfined_because and self._settings.require_confinement:
            why = f"confinement is required, but {facts.unconfined_because}"
            raise unavailable(self.language, "confinement_unavailable", why)
        if facts.unconfined_because and self._facts and not self._facts.unconfined_because:
            raise StartError(f"it was proven with confined workers, but now {facts.unconfined_because}", killed=False)
        return facts

    def _retire(self, server: ForkServer) -> None:
        """No more workers come from it, but the jobs that its workers hold are left to finish."""
        with self._lock:
            if server is not self._server:
                return
            self._retired.add(server)
            idle, self._idle, self._server, self._losses = self._idle, deque(), None, 0
        for worker in idle:
            worker.close()
        self._close_retired()

    def _close_retired(self) -> None:
        with self._lock:
            unused = self._retired - {worker.server for worker in self._busy if not self._closed}
        for server in unused:
            server.close()
            with self._lock:  # only now, so that a `close` in another thread waits for it too
                self._retired.discard(server)

    def give_back(self, worker: Worker, seconds: float) -> None:
        """`seconds` is how long its job took: bloat comes of long jobs, and weighing costs as much as a short one."""
        self._losses = 0
        worker.jobs += 1
        weigh = seconds > _LONG_JOB_SECONDS or worker.jobs % _JOBS_BETWEEN_WEIGHINGS == 0
        if worker.jobs == self._settings.max_jobs_per_worker or (weigh and worker.memory()[1] > _BLOATED_BYTES):
            self.discard(worker)
        else:
            self._keep(worker)
            if worker.jobs == 1:
                self.add_spare(beside=1)

    def _keep(self, worker: Worker) -> None:
        with self._lock:
            if len(self._idle) <= self._size and worker.server is self._server:
                del self._busy[worker]
                self._idle.append(worker)
                return
        self.discard(worker)

    def discard(self, worker: Worker, *, lost: bool = False) -> None:
        """`lost` if it died or stalled by no doing of ours."""
        worker.close()
        with self._lock:
            self._busy.pop(worker, None)
            self._losses += lost and worker.server is self._server
        if self._losses >= _MOST_LOSSES:
            self._retire(worker.server)
        if self._retired:
            self._close_retired()

    def abandon(self, holder: object) -> None:
        """For a holder that was interrupted, and cannot tell whether it has a worker."""
        with self._lock:
            held = [worker for worker, its_holder in self._busy.items() if its_holder is holder]
        for worker in held:
            self.discard(worker)

    def start(self) -> Facts:
        """Has a worker ready, or raises UnavailableError."""
        self._keep(next(self.workers()))
        return self.facts

    def census(self) -> list[dict[str, object]]:
        with self._lock:
            for worker in self._idle:
                with suppress(StartError, OSError):
                    worker.greet(0)
            found = [(w, "busy") for w in self._busy] + [(w, "idle") for w in self._idle]
        return [
            {"language": self.language, "pid": w.process.pid, "state": state, "jobs": w.jobs, "memoryBytes": resident}
            for w, state in found
            if w.process and (resident := w.memory()[0])
        ]

    def close(self) -> None:
        with self._lock:
            self._closed = True
            server = self._server
        if server:
            self._retire(server)
        self._close_retired()
