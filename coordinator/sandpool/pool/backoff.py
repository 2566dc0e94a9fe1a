"""Remembers a failure for a while, so that a broken engine is reported at once and retried ever more rarely."""

import time

from sandpool.errors import UnavailableError
from sandpool.failure import NO_ADAPTER, Failure

_LONGEST_SECONDS = 30.0


def unavailable(language: str, reason: str, why: str, retryable: bool = False) -> UnavailableError:
    return UnavailableError(Failure(NO_ADAPTER, reason, f"{language} is unavailable: {why}", retryable))


def no_thread(language: str, error: RuntimeError) -> UnavailableError:
    why = f"{error}; raise the limit with `ulimit -u`, or use fewer workers"
    return unavailable(language, "worker_start_failed", why, retryable=True)


class Backoff:
    def __init__(self) -> None:
        self.failure: Failure | None = None
        self._pause = self._until = 0.0

    def failed(self, failure: Failure) -> None:
        if not self.standing():  # jobs that fail together count once
            self._pause = min(_LONGEST_SECONDS, self._pause * 2 or 1.0)
        self.failure, self._until = failure, time.monotonic() + self._pause

    def succeeded(self) -> None:
        self.failure, self._pause = None, 0.0

    def standing(self) -> Failure | None:
        """The failure, until it is time to try again."""
        return self.failure if self.failure and time.monotonic() < self._until else None
