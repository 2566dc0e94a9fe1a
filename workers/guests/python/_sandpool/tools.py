"""`await tools.name(...)`: calls to the owner's functions."""

import asyncio
import builtins
import itertools
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any

from wit_world import get, put, wait

from _sandpool.api import REPLIES, TOOL_CALL
from _sandpool.values import from_json, to_json


class ToolError(Exception):
    """Every failure of a tool is one of these. Its class bears the name of what the tool raised."""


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


class Calls:
    """Calls beyond the job's concurrency limit wait here, in the script's own bounded memory."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.free = 0
        self.unanswered: dict[int, asyncio.Future[Any]] = {}
        self._unsent: deque[tuple[int, bytes]] = deque()
        self._ids = itertools.count(1)

    def start(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> asyncio.Future[Any]:
        call = next(self._ids)
        self._unsent.append((call, to_json([call, name, args, kwargs])))
        future = self.unanswered[call] = asyncio.get_running_loop().create_future()
        self._send()
        return future

    def _send(self) -> None:
        while self.free and self._unsent:
            call, request = self._unsent.popleft()
            if self.unanswered[call].cancelled():
                del self.unanswered[call]
            else:
                self.free -= 1
                put(TOOL_CALL, request)

    def wait(self, seconds: float | None) -> None:
        if not wait(-1.0 if seconds is None else seconds * 1000.0):
            return
        for call, value, error in from_json(get(REPLIES)):
            self.free += 1
            future = self.unanswered.pop(call)
            if future.cancelled():
                continue
            if error is None:
                future.set_result(value)
            else:
                future.set_exception(_error(error, value))
        self._send()


calls = Calls()


class Tools:
    def __getattr__(self, name: str) -> Callable[..., Coroutine[Any, Any, Any]]:
        if name not in calls.names:
            known = f"the tools are {', '.join(calls.names)}" if calls.names else "this job has none"
            raise AttributeError(f"there is no tool called {name!r}; {known}")

        async def call(*args: Any, **kwargs: Any) -> Any:
            return await calls.start(name, args, kwargs)

        call.__qualname__ = f"tools.{name}"
        return call

    def __dir__(self) -> list[str]:
        return list(calls.names)
