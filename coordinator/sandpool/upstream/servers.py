"""The servers in a file, started together, and their allowed tools."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Self

from sandpool.model.declared_tool import Tool
from sandpool.model.errors import ToolError, invalid
from sandpool.model.log import LOGGER
from sandpool.model.tool_names import MAX_TOOLS
from sandpool.upstream.ancestry import ALREADY_SERVED, files_above
from sandpool.upstream.config import Entry, servers_file
from sandpool.upstream.naming import MAX_SERVER_LENGTH, MAX_TOOL_LENGTH, Allowed, spelt

if TYPE_CHECKING:
    from mcp import types

    from sandpool.upstream.connection import Connection

DEFAULT_TIMEOUT_MS = 30_000  # This is below the default toolTimeoutMs, so that a script can catch a hung call.
_MAX_TIMEOUT_MS = 86_400_000
STAND_IN = "unavailable"
NEEDS_EXTRA = 'install it with `pip install ".[mcp]"` in sandpool\'s source folder'


@dataclass(frozen=True, slots=True)
class Offer:
    """What one server gives to scripts.

    Attributes:
        tools: By their spellings.
        problem: Why it has no tools of its own, if it has failed or is still starting.
        may_destroy: Whether a tool may change or delete something. As in MCP, it may unless its hints deny that.
        is_open_world: Likewise, whether a tool may reach things outside its own domain, as a web search does.
    """

    tools: Mapping[str, Tool] = field(default_factory=dict)
    problem: str | None = None
    may_destroy: bool = False
    is_open_world: bool = False


def _stand_in(server: str, problem: str, *, is_starting: bool = False) -> Offer:
    """Nobody knows this server's tools, so it gets one that says why. The model reads that where it looks for them."""
    message = f"the MCP server {server!r} is unavailable: {problem}"

    async def explain(**_: Any) -> NoReturn:
        raise ToolError(message)

    tool = Tool(explain, description=f"Do not call this: {message}", input_schema={"type": "object", "properties": {}})
    return Offer({STAND_IN: tool}, problem, may_destroy=is_starting, is_open_world=is_starting)


class Servers:
    """A context manager. Entering it reads the file and begins to start the servers, without waiting for them.

    They have a thread and an event loop of their own, so that a tool may be called from any loop, even while the one
    that entered is blocked.

    Attributes:
        offers: By each server's spelling. It is replaced, and never changed, as the servers start.
        starts: For each server, a future that ends once it has started or failed.
    """

    def __init__(self, path: Path, allow: str | Sequence[str], timeout_ms: int) -> None:
        if type(timeout_ms) is not int or not 0 < timeout_ms <= _MAX_TIMEOUT_MS:
            raise invalid(f"server_timeout_ms is {timeout_ms!r:.40}; it must be from 1 to {_MAX_TIMEOUT_MS}")
        self._path, self._allowed, self.timeout_ms = path, Allowed(allow), timeout_ms
        self._unused_patterns = set(self._allowed.patterns)
        self._connections: list[Connection] = []
        self._process = os.getpid()
        self.offers: Mapping[str, Offer] = {}
        self.starts: dict[str, Future[None]] = {}

    def __enter__(self) -> Self:
        try:
            from sandpool.upstream.transports import THREAD_NAME
        except ImportError as error:
            raise invalid(f"MCP servers need the mcp extra ({error}); {NEEDS_EXTRA}") from None
        with ExitStack() as stack:
            self.file = stack.enter_context(servers_file(self._path))
            if self.file.path in files_above():
                raise invalid(ALREADY_SERVED)
            spellings = spelt((entry.name for entry in self.file.entries), MAX_SERVER_LENGTH)
            self._allowed.check(spellings)
            entries = {
                spellings[entry.name]: entry
                for entry in self.file.entries
                if entry.is_enabled and self._allowed.has_server(entry.name, spellings[entry.name])
            }
            self._waiting = len(entries)
            self.offers = {name: _stand_in(name, "it is still starting", is_starting=True) for name in entries}
            self._loop, self._closing = asyncio.new_event_loop(), asyncio.Event()
            (thread := threading.Thread(target=self._run_loop, name=THREAD_NAME, daemon=True)).start()
            stack.callback(thread.join)
            stack.callback(self._loop.call_soon_threadsafe, self._closing.set)
            for name, entry in entries.items():
                self.starts[name] = asyncio.run_coroutine_threadsafe(self._start(name, entry), self._loop)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        """Returns once every server has ended."""
        self._stack.close()

    def tools(self) -> dict[str, dict[str, Tool]]:
        return {name: dict(offer.tools) for name, offer in self.offers.items() if offer.tools}

    def _run_loop(self) -> None:
        async def until_closed() -> None:
            await self._closing.wait()
            await asyncio.gather(*(connection.close() for connection in self._connections))

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(until_closed())

    async def _start(self, name: str, entry: Entry) -> None:
        from sandpool.upstream.connection import Connection, IsOurselvesError, StartError

        if self._closing.is_set():
            return
        if entry.problem:
            LOGGER.warning("the MCP server %r cannot be used: %s", entry.name, entry.problem)
            offer = _stand_in(name, entry.problem)
        else:
            self._connections.append(connection := Connection(entry, self.file, self.timeout_ms))
            try:
                offer = self._offer(name, entry, connection, await connection.start())
            except IsOurselvesError:
                offer = Offer()
            except StartError as error:
                offer = _stand_in(name, str(error))
        self.offers = {**self.offers, name: offer}
        self._waiting -= 1
        if not (self._waiting or self._closing.is_set()):
            for pattern in sorted(self._unused_patterns):
                LOGGER.warning("allow has %r, which matches no tool of a server that has started", pattern)

    def _offer(self, name: str, entry: Entry, connection: "Connection", listed: "list[types.Tool]") -> Offer:
        from mcp.types import ToolAnnotations

        spellings, safe = spelt((tool.name for tool in listed), MAX_TOOL_LENGTH), self.file.secrets.without_secrets
        tools, hints = {}, []
        for tool in listed:
            if patterns := self._allowed.matching((entry.name, name), (tool.name, spellings[tool.name])):
                self._unused_patterns -= patterns
                hints.append(tool.annotations or ToolAnnotations())
                tools[spellings[tool.name]] = Tool(
                    self._caller(connection, tool.name),
                    description=safe(tool.description or tool.title or ""),
                    input_schema=safe(tool.input_schema),
                    output_schema=safe(tool.output_schema),
                )
        if len(tools) + sum(len(other.tools) for key, other in self.offers.items() if key != name) > MAX_TOOLS:
            problem = f"its {len(tools)} tools take the total past {MAX_TOOLS}; its owner can allow fewer"
            LOGGER.warning("the MCP server %r cannot be used: %s", entry.name, problem)
            return _stand_in(name, problem)
        may_destroy = any(not hint.read_only_hint and hint.destructive_hint is not False for hint in hints)
        return Offer(tools, None, may_destroy, any(hint.open_world_hint is not False for hint in hints))

    def _caller(self, connection: "Connection", tool: str) -> Callable[..., Coroutine[Any, Any, Any]]:
        async def call(**arguments: Any) -> Any:
            if self._closing.is_set() or os.getpid() != self._process:
                raise ToolError("these MCP servers were closed, or belong to another process; use mcp_tools again")
            # Cancelling this cancels the call on the servers' loop too.
            return await asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(connection.call(tool, arguments), self._loop)
            )

        return call
