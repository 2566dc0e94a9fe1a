"""Serves the catalog on the SDK's stdio transport. Each tool call becomes one request, and its answer's rows."""

import asyncio
import importlib.metadata
from concurrent.futures import Future

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from sandpool.coordinator import Coordinator
from sandpool.errors import SandpoolError, invalid
from sandpool.mcp.arguments import request_for
from sandpool.mcp.catalog import INSTRUCTIONS, catalog
from sandpool.mcp.status_rows import status_rows
from sandpool.protocol import operations, requests
from sandpool.protocol.answers import Answer
from sandpool.rows import failure_rows

_MOST_OTHER_OPS = 8  # each takes a thread


def _result(rows: str, failed: bool) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=rows)], is_error=failed)


class _Door:
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator, self._catalog = coordinator, catalog(coordinator)
        self._other_ops = asyncio.Semaphore(_MOST_OTHER_OPS)

    async def list_tools(self, _: ServerRequestContext[object], __: object) -> types.ListToolsResult:
        tools = []
        for name, (description, schema, read_only) in self._catalog.items():
            hints = types.ToolAnnotations(read_only_hint=read_only, destructive_hint=False, open_world_hint=False)
            tools.append(types.Tool(name=name, description=description, input_schema=schema, annotations=hints))
        return types.ListToolsResult(tools=tools)

    async def call_tool(
        self, _: ServerRequestContext[object], call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        """Bad arguments are a result and not a protocol error, so that the model sees them and can try again."""
        if (entry := self._catalog.get(call.name)) is None:
            message = f"there is no tool called {call.name!r:.80}; the tools are {', '.join(self._catalog)}"
            raise MCPError(types.INVALID_PARAMS, message)
        try:
            answer = await self._admit(request_for(call.name, call.arguments or {}, entry.schema["properties"]))
        except SandpoolError as error:
            return _result(failure_rows(call.name, error.failure), True)
        return _result(answer.get("rows") or status_rows(answer), bool(answer.get("failure") or answer.get("failed")))

    async def _admit(self, request: requests.Request) -> Answer:
        if not isinstance(request, requests.Derive | requests.Batch):
            async with self._other_ops:
                return await self._ask(request)
        # Refused, since a server that stopped reading instead would not hear a cancellation.
        if self._coordinator.scheduler.queued >= self._coordinator.settings.max_queue:
            raise invalid("the queue is full; call again when an earlier call has been answered", "queue_full")
        return await self._ask(request)

    async def _ask(self, request: requests.Request) -> Answer:
        answer: Future[Answer] = Future()
        answer.set_running_or_notify_cancel()  # so that it still takes the answer to a cancelled request
        cancel = operations.start(self._coordinator, request, answer.set_result)
        try:
            return await asyncio.wrap_future(answer)
        except asyncio.CancelledError:  # the client cancelled the call, or left
            cancel()
            raise


def _version() -> str:
    try:
        return importlib.metadata.version("sandpool")
    except importlib.metadata.PackageNotFoundError:  # a checkout that is only on the path
        return "unknown"


async def serve(coordinator: Coordinator) -> None:
    """Returns when standard input ends."""
    door = _Door(coordinator)
    server: Server[object] = Server(
        "sandpool",
        version=_version(),
        instructions=INSTRUCTIONS,
        on_list_tools=door.list_tools,
        on_call_tool=door.call_tool,
    )
    async with stdio_server() as (reader, writer):
        for language in coordinator.languages:
            coordinator.gate.knock(language)  # which does not wait, so the engines start while the client greets us
        await server.run(reader, writer, server.create_initialization_options())
