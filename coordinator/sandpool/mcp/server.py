"""Serves the catalog on the SDK's stdio transport. Each MCP tool call becomes one request, answered in rows."""

import asyncio
import importlib.metadata
from concurrent.futures import Future

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from sandpool.mcp.arguments import message_for
from sandpool.mcp.catalog import INSTRUCTIONS, catalog
from sandpool.mcp.files import results_to_store, showing_sources, store_files
from sandpool.model.errors import SandpoolError
from sandpool.rows import failure_rows
from sandpool.service.coordinator import Coordinator
from sandpool.service.responses import Response, has_failed
from sandpool.wire.messages import Message
from sandpool.wire.views import rows_of


def _result(rows: str, failed: bool) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=rows)], is_error=failed)


class _Door:
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator, self._catalog = coordinator, catalog(coordinator)

    async def list_tools(self, _: ServerRequestContext[object], __: object) -> types.ListToolsResult:
        tools = []
        for name, (description, schema, read_only) in self._catalog.items():
            hints = types.ToolAnnotations(read_only_hint=read_only, destructive_hint=False, open_world_hint=False)
            tools.append(types.Tool(name=name, description=description, input_schema=schema, annotations=hints))
        return types.ListToolsResult(tools=tools)

    async def call_tool(
        self, _: ServerRequestContext[object], call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        """Answers one MCP tool call.

        Bad arguments give a result and not a protocol error, so that the model sees what was wrong and can try again.
        """
        if (entry := self._catalog.get(call.name)) is None:
            unknown = f"there is no tool called {call.name!r:.80}; the tools are {', '.join(self._catalog)}"
            raise MCPError(types.INVALID_PARAMS, unknown)
        try:
            message = message_for(call.name, call.arguments or {}, entry.schema["properties"])
            # Refuse a job when the queue is full, since a server that stopped reading instead would not hear a
            # cancellation. Other ops are quick and small, so they wait their turn.
            if message.op in ("derive", "batch"):
                for op in {"derive", message.op}:
                    self._coordinator.require_room(op, "; call again when an earlier call has been answered")
        except SandpoolError as error:
            return _result(failure_rows(call.name, error.failure), True)
        response = await self._ask(message)
        if results := results_to_store(response):
            await asyncio.to_thread(store_files, results, self._coordinator.require_vault())
        return _result(rows_of(message, response), has_failed(response))

    async def _ask(self, message: Message) -> Response:
        response: Future[Response] = Future()
        # A running future cannot be cancelled, so `set_result` still works after the client has cancelled the call.
        response.set_running_or_notify_cancel()
        request = showing_sources(message.request(), self._coordinator.packages)
        ticket = self._coordinator.start(request, response.set_result)
        try:
            return await asyncio.wrap_future(response)
        except asyncio.CancelledError:  # The client cancelled the call, or left.
            self._coordinator.scheduler.cancel(ticket)
            raise


def _version() -> str:
    try:
        return importlib.metadata.version("sandpool")
    except importlib.metadata.PackageNotFoundError:  # sandpool is on the import path, but is not installed.
        return "unknown"


async def serve(coordinator: Coordinator) -> None:
    """Serves MCP on standard input and output, until standard input ends."""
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
            coordinator.prepare(language)  # This does not wait, so the engines load during the client's handshake.
        await server.run(reader, writer, server.create_initialization_options())
