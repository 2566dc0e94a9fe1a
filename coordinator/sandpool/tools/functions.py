"""Tools that are Python functions in this process."""

import contextvars
import inspect
import os
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec

from sandpool.concurrency import threads
from sandpool.model import signatures
from sandpool.model.declared_tool import Finish, Tool
from sandpool.model.errors import ToolError
from sandpool.model.json_check import json_problem
from sandpool.model.log import LOGGER
from sandpool.model.suspension import APPROVAL, Approve, Suspend
from sandpool.model.tools import Finishing, SendReply, Suspension
from sandpool.tools.replies import reply_json, why_unfit
from sandpool.tools.toolset import Toolset
from sandpool_workers.wire.messages import ToolFailure

if TYPE_CHECKING:
    import asyncio

# How many tool calls enclose the running code. A job that a tool starts skips the queue, because otherwise it and the
# job that called the tool could wait for each other.
NESTING: contextvars.ContextVar[int] = contextvars.ContextVar("sandpool_nesting", default=0)
# The sessions whose cells made those calls. Each can do nothing else until the tool has replied.
WAITING_SESSIONS: contextvars.ContextVar[tuple[object, ...]] = contextvars.ContextVar("sandpool_sessions", default=())

# The loops that run async tools when the caller has none. There is one for each depth of nesting, since a tool may
# block its own loop while it waits for a nested job.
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


def failure_for(name: str, error: BaseException, shown: tuple[type[BaseException], ...] = ()) -> ToolFailure:
    """Returns what a script learns of an exception in this tool. It may see the message of those in `shown`."""
    if isinstance(error, (ToolError, *shown)):
        with suppress(Exception):  # The error's own __str__ may raise.
            return ToolFailure(type(error).__name__, str(error))
    return ToolFailure(type(error).__name__, f"the tool {name} failed")


class FunctionTools:
    """A job's tools. Create this on the caller's thread, since every call sees that thread's context variables."""

    def __init__(self, tools: Toolset, loop: "asyncio.AbstractEventLoop | None" = None, session: object = None) -> None:
        self.names, self.functions, self.declared = tools.by_name, tools.functions, tools.declared
        self._loop = loop
        self._context = contextvars.copy_context()
        self._context.run(NESTING.set, NESTING.get() + 1)
        if session is not None:
            self._context.run(WAITING_SESSIONS.set, (*WAITING_SESSIONS.get(), session))

    def start(
        self, name: str, args: bytes, keywords: bytes, reply: SendReply, approval: Approve | None
    ) -> Callable[[], object]:
        """Starts a call on another thread or loop, and returns a function that drops it.

        The tool never runs on this thread, which has to enforce the script's deadline.
        """
        tool, context = self.names[name], self._context.copy()
        if approval or APPROVAL in context:  # A job that an approved tool starts does not inherit the approval.
            context.run(APPROVAL.set, approval)
        function = tool.function if isinstance(tool, Tool) else tool
        call = _FunctionCall(
            name, function, msgspec.json.decode(args), msgspec.json.decode(keywords), reply, self._loop
        )
        if why := (isinstance(tool, Tool) and call.take_as_keywords(tool)) or signatures.overridden(
            function, call.keywords
        ):
            reply(signatures.misuse(name, why))
        elif inspect.iscoroutinefunction(function):
            context.run(call.move_to_loop, None)
        else:
            threads.start(lambda: context.run(call.run))
        return call.drop


