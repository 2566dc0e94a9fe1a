"""Threads that are reused, the most recently idle first. There is no limit here: the scheduler sets it."""

import logging
import os
import threading
from collections.abc import Callable

_IDLE_SECONDS = 10.0
_idle: dict["_Thread", None] = {}
os.register_at_fork(after_in_child=_idle.clear)

Step = Callable[[], object]


class _Thread:
    def __init__(self, work: Step, afterwards: Step | None) -> None:
        self.steps: tuple[Step, Step | None] | None = (work, afterwards)
        self.assigned = threading.Lock()
        threading.Thread(target=self._serve, name="sandpool", daemon=True).start()

    def _serve(self) -> None:
        while True:
            if self.assigned.acquire(timeout=_IDLE_SECONDS):
                self._do_steps()
            elif _idle.pop(self, True) is None:  # otherwise `start` has just chosen this thread
                return

    def _do_steps(self) -> None:
        assert self.steps is not None
        (work, afterwards), self.steps = self.steps, None
        try:
            work()
        except BaseException:
            logging.getLogger("sandpool").exception("a callback failed")
        _idle[self] = None
        if afterwards:
            afterwards()


def start(work: Step, afterwards: Step | None = None) -> None:
    """`afterwards` must not block. The thread is idle by then, so work that it starts needs no switch of threads."""
    try:
        thread, _ = _idle.popitem()
    except KeyError:
        _Thread(work, afterwards)
    else:
        thread.steps = work, afterwards
        thread.assigned.release()
