"""Tasks: work that is written once, and runs either on the caller's own thread or on the event loop.

A task is a generator. It yields a `Wait` or an `Offload` wherever ordinary code would block, and whoever drives it does
the blocking. `InlineDriver` simply blocks. `event_loop.EventLoop` runs other tasks meanwhile, so between two yields a
task must be quick: any job's deadline may be waiting behind it.
"""

import math
import queue
import select
import time
from collections.abc import Callable, Generator
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

# Work on more bytes than this is offloaded. Below it, handing the work to a thread would cost more than the work.
MAX_INLINE_BYTES = 64 << 10
# A thread cannot wait for a descriptor and a wake-up in one call, so `InlineDriver` looks at the descriptor this often.
_POLL_INTERVAL_SECONDS = 0.1
_MAX_WAIT_SECONDS = 3600.0  # System calls refuse very long timeouts.


class Wait(msgspec.Struct, gc=False):
    """Suspends the task until the first of these happens. The task is sent True if the descriptor is readable.

    A wait that is `wakeable` may also end early for no reason, so the task must check its condition in a loop.
    """

    until: float = math.inf  # on the monotonic clock
    descriptor: int | None = None
    wakeable: bool = True  # whether a call of the driver's `wake` ends it


class Offload(msgspec.Struct):
    """Calls a function that may block or take long. The task is sent its result, or has its exception thrown in."""

    function: Callable[[], Any]


Task = Generator[Wait | Offload, Any, T]


def done(value: T) -> Task[T]:
    """A task that has its value at once."""
    yield from ()
    return value


def seconds_until(until: float, now: float) -> float:
    left = until - now
    return 0.0 if left < 0 else left if left < _MAX_WAIT_SECONDS else _MAX_WAIT_SECONDS


def _is_readable(descriptor: int, seconds: float) -> bool:
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return bool(poller.poll(seconds * 1000))


class InlineDriver:
    """Runs one task on the calling thread. That saves two switches of threads, a third of a small job's time."""

    __slots__ = ("_wake_ups",)

    def __init__(self) -> None:
        self._wake_ups: queue.SimpleQueue[None] = queue.SimpleQueue()

    def wake(self) -> None:
        """Ends the task's current or next wakeable wait. Any thread may call this."""
        self._wake_ups.put(None)

    def run(self, task: Task[T]) -> T:
        try:
            step = next(task)
            while True:
                try:
                    result = self._wait(step) if isinstance(step, Wait) else step.function()
                except Exception as error:
                    step = task.throw(error)
                else:
                    step = task.send(result)
        except StopIteration as end:
            value: T = end.value
            return value

    def _wait(self, wait: Wait) -> bool:
        descriptor, seconds = wait.descriptor, seconds_until(wait.until, time.monotonic())
        if descriptor is not None and not wait.wakeable:
            return _is_readable(descriptor, seconds)
        try:
            self._wake_ups.get(timeout=seconds if descriptor is None else min(seconds, _POLL_INTERVAL_SECONDS))
        except queue.Empty:
            return descriptor is not None and _is_readable(descriptor, 0)
        return False
