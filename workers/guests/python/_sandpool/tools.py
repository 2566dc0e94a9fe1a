"""`await tools.name(...)`, and functions under bare names: calls to the owner's own code."""

import asyncio
import builtins
import inspect
import itertools
import keyword
import os
import sys
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from wit_world import get, put, wait

from _sandpool import finishing
from _sandpool.api import REPLIES, TOOL_CALL, is_script
from _sandpool.values import from_json, to_json

_MAX_LISTED_TOOLS, _MAX_LIST_LENGTH = 20, 400


class ToolError(Exception):
    """Every failure of a tool is one of these. Its class bears the name of what the tool raised."""

    __module__ = "builtins"


def _error(name: str, message: str) -> Exception:
    if name == ToolError.__name__:
        return ToolError(message)
    bases: tuple[type, ...] = (ToolError,)
    # So that `except KeyError` works too; but not those that end an iteration, or pass for the script's own limits.
    builtin = getattr(builtins, name, None)
    special = (StopIteration, StopAsyncIteration, BaseExceptionGroup, UnicodeError, MemoryError, RecursionError)
    if isinstance(builtin, type) and issubclass(builtin, Exception) and not issubclass(builtin, special):
        bases += (builtin,)
    error: Exception = type(name, bases, {"__module__": "builtins", "__str__": Exception.__str__})(message)
    return error


class Call(NamedTuple):
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    line: int | None  # where the script made it
    interruptions: int  # `Calls.interruptions` at that time


class _Reply:
    """Takes the place of a future, for a call that is waited for without the event loop."""

    __slots__ = ("error", "is_done", "value")

    def __init__(self) -> None:
        self.is_done, self.value = False, None
        self.error: Exception | None = None

    def cancelled(self) -> bool:
        return False

    def set_result(self, value: Any) -> None:
        self.is_done, self.value = True, value

    def set_exception(self, error: Exception) -> None:
        self.is_done, self.error = True, error


class Calls:
    """Calls beyond the job's concurrency limit wait here, in the script's own bounded memory."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.free = 0
        self.watched = False  # whether this job may call tools, so that what it forgets to await matters
        self.paused = False  # whether calls are kept from being sent
        self.interruptions = 0  # how many tasks have been cancelled and awaited calls have failed
        self.unanswered: dict[int, Any] = {}  # the future for each call's reply
        self.callers: dict[asyncio.Future[Any], asyncio.Task[Any] | None] = {}  # the task that awaits each future
        self._unsent: deque[tuple[int, bytes]] = deque()
        self._ids = itertools.count(1)

    def enqueue(self, call: Call, future: Any) -> None:
        if finishing.has_finished[0]:
            finishing.finish()
        if call.name not in self.names:
            raise AttributeError(f"the tool {call.name} was an earlier cell's, and this cell does not have it")
        request_id = next(self._ids)
        request = to_json({"id": request_id, "name": call.name, "args": call.args, "kwargs": call.kwargs})
        self.unanswered[request_id] = future
        self._unsent.append((request_id, request))

    def send(self) -> None:
        while self.free and self._unsent and not self.paused:
            request_id, request = self._unsent.popleft()
            if self.unanswered[request_id].cancelled():
                del self.unanswered[request_id]
            else:
                self.free -= 1
                put(TOOL_CALL, request)

    def drop_all(self) -> None:
        """Cancels the calls that a cell has left, whose replies will never come."""
        for future in self.unanswered.values():
            if not (isinstance(future, _Reply) or future.get_loop().is_closed()):
                future.cancel()
        self.unanswered.clear()
        self._unsent.clear()

    def unsent_futures(self) -> set[Any]:
        return {self.unanswered[request_id] for request_id, _ in self._unsent}

    def wait(self, seconds: float | None) -> None:
        if not wait(-1.0 if seconds is None else seconds * 1000.0):
            return
        for reply in from_json(get(REPLIES)):
            if reply["finishes"]:
                self._unsent.clear()
                finishing.finish()
            self.free += 1
            future = self.unanswered.pop(reply["id"])
            if future.cancelled():
                continue
            if (error := reply["error"]) is None:
                future.set_result(reply["value"])
            else:
                future.set_exception(_error(error["type"], error["message"]))
        self.send()

    def make(self, call: Call) -> Any:
        """Makes a call and waits for it. Nothing else of the script runs meanwhile."""
        self.enqueue(call, reply := _Reply())
        if self.paused:  # It is not one of the calls that are being kept back.
            request = self._unsent.pop()[1]
            while not self.free:
                self.wait(None)
            self.free -= 1
            put(TOOL_CALL, request)
        self.send()
        while not reply.is_done:
            self.wait(None)
        if reply.error is None:
            return reply.value
        self.interruptions += 1
        raise reply.error


calls = Calls()


async def perform(call: Call) -> Any:
    loop: Any = asyncio.get_running_loop()
    # If nothing else could run meanwhile, a turn of the event loop would only double the time that the call takes.
    if not (loop._ready or loop._scheduled or calls.unanswered or calls.paused or calls.interruptions):
        return calls.make(call)
    future = loop.create_future()
    calls.callers[future] = asyncio.current_task()
    try:
        calls.enqueue(call, future)
        calls.send()
        return await future
    except BaseException:
        calls.interruptions += 1
        raise
    finally:
        del calls.callers[future]


def _tools_like(missing: str) -> str:
    """Lists the tools if they are few, and otherwise those whose names begin most like the missing one's."""
    names = calls.names
    if len(names) <= _MAX_LISTED_TOOLS and len(listed := ", ".join(names)) <= _MAX_LIST_LENGTH:
        return f"the tools are {listed}" if names else "this job has none"
    nearest = sorted(names, key=lambda name: -len(os.path.commonprefix([name, missing])))[:_MAX_LISTED_TOOLS]
    while len(listed := ", ".join(nearest)) > _MAX_LIST_LENGTH:
        nearest.pop()
    return f"the tools are {listed} and {len(names) - len(nearest)} more"


