"""Decides which languages may run now."""

import threading
from collections.abc import Callable, Iterable, Mapping
from itertools import chain

from sandpool.concurrency import threads
from sandpool.gate.passes import Passes
from sandpool.model.errors import SandpoolError, unavailable
from sandpool.model.failure import Failure
from sandpool.model.locks import new_lock
from sandpool.model.log import LOGGER
from sandpool.model.settings import Settings
from sandpool.pool.processes.backoff import Backoff
from sandpool.pool.processes.group import WorkerGroup
from sandpool.pool.scheduler import Scheduler


def _not_as_proven(language: str) -> SandpoolError:
    why = "the proofs' workers were not confined or built as the pool's are; see `sandpool proofs`"
    return unavailable(language, "not_proven", why, retryable=True)


class Gate:
    """Holds back each language's jobs until it has passed its proofs, and has loaded the owner's packages.

    A check runs on its own thread, and one that failed is tried again after a backoff.
    """

    def __init__(self, settings: Settings, groups: Mapping[str, WorkerGroup], scheduler: Scheduler) -> None:
        self._settings, self._groups, self._scheduler = settings, groups, scheduler
        self._lock = new_lock()
        self._open: set[str] = set()
        self._checks: dict[str, threading.Event] = {}
        self._backoffs = {language: Backoff() for language in groups}
        self._closers: dict[str, list[Callable[[], None]]] = {}  # For the workers of each language's latest check.
        self._closed = False
        self._warned_unconfined = False

    def ensure_proven(self, language: str) -> None:
        """Starts the language's check if one is due, without waiting. Its jobs stay queued until that ends."""
        if language in self._open:
            return
        done = threading.Event()
        try:
            with self._lock:
                if language in self._open or language in self._checks or self._backoffs[language].standing():
                    return
                self._checks[language], self._closers[language] = done, []
                self._scheduler.block_language(language)
            threads.start(lambda: self._check(language, done))
        except threads.NoThreadError as error:
            self._backoffs[language].failed(error.failure)
            self._end_check(language, done)
        except BaseException:  # Ctrl-C may have come before there was a thread to end the check.
            self._end_check(language, done)
            raise

    def failure(self, language: str) -> Failure | None:
        """Returns why a language may not run, or None if it may. Call this after its check has ended."""
        if language in self._open:
            return None
        return self._backoffs[language].failure or unavailable(language, "not_proven", "it is not proven yet").failure

    def prove(self, languages: Iterable[str]) -> None:
        """Checks these languages, and waits for the checks to end."""
        for language in languages:
            self.ensure_proven(language)
        for done in list(self._checks.values()):
            done.wait()

    def _check(self, language: str, done: threading.Event) -> None:
        try:
            self._prove(language)
            self._warn_if_unconfined(language)
            self._open.add(language)
        except SandpoolError as error:
            self._backoffs[language].failed(error.failure)
        except Exception as error:  # Fail closed on any unexpected error.
            why = f"its proofs could not be run: {error}"
            self._backoffs[language].failed(unavailable(language, "not_proven", why, retryable=True).failure)
        finally:
            self._end_check(language, done)

    def _warn_if_unconfined(self, language: str) -> None:
        """Logs one warning for the whole pool, before the first job that would run without seccomp."""
        if not (why := self._groups[language].facts.unconfined_because):
            return
        with self._lock:
            warned, self._warned_unconfined = self._warned_unconfined, True
        if not warned:
            LOGGER.warning(
                "sandpool's workers are NOT confined, so WebAssembly is the only wall: %s. To refuse to run like this, "
                "use --require-confinement, or require_confinement=True.",
                why,
            )

    def _end_check(self, language: str, done: threading.Event) -> None:
        with self._lock:
            if self._checks.get(language) is done:
                # This is within the lock, so that a later check cannot block the language before this unblocks it.
                self._scheduler.unblock_language(language)
                del self._checks[language]
        self._scheduler.dispatch()
        done.set()

    def _prove(self, language: str) -> None:
        group = self._groups[language]
        if language not in self._settings.packages:
            self._prove_engine(group)
            return
        from sandpool.gate import loading
        from sandpool.packages.gathering import gather

        bundle = gather(language, self._settings)
        if not bundle.files:
            group.packages = loading.already_loaded(bundle)
            self._prove_engine(group)
            return
        # No code of a package runs until the plain engine is proven.
        plain = loading.loading_workers(language, self._settings)
        self._track(language, plain.close)
        try:
            self._prove_engine(plain.groups[language])
            group.packages = group.packages or loading.load(language, bundle, self._settings, plain)
        finally:
            plain.close()
        group.start()
        if group.facts.unconfined_because != plain.groups[language].facts.unconfined_because:
            raise _not_as_proven(language)

    def _prove_engine(self, group: WorkerGroup) -> None:
        language = group.language
        group.start()
        passes = Passes(language, self._settings, facts := group.facts)
        if passes.known():
            return
        from sandpool.gate.proving import prove

        verdicts, proven = prove(language, self._settings, lambda close: self._track(language, close))
        if failed := [verdict for verdict in verdicts if not verdict.passed]:
            why = f"the proof {failed[0].proof} failed ({failed[0].evidence}); see `sandpool proofs`"
            raise unavailable(language, "proof_failed", why)
        if proven != facts:
            raise _not_as_proven(language)
        passes.remember()

    def _track(self, language: str, close: Callable[[], None]) -> None:
        """Keeps the function that stops a language's check, and calls it at once if the gate is already closed."""
        with self._lock:
            self._closers[language].append(close)
            if self._closed:
                close()

    def close(self) -> None:
        """Ends the processes that are running proofs, and waits for the checks.

        Call it after closing the worker groups.
        """
        with self._lock:
            self._closed = True
            closers, checks = list(chain.from_iterable(self._closers.values())), list(self._checks.values())
        for close in closers:
            close()
        for done in checks:
            done.wait()
