"""Tools that are Python functions in this process."""

import contextvars
import inspect
import logging
import os
import threading
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from sandpool import json_text
from sandpool.errors import ToolError, invalid
from sandpool.job import Tools
from sandpool.pool import threads
from sandpool.tools.calls import Refusal, Reply, check_names

if TYPE_CHECKING:
    import asyncio

# How many tools deep the running code is. A job that a tool starts skips the queue, or the two could wait on each other.
NESTING: contextvars.ContextVar[int] = contextvars.ContextVar("sandpool_nesting", default=0)

# Where async tools run when the caller has no loop: one for each depth, as a tool may block its own on a nested job.
_loops: dict[int, "asyncio.AbstractEventLoop"] = {}
os.register_at_fork(after_in_child=_loops.clear)


def _background_loop(depth: int) -> "asyncio.AbstractEventLoop":
    import asyncio

    if depth not in _loops:
        if _loops.setdefault(depth, loop := asyncio.new_event_loop()) is loop:
            threading.Thread(target=loop.run_forever, name="sandpool-tools", daemon=True).start()
        else:
            loop.close()
    return _loops[depth]


def check_tools(tools: Tools) -> None:
    if not isinstance(tools, Mapping):
        raise invalid(f"tools must be a dict of functions by name, not {type(tools).__name__}")
    check_names(tools)
    for name, function in tools.items():
        if not callable(function):
            raise invalid(f"the tool {name} must be a function, not {type(function).__name__}")


def _refusal(name: str, error: BaseException) -> Refusal:
    if isinstance(error, ToolError):
        return Refusal(type(error).__name__, str(error))
    # Its message may hold the owner's secrets, so it goes to the owner alone.
    logging.getLogger("sandpool").warning("the tool %s failed", name, exc_info=error)
    return Refusal(type(error).__name__, f"the tool {name} failed")


class FunctionTools:
    """Made on the caller's thread, whose context variables every call then sees."""

    def __init__(self, tools: Tools, loop: "asyncio.AbstractEventLoop | None" = None) -> None:
        self.names = dict(tools)
        self._loop = loop
        self._context = contextvars.copy_context()
        self._context.run(NESTING.set, NESTING.get() + 1)

    def start(self, name: str, args: bytes, keywords: bytes, reply: Reply) -> Callable[[], object]:
        function, context = self.names[name], self._context.copy()
        dropped = False
        cancels: list[Callable[[], object]] = []

        def call() -> None:
            try:
                value = None if dropped else function(*msgspec.json.decode(args), **msgspec.json.decode(keywords))
                if not inspect.isawaitable(value):
                    reply(json_text.dumps(value))
                    return
                cancels.append(self._await(name, value, reply))
                if dropped:
                    drop()
            except BaseException as error:
                reply(_refusal(name, error))

        def drop() -> None:
            """A plain function that is running cannot be stopped; its reply is ignored."""
            nonlocal dropped
            dropped = True
            for cancel in cancels:
                cancel()

        if inspect.iscoroutinefunction(function):
            context.run(call)  # which only makes the coroutine
        else:
            threads.start(lambda: context.run(call))
        return drop

    def _await(self, name: str, pending: Awaitable[Any], reply: Reply) -> Callable[[], object]:
        import asyncio

        async def finish() -> None:
            try:
                reply(json_text.dumps(await pending))
            except asyncio.CancelledError:
                reply(Refusal("CancelledError", f"the tool {name} was cancelled"))
                raise
            except (Exception, SystemExit) as error:
                reply(_refusal(name, error))

        loop = self._loop or _background_loop(NESTING.get())
        return asyncio.run_coroutine_threadsafe(finish(), loop).cancel
