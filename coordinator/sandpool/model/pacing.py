"""Keeps long work on one thread from delaying the threads that keep jobs' deadlines."""

import time

_WORK_SECONDS, _PAUSE_SECONDS = 0.0005, 0.00002
_last_pause = 0.0


def let_other_threads_run() -> None:
    """Call this between the small steps of long work. It sleeps for a moment, about twice a millisecond.

    Python takes its lock from a busy thread only after 5 ms, and killing a worker needs that lock a dozen times. A
    sleep of no length would not do, because this thread would take the lock back before the other had woken.
    """
    global _last_pause
    if time.monotonic() - _last_pause > _WORK_SECONDS:
        time.sleep(_PAUSE_SECONDS)
        _last_pause = time.monotonic()
