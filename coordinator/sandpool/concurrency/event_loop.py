"""One thread that runs many tasks.

With a thread for each job, the threads spend more time passing the interpreter's lock between them than a small job
takes. This loop is not asyncio's because importing that would double the time that a one-shot command needs to start,
and because `Pool.run` must be able to run the same tasks with no loop at all.
"""

import math
import select
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any

from sandpool.concurrency import threads
from sandpool.concurrency.sockets import NO_SIGNAL, close_in_forks
from sandpool.concurrency.tasks import Offload, Task, Wait, seconds_until
from sandpool.model.locks import new_lock
from sandpool.model.log import LOGGER

_NOT_BEGUN = Wait()


class LoopDriver:
    """A task's place on an event loop. The task begins at the first `wake`."""

    __slots__ = ("_loop", "task", "wait")

    def __init__(self, loop: "EventLoop", task: Task[Any]) -> None:
        self._loop, self.task = loop, task
        self.wait: Wait | None = _NOT_BEGUN  # None while the task runs, has offloaded a call, or has ended.

    def wake(self) -> None:
        """Ends the task's current or next wakeable wait. Any thread may call this, and it never blocks."""
        self._loop.post(self, None)


class EventLoop:
    """Its thread starts with its first task, and ends once it has been closed and its tasks have ended."""

    def __init__(self) -> None:
        self._starting = new_lock()
        self._alarm: socket.socket | None = None  # A byte sent here ends the thread's sleep.
        self._ended = threading.Event()
        self._thread_id: int | None = None
        self._sleeping = self._closed = False
        # A wake-up, or the result and exception of an offloaded call. This is all that other threads touch.
        self._posted: deque[tuple[LoopDriver, tuple[Any, Exception | None] | None]] = deque()
        self._poller = select.poll()
        self._readers: dict[int, LoopDriver] = {}
        self._timers: dict[LoopDriver, float] = {}
        # No timer is due before this. It is worked out again only when it has passed, since there may be thousands.
        self._soonest = math.inf
        self._in_progress = 0

    def add(self, task: Task[Any]) -> LoopDriver:
        """Raises NoThreadError or OSError if the loop is not running, and has no thread or descriptor to start with."""
        if self._alarm is None:
            self._start()
        return LoopDriver(self, task)

    def post(self, driver: LoopDriver, offloaded: tuple[Any, Exception | None] | None) -> None:
        self._posted.append((driver, offloaded))
        if self._sleeping:
            self._ring()
        elif self._alarm is None:  # The loop was closed, and has ended, while this task was being added.
            self._start()

    def close(self, seconds: float) -> None:
        """Waits this long for the thread to end, unless this is that thread."""
        self._closed = True
        if self._alarm is not None:
            self._ring()
            if self._thread_id != threading.get_ident():
                self._ended.wait(seconds)

    def _ring(self) -> None:
        with suppress(OSError):  # If the socket is full the thread will wake anyway, and if it is closed it has ended.
            if alarm := self._alarm:
                alarm.send(b"\0", NO_SIGNAL)

    def _start(self) -> None:
        with self._starting:
            if self._alarm is not None:
                return
            alarm, bell = socket.socketpair()
            try:
                for end in (alarm, bell):
                    end.setblocking(False)
                    close_in_forks(end)
                # The thread waits for the lock, so it runs only if this method gets to its end, Ctrl-C or not.
                threads.start(lambda: self._run(alarm, bell))
                self._ended.clear()
                self._alarm = alarm
            except BaseException:
                alarm.close()
                bell.close()
                raise

    def _run(self, alarm: socket.socket, bell: socket.socket) -> None:
        with self._starting:
            if self._alarm is not alarm:
                return
        self._thread_id = threading.get_ident()
        self._poller.register(bell, select.POLLIN)
        while not (self._closed and not self._in_progress and self._stop(alarm, bell)):
            self._run_posted()
            self._poll(bell)

    def _stop(self, alarm: socket.socket, bell: socket.socket) -> bool:
        """Returns False if there is more to do. `post` looks at `_alarm` after appending, so nothing is stranded."""
        with self._starting:
            self._alarm = None
            if self._posted:
                self._alarm = alarm
                return False
            self._thread_id = None
            self._poller.unregister(bell)
            alarm.close()
            bell.close()
            self._ended.set()
            return True

    def _run_posted(self) -> None:
        # Only those that are there now, so that a stream of wake-ups cannot keep the timers from being looked at.
        for _ in range(len(self._posted)):
            driver, offloaded = self._posted.popleft()
            if offloaded is not None:
                self._advance(driver, *offloaded)
            elif driver.wait is _NOT_BEGUN:
                self._in_progress += 1
                self._advance(driver, None)
            elif driver.wait is not None and driver.wait.wakeable:
                self._end_wait(driver, False)
            # Any other wake-up can be dropped, because a task checks its condition before it waits again.

    def _poll(self, bell: socket.socket) -> None:
        # This flag is set before `_posted` is read, and `post` reads it after appending, so no wake-up is missed.
        self._sleeping = True
        if self._soonest <= (now := time.monotonic()):
            self._soonest = min(self._timers.values(), default=math.inf)
        soonest = self._soonest
        has_work = self._posted or (self._closed and not self._in_progress)
        events = self._poller.poll(0 if has_work else seconds_until(soonest, now) * 1000)
        self._sleeping = False
        # A timer counts only if it was due before the poll. So a task always gets a last look at its descriptor, and
        # a reply that came in time is not taken for a timeout merely because this thread was late.
        due = [driver for driver, until in self._timers.items() if until <= now] if soonest <= now else []
        readable = [self._readers[descriptor] for descriptor, _ in events if descriptor in self._readers]
        if len(readable) < len(events):
            with suppress(BlockingIOError):
                bell.recv(4096)
        for driver in readable:
            self._end_wait(driver, True)
        for driver in due:
            if driver not in readable:
                self._end_wait(driver, False)

    def _end_wait(self, driver: LoopDriver, readable: bool) -> None:
        assert driver.wait is not None
        self._timers.pop(driver, None)
        if (descriptor := driver.wait.descriptor) is not None:
            del self._readers[descriptor]
            self._poller.unregister(descriptor)
        self._advance(driver, readable)

    def _advance(self, driver: LoopDriver, value: Any, error: Exception | None = None) -> None:
        """Runs the task up to its next yield, and arranges what it asks for."""
        driver.wait = None
        try:
            step = driver.task.send(value) if error is None else driver.task.throw(error)
        except BaseException as ending:
            self._in_progress -= 1
            if not isinstance(ending, StopIteration):
                LOGGER.exception("a task failed")
            return
        if isinstance(step, Offload):
            self._offload(driver, step)
            return
        driver.wait = step
        if step.until != math.inf:
            self._timers[driver] = step.until
            self._soonest = min(self._soonest, step.until)
        if step.descriptor is not None:
            self._readers[step.descriptor] = driver
            self._poller.register(step.descriptor, select.POLLIN)

    def _offload(self, driver: LoopDriver, step: Offload) -> None:
        outcome: list[tuple[Any, Exception | None]] = [(None, RuntimeError("an offloaded call was interrupted"))]

        def call() -> None:
            try:
                outcome[0] = step.function(), None
            except Exception as error:
                outcome[0] = None, error

        try:
            threads.start(call, lambda: self.post(driver, outcome.pop()))
        except threads.NoThreadError as error:
            self.post(driver, (None, error))
