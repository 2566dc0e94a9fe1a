"""A `ThreadPoolExecutor` that runs each piece of work as it is submitted, since the engine has no threads.

`asyncio.to_thread` and `run_in_executor` use it too.
"""

import asyncio
import concurrent.futures
import concurrent.futures.thread
import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def _outside_the_event_loop() -> Iterator[None]:
    """Hides the running loop and task, as another thread would, so that the work may call `asyncio.run`."""
    loop = asyncio._get_running_loop()
    task = asyncio.current_task() if loop else None
    if loop and task:
        asyncio._leave_task(loop, task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)
        if loop and task:
            asyncio._enter_task(loop, task)


class ThreadPoolExecutor(concurrent.futures.thread.ThreadPoolExecutor):
    _worker: Any = None  # made at the first submission, which is when the initializer runs

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> concurrent.futures.Future[Any]:
        if self._broken:
            raise concurrent.futures.thread.BrokenThreadPool(self._broken)
        if self._shutdown:
            raise RuntimeError("cannot schedule new futures after shutdown")
        future: concurrent.futures.Future[Any] = concurrent.futures.Future()
        future.set_running_or_notify_cancel()
        with _outside_the_event_loop():
            try:
                if self._worker is None:
                    self._start_worker()
                result = self._variables.copy().run(fn, *args, **kwargs)
            except BaseException as error:
                future.set_exception(error)
            else:
                future.set_result(result)
        return future

    def _start_worker(self) -> None:
        self._variables = contextvars.Context()
        self._worker = vars(self)["_create_worker_context"]()
        try:
            self._variables.run(self._worker.initialize)
        except BaseException as error:
            vars(self)["_broken"] = "A thread initializer failed, the thread pool is not usable anymore"
            raise concurrent.futures.thread.BrokenThreadPool(self._broken) from error


def install() -> None:
    ThreadPoolExecutor.__module__ = concurrent.futures.thread.__name__
    for module in (concurrent.futures, concurrent.futures.thread):
        vars(module)["ThreadPoolExecutor"] = ThreadPoolExecutor
