"""One server's connection. All of this runs on the servers' own event loop."""

import asyncio
import json
from http import HTTPStatus
from typing import Any

import anyio
from mcp import Client, MCPError, types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from sandpool.model.errors import ToolError
from sandpool.model.log import LOGGER
from sandpool.model.terminal import printable
from sandpool.model.tool_names import MAX_TOOLS
from sandpool.upstream.ancestry import ALREADY_SERVED
from sandpool.upstream.config import Entry, ServersFile
from sandpool.upstream.transports import Clues, transport

_MAX_WHY_LENGTH, _LOGGED_STDERR_LENGTH = 500, 2000
_LONGER = "its owner can allow longer with --server-timeout-ms"


class StartError(Exception):
    """A server did not start. The message says why, and holds no secret."""


class IsOurselvesError(StartError):
    """The server is a sandpool that was given the same file."""


async def _all_tools(client: Client) -> list[types.Tool]:
    tools: dict[str, types.Tool] = {}
    cursor, seen = None, set[str]()
    while True:
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        if not (cursor := page.next_cursor):
            return list(tools.values())
        if cursor in seen or max(len(seen), len(tools)) > 4 * MAX_TOOLS:
            raise StartError("its list of tools never ends")
        seen.add(cursor)


def _explained(error: BaseException, clues: Clues) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConnectionClosedError):
        if not error.__cause__:
            return clues.ending() or "it closed the connection"
        # The HTTP client's message may quote a header.
        return f"the request to it failed ({type(error.__cause__).__name__})"
    is_unparsed = isinstance(error, MCPError) and error.code == types.PARSE_ERROR
    if isinstance(error, MCPError | StartError) and not is_unparsed:
        is_refusal = (clues.http_status or 0) > HTTPStatus.BAD_REQUEST  # The SDK's message omits a 401 or a 503.
        return f"{error} (HTTP {clues.http_status})" if is_refusal else str(error)
    # Other messages, such as pydantic's, quote the middle of a value, where part of a secret would not be recognized.
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}{'; check its cwd' * (error.filename is not None)}"
    return f"its entry or its answer is not valid ({type(error).__name__})"


class _Run:
    """One life of a server. A task of its own holds the SDK's client, which must be left where it was entered."""

    def __init__(self, entry: Entry, file: ServersFile) -> None:
        self.clues, self.settled = Clues(), asyncio.Event()
        self.client: Client | None = None
        self.tools: list[types.Tool] = []
        self.error: BaseException | None = None
        self._scope = anyio.CancelScope()
        self.task = asyncio.create_task(self._hold(entry, file))

    async def _hold(self, entry: Entry, file: ServersFile) -> None:
        try:
            with self._scope:
                link = transport(entry, file.path, self.clues)
                async with Client(link, cache=None, validate_tool_results=False) as client:
                    if client.server_capabilities.tools is not None:
                        self.tools = await _all_tools(client)
                    self.client = client
                    self.settled.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self.error = error
        finally:
            self.client = None
            self.settled.set()

    def stop(self) -> None:
        """The SDK then closes the server's input, and kills it if it stays."""
        self._scope.cancel()


class Connection:
    """A server that has died is started again, but only once a call has failed: its caller must know of lost state."""

    def __init__(self, entry: Entry, file: ServersFile, timeout_ms: int) -> None:
        self._entry, self._file, self._timeout_ms = entry, file, timeout_ms
        self._run: _Run | None = None
        self._runs: set[_Run] = set()  # Those whose tasks have not ended.
        self._is_closed = False

    async def start(self) -> list[types.Tool]:
        """Returns the server's tools. Raises StartError."""
        return (await self._started()).tools

    async def _started(self) -> _Run:
        if self._is_closed:
            raise StartError("it has been closed")
        if (run := self._run) is None:
            self._runs.add(run := _Run(self._entry, self._file))
            self._run = run
            run.task.add_done_callback(lambda _: self._runs.discard(run))
        try:
            async with asyncio.timeout(self._timeout_ms / 1000):
                await run.settled.wait()
        except TimeoutError:
            raise StartError(self._give_up(run, f"it did not start in {self._timeout_ms} ms; {_LONGER}")) from None
        if run.client is None:
            if ALREADY_SERVED in run.clues.said():
                raise IsOurselvesError("it is this sandpool")
            raise StartError(self._give_up(run, _explained(run.error, run.clues) if run.error else "it has ended"))
        return run

    def _safe(self, text: str) -> str:
        return self._file.secrets.without_settings(text)

    def _give_up(self, run: _Run, why: str) -> str:
        """Ends a run, and tells the owner. Returns `why` without secrets. Only the owner sees the server's stderr."""
        why = self._safe(why)[:_MAX_WHY_LENGTH]
        if self._run is run and not self._is_closed:
            said = self._safe(run.clues.said())[-_LOGGED_STDERR_LENGTH:]
            more = printable(why + f"; its stderr ends:\n{said}" * bool(said))
            LOGGER.warning("the MCP server %r failed: %s", self._entry.name, more)
            self._run = None
        run.stop()
        return why

    async def call(self, tool: str, arguments: dict[str, Any]) -> Any:
        """Returns the tool's value, or raises ToolError. If this is cancelled, the SDK tells the server."""
        server = f"the MCP server {self._entry.name!r}"
        try:
            run = await self._started()
        except StartError as error:
            raise ToolError(f"{server} is unavailable: {error}") from None
        assert run.client is not None
        try:
            with anyio.fail_after(self._timeout_ms / 1000):
                result = await run.client.call_tool(tool, arguments)
        except TimeoutError:
            why = f"did not answer {tool} in {self._timeout_ms} ms, and was told to cancel it; {_LONGER}"
            raise ToolError(f"{server} {why}") from None
        except Exception as error:
            has_died = isinstance(error, ConnectionClosedError) and not self._entry.url
            if not (has_died or isinstance(error, SessionNotFoundError)):
                raise ToolError(f"{server} failed {tool}: {self._safe(_explained(error, run.clues))}") from None
            if self._is_closed:
                raise ToolError(f"{server} was closed before it answered {tool}") from None
            run.stop()
            await asyncio.wait([run.task])  # Its exit status is known only then.
            why = self._give_up(run, _explained(error, run.clues))
            raise ToolError(
                f"{server} ended before it answered {tool}: {why}; the next call starts it afresh"
            ) from None
        return self._value(tool, result)

    def _value(self, tool: str, result: types.CallToolResult) -> Any:
        texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
        value: Any = "\n".join(texts)
        if result.is_error:
            detail = "" if result.structured_content is None else json.dumps(result.structured_content)
            raise ToolError(self._safe(value or detail) or f"{tool} failed, and its server did not say why")
        if result.structured_content is not None:
            value = result.structured_content
        elif len(texts) < len(result.content):  # Only the blocks themselves can hold an image or a resource.
            value = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
        # The reply is refused and not edited, since a script would take an edited one for the truth.
        if origin := self._file.secrets.found_in(value if isinstance(value, str) else json.dumps(value)):
            raise ToolError(f"{tool} ran, but its reply is withheld, because it holds a secret ({origin})")
        return value

    async def close(self) -> None:
        self._is_closed = True
        for run in self._runs:
            run.stop()
        await asyncio.gather(*(run.task for run in self._runs))