class Tools:
    """The job's tools, or one namespace of them."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix

    def __getattr__(self, attribute: str) -> Any:
        name = self._prefix + attribute.replace("-", "_")
        if name not in calls.names and keyword.iskeyword(attribute.removesuffix("_")):
            name = name.removesuffix("_")
        if name in calls.names:
            return _tool(name)
        if any(known.startswith(f"{name}.") for known in calls.names):
            return Tools(f"{name}.")
        raise AttributeError(f"there is no tool called {name!r}; {_tools_like(name)}")

    def __dir__(self) -> list[str]:
        inside = (name.removeprefix(self._prefix) for name in calls.names if name.startswith(self._prefix))
        return list({name.partition(".")[0]: None for name in inside})

    def __repr__(self) -> str:
        return f"<tools.{self._prefix}{{{', '.join(dir(self))}}}>"


Tools.__module__ = "builtins"


def _tool(name: str) -> Callable[..., Coroutine[Any, Any, Any]]:
    def call(*args: Any, **kwargs: Any) -> Coroutine[Any, Any, Any]:
        caller = sys._getframe(1)
        line = caller.f_lineno if is_script(caller.f_code.co_filename) else None
        coroutine: Any = perform(Call(name, args, kwargs, line, calls.interruptions))
        coroutine.__name__, coroutine.__qualname__ = call.__name__, call.__qualname__
        return coroutine  # type: ignore[no-any-return]

    call.__qualname__ = f"tools.{name}"
    return inspect.markcoroutinefunction(call)  # type: ignore[attr-defined, no-any-return, unused-ignore]


def _function(name: str) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        return calls.make(Call(name, args, kwargs, None, calls.interruptions))

    call.__name__ = call.__qualname__ = name
    call.__module__ = "builtins"
    return call


bare_names: dict[str, Callable[..., Any]] = {}  # The function that each was given.


def offer_functions(functions: list[str], names: dict[str, Any]) -> None:
    """Puts these among a script's globals. A name that an earlier cell took for a variable of its own stays so."""
    wanted = {f"{name}_" if keyword.iskeyword(name) else name: name for name in functions}
    for spelt, given in bare_names.items():
        if spelt not in wanted and names.get(spelt) is given:
            del names[spelt]
    for spelt, name in wanted.items():
        if spelt not in bare_names or spelt not in names:
            names[spelt] = bare_names[spelt] = _function(name)
