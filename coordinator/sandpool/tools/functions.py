"""Tools that are Python functions in this process."""

import contextvars
import inspect
import logging
import os
import threading
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec

from sandpool.concurrency import threads
from sandpool.model import json_text
from sandpool.model.errors import ToolError, invalid
from sandpool.model.job import Tools
from sandpool.model.tools import SendReply
from sandpool.tools import signatures
from sandpool.tools.calls import check_names
from sandpool_workers.wire.messages import ToolFailure

if TYPE_CHECKING:
    import asyncio

# How many tools deep the running code is. A job that a tool starts skips the queue, or each could wait on the other.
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


class FunctionTools:
    """Made on the caller's thread, whose context variables every call then sees."""

    def __init__(self, tools: Tools, loop: "asyncio.AbstractEventLoop | None" = None) -> None:
        self.names = dict(tools)
        self._loop = loop
        self._context = contextvars.copy_context()
        self._context.run(NESTING.set, NESTING.get() + 1)

    def start(self, name: str, args: bytes, keywords: bytes, reply: SendReply) -> Callable[[], object]:
        """None of the owner's code runs on this thread, which keeps the script's deadline."""
        function, context = self.names[name], self._context.copy()
        call = _FunctionCall(
            name, function, msgspec.json.decode(args), msgspec.json.decode(keywords), reply, self._loop
        )
        if why := signatures.overridden(function, call.keywords):
            reply(call.misuse(why))
        elif inspect.iscoroutinefunction(function):
            context.run(call.move_to_loop, None)
        else:
            threads.start(lambda: context.run(call.run))
        return call.drop


@dataclass(slots=True)
class _FunctionCall:
    """Replies however the function ends, or its script would wait until toolTimeoutMs."""

    name: str
    function: signatures.Function
    args: list[Any]
    keywords: dict[str, Any]
    reply: SendReply
    callers_loop: "asyncio.AbstractEventLoop | None"
    dropped: bool = False
    task: "asyncio.Task[None] | None" = None

    def run(self) -> None:
        if self.dropped:
            return
        try:
            value = self.function(*self.args, **self.keywords)
            if inspect.isawaitable(value):
                self.move_to_loop(value)
            else:
                self.reply(json_text.dumps(value))
        except BaseException as error:
            self._fail(error)

    def move_to_loop(self, pending: Awaitable[Any] | None) -> None:
        """`pending` is what the function gave, if it has been called. The task gets this thread's context."""
        loop = self.callers_loop or _background_loop(NESTING.get())

        def abandon(_: object = None) -> None:
            """Where the call has been answered, this reply is ignored."""
            if inspect.iscoroutine(pending):
                pending.close()
            self.reply(ToolFailure("CancelledError", f"the tool {self.name} was cancelled"))

        def begin() -> None:
            self.task = loop.create_task(self._finish(pending))
            self.task.add_done_callback(abandon)
            if self.dropped:  # a loop with eager tasks has begun it before `drop` could see it
                self.task.cancel()

        try:
            loop.call_soon_threadsafe(begin)
        except RuntimeError:  # the caller's loop has closed
            abandon()

    async def _finish(self, pending: Awaitable[Any] | None) -> None:
        import asyncio

        if self.dropped:
            return
        try:
            value = await (self.function(*self.args, **self.keywords) if pending is None else pending)
            self.reply(json_text.dumps(value))
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as error:
            # On the caller's loop that is the user's Ctrl-C. It would stop a background loop for every later job.
            if isinstance(error, KeyboardInterrupt) and self.callers_loop:
                raise
            self._fail(error)

    def misuse(self, why: str) -> ToolFailure:
        return ToolFailure("TypeError", f"tools.{self.name} was called wrongly: {why}")

    def _fail(self, error: BaseException) -> None:
        failure = ToolFailure(type(error).__name__, f"the tool {self.name} failed")
        try:
            if isinstance(error, ToolError):
                with suppress(Exception):  # from its own __str__
                    failure = ToolFailure(failure.type, str(error))
                return
            # Its message may hold the owner's secrets, so it goes to the owner alone.
            logging.getLogger("sandpool").warning("the tool %s failed", self.name, exc_info=error)
            if type(error) is TypeError and (why := signatures.mismatch(self.function, self.args, self.keywords)):
                failure = self.misuse(why)
        finally:
            self.reply(failure)

    def drop(self) -> None:
        """A call that has not begun never does. A plain function that is running cannot be stopped."""
        self.dropped = True
        if task := self.task:
            with suppress(RuntimeError):  # its loop has closed
                task.get_loop().call_soon_threadsafe(task.cancel)
