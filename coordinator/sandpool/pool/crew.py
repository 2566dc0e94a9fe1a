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
        self._busy: set[Worker] = set()
        self._closed = False
        self.backoff = Backoff()

    @property
    def facts(self) -> Facts:
        """Known once a worker has been had."""
        assert self._facts is not None
        return self._facts

    def workers(self) -> Iterator[Worker]:
        """Ready workers, until the caller finds one that starts its job. It must `give_back` or `discard` each."""
        if failure := self.backoff.standing():
            raise UnavailableError(failure)
        why, crashes = "its workers died before they could start a job", 0
        for pause in _PAUSES:
            if pause:
                time.sleep(pause)
            try:
                worker = self._take()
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
        if not self._busy:
            self._stop_server()  # it may be what is broken
        raise gave_up

    def _take(self) -> Worker:
        worker = self._idle_or_new()
        try:
            if not (worker.process or self._greet(worker)):
                raise StartError("a worker did not start in time")
            if not self._idle:
                self._add_spare()
        except BaseException:
            self.discard(worker)
            raise
        return worker

    def _greet(self, worker: Worker) -> bool:
        if greeted := worker.greet():
            self.backoff.succeeded()
        elif worker.server is self._server:
            self._stop_server()  # it is stopped, or stuck
        return greeted

    def _idle_or_new(self) -> Worker:
        while True:
            with self._lock:
                if self._idle:
                    self._busy.add(worker := self._idle.pop())
                    return worker
            try:
                worker = Worker(self._running_server(), self._layout)
            except OSError as error:
                if error.errno != errno.EMFILE or not self._busy:
                    raise
                time.sleep(0.005)  # out of descriptors, but a busy worker will come free
            else:
                with self._lock:
                    self._busy.add(worker)
                return worker

    def _add_spare(self) -> None:
        """So that the job after a kill need not wait for a fork. This only asks for one, which takes no time."""
        with self._lock, suppress(OSError):
            if self._server and self._facts and not self._idle and not self._starting.locked():
                self._idle.appendleft(Worker(self._server, self._layout))

    def _running_server(self) -> ForkServer:
        with self._starting:
            if (server := self._server) and server.alive():
                return server
            self._stop_server()
            with self._lock:
                if self._closed:
                    raise unavailable(self.language, "pool_closed", "the pool is closed")
                server = self._server = ForkServer(self._launch())
            try:
                self._facts = self._checked(server.wait_until_ready())
            except BaseException:
                self._stop_server()
                raise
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
        return facts

    def _stop_server(self) -> None:
        with self._lock:
            server, self._server = self._server, None
            idle, self._idle = self._idle, deque()
        for worker in idle:
            worker.close()
        if server:
            server.close()

    def give_back(self, worker: Worker, seconds: float) -> None:
        """`seconds` is how long its job took: bloat comes of long jobs, and weighing costs as much as a short one."""
        worker.jobs += 1
        weigh = seconds > _LONG_JOB_SECONDS or worker.jobs % _JOBS_BETWEEN_WEIGHINGS == 0
        if worker.jobs != self._settings.max_jobs_per_worker and not (weigh and worker.memory()[1] > _BLOATED_BYTES):
            with self._lock:
                if len(self._idle) <= self._size and worker.server is self._server:
                    self._busy.discard(worker)
                    self._idle.append(worker)
                    return
        self.discard(worker)

    def discard(self, worker: Worker) -> None:
        with self._lock:
            self._busy.discard(worker)
        worker.close()

    def start(self) -> Facts:
        """Has a worker ready, or raises UnavailableError."""
        worker = next(self.workers())
        with self._lock:
            self._busy.discard(worker)
            self._idle.append(worker)
        return self.facts

    def census(self) -> list[dict[str, object]]:
        with self._lock:
            for worker in self._idle:
                with suppress(StartError):
                    worker.greet(0)
            found = [(w, "busy") for w in self._busy] + [(w, "idle") for w in self._idle]
        return [
            {"language": self.language, "pid": w.process.pid, "state": state, "jobs": w.jobs, "memoryBytes": resident}
            for w, state in found
            if w.process and (resident := w.memory()[0])
        ]

    def close(self) -> None:
        self._closed = True
        self._stop_server()
