"""Threads that are reused, the most recently idle first. There is no limit here: the scheduler sets it."""

import os
import threading
from collections.abc import Callable

from sandpool.model.errors import UnavailableError
from sandpool.model.failure import NO_ADAPTER, Failure
from sandpool.model.log import LOGGER

_IDLE_SECONDS = 10.0
_idle: dict["_Thread", None] = {}
os.register_at_fork(after_in_child=_idle.clear)

Work = Callable[[], object]


class NoThreadError(UnavailableError):
    """The system refused another thread."""


class _Thread:
    def __init__(self, work: Work, afterwards: Work | None) -> None:
        self.work: tuple[Work, Work | None] | None = (work, afterwards)
        self.assigned = threading.Lock()
        threading.Thread(target=self._serve, name="sandpool", daemon=True).start()

    def _serve(self) -> None:
        while True:
            if self.assigned.acquire(timeout=_IDLE_SECONDS):
                self._do_work()
            elif _idle.pop(self, True) is None:  # Exit, unless `start` has just taken this thread from the idle ones.
                return

    def _do_work(self) -> None:
        assert self.work is not None
        (work, afterwards), self.work = self.work, None
        try:
            work()
        except BaseException:
            LOGGER.exception("a callback failed")
        _idle[self] = None
        if afterwards:
            afterwards()


def start(work: Work, afterwards: Work | None = None) -> None:
    """Calls `work` on another thread. Raises NoThreadError if there is none to be had.

    The thread is free again by the time that it calls `afterwards`, so work that results from that call can reuse it.
    For the same reason, `afterwards` must not block.
    """
    try:
        thread, _ = _idle.popitem()
    except KeyError:
        try:
            _Thread(work, afterwards)
        except RuntimeError as error:
            message = f"{error}; raise the limit with `ulimit -u`, or use fewer workers"
            raise NoThreadError(Failure(NO_ADAPTER, "worker_start_failed", message, retryable=True)) from None
    else:
        thread.work = work, afterwards
        thread.assigned.release()
