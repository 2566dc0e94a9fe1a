"""Remembers a failure for a while, so that a broken engine is reported at once and retried ever more rarely."""

import time

from sandpool.model.failure import Failure

_MAX_PAUSE_SECONDS = 30.0


class Backoff:
    def __init__(self) -> None:
        self.failure: Failure | None = None
        self._pause = self._until = 0.0

    def failed(self, failure: Failure) -> None:
        if not self.standing():  # Jobs that fail together lengthen the pause only once.
            self._pause = min(_MAX_PAUSE_SECONDS, self._pause * 2 or 1.0)
        self.failure, self._until = failure, time.monotonic() + self._pause

    def succeeded(self) -> None:
        self.failure, self._pause = None, 0.0

    def standing(self) -> Failure | None:
        """Returns the last failure while its pause lasts, and None once it is time to try again."""
        return self.failure if self.failure and time.monotonic() < self._until else None