@dataclass(slots=True)
class _FunctionCall:
    """One call of a tool.

    It replies however the function ends, since its script would otherwise wait for toolTimeoutMs.
    """

    name: str
    function: signatures.Function
    args: list[Any]
    keywords: dict[str, Any]
    reply: SendReply
    callers_loop: "asyncio.AbstractEventLoop | None"
    dropped: bool = False
    task: "asyncio.Task[None] | None" = None
    tool: Tool | None = None

    def take_as_keywords(self, tool: Tool) -> str | None:
        """Makes the arguments keywords, as a `Tool` takes them. Returns why that cannot be, if it cannot."""
        self.tool = tool
        if not self.args:
            return None
        if self.keywords or len(self.args) > 1 or not isinstance(self.args[0], dict | None):
            return signatures.NEEDS_NAMES
        self.args, self.keywords = [], self.args[0] or {}
        return None

    def _call(self) -> Any:
        if self.tool:
            from sandpool.tools.arguments import converted  # Most programs never need it.

            self.keywords = converted(self.keywords, self.tool)
        return self.function(*self.args, **self.keywords)

    def _reply_with(self, value: Any, kind: Callable[[bytes], bytes | Finishing | Suspension], what: str) -> None:
        try:
            text = reply_json(value)
            # A plain reply goes only to the guest. The others are handed on to the caller.
            why = None if kind is bytes else json_problem(text)
        except Exception as error:
            LOGGER.warning("the tool %s ran, but %s has no JSON form", self.name, what, exc_info=error)
            why = why_unfit(error)
        if why:
            self.reply(ToolFailure("TypeError", f"the tool {self.name} ran, but {what} has no JSON form: {why}"))
        else:
            self.reply(kind(text))

    def run(self) -> None:
        if self.dropped:
            return
        try:
            value = self._call()
            if inspect.isawaitable(value):
                self.move_to_loop(value)
            else:
                self._reply_with(value, bytes, "its reply")
        except BaseException as error:
            self._fail(error)

    def move_to_loop(self, pending: Awaitable[Any] | None) -> None:
        """Continues the call as an asyncio task, which inherits this thread's context.

        `pending` is the awaitable that the function returned, or None if it has not been called yet.
        """
        loop = self.callers_loop or _background_loop(NESTING.get())

        def abandon(_: object = None) -> None:
            """Replies that the call was cancelled. This reply is ignored if the call already has one."""
            if inspect.iscoroutine(pending):
                pending.close()
            self.reply(ToolFailure("CancelledError", f"the tool {self.name} was cancelled"))

        def begin() -> None:
            self.task = loop.create_task(self._finish(pending))
            self.task.add_done_callback(abandon)
            if self.dropped:  # A loop with eager tasks may have begun the task before `drop` could see it.
                self.task.cancel()

        try:
            loop.call_soon_threadsafe(begin)
        except RuntimeError:  # The caller's loop has closed.
            abandon()

    async def _finish(self, pending: Awaitable[Any] | None) -> None:
        import asyncio

        if self.dropped:
            return
        try:
            value = await (self._call() if pending is None else pending)
            self._reply_with(value, bytes, "its reply")
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as error:
            # On the caller's loop, a KeyboardInterrupt is the user's Ctrl-C, so let it through. On a background loop it
            # would stop the loop for every later job.
            if isinstance(error, KeyboardInterrupt) and self.callers_loop:
                raise
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        if isinstance(error, Suspend):
            self._reply_with(error.payload, Suspension, "the payload of its Suspend")
            return
        if isinstance(error, Finish):
            self._reply_with(error.value, Finishing, "the value of its Finish")
            return
        if isinstance(error, signatures.MisfitError):
            self.reply(signatures.misuse(self.name, str(error)))
            return
        shown = self.tool.errors if self.tool else ()
        failure = failure_for(self.name, error, shown)
        try:
            if isinstance(error, (ToolError, *shown)):
                return
            # The error's message may hold the owner's secrets, so it is logged and not shown to the script.
            LOGGER.warning("the tool %s failed", self.name, exc_info=error)
            if type(error) is TypeError and (why := signatures.mismatch(self.function, self.args, self.keywords)):
                failure = signatures.misuse(self.name, why)
        finally:
            self.reply(failure)

    def drop(self) -> None:
        """Cancels the call if it has not begun, or if it is async.

        A plain function that is running cannot be stopped.
        """
        self.dropped = True
        if task := self.task:
            with suppress(RuntimeError):  # The task's loop may have closed.
                task.get_loop().call_soon_threadsafe(task.cancel)
