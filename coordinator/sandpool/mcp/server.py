"""Serves the catalog on the SDK's stdio transport. Each MCP tool call becomes one request, answered in rows."""

import asyncio
import importlib.metadata
from concurrent.futures import Future
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from sandpool.mcp.arguments import check_known, message_for, take_session
from sandpool.mcp.catalog import INSTRUCTIONS, UPSTREAM_INSTRUCTIONS, catalog, tool_languages
from sandpool.mcp.code_mode import CodeMode, code_of
from sandpool.mcp.files import results_to_store, showing_sources, store_files
from sandpool.mcp.lookup import checked_query, look_up
from sandpool.mcp.redaction import Redactor
from sandpool.mcp.sessions import NamedSessions
from sandpool.model.errors import SandpoolError, error_for, invalid
from sandpool.model.failure import Failure
from sandpool.model.tenants import checked_tenant
from sandpool.result import Result
from sandpool.rows import failure_rows
from sandpool.rows.sessions import release_rows
from sandpool.service.coordinator import Coordinator
from sandpool.service.requests import Derive, Request, tenant_of
from sandpool.service.responses import Response, has_failed
from sandpool.upstream.servers import Servers
from sandpool.wire.messages import Message
from sandpool.wire.views import rows_of

_RUN_SCRIPTS = ("derive", "batch")
_TAKE_A_TENANT = (*_RUN_SCRIPTS, "release")


class _Door:
    def __init__(self, coordinator: Coordinator, upstream: Servers | None) -> None:
        self._coordinator, self._catalog = coordinator, catalog(coordinator, upstream.offers if upstream else None)
        self._sessions = NamedSessions(coordinator)
        self._code_mode = CodeMode(upstream) if upstream else None

    def _result(self, rows: str, failed: bool) -> types.CallToolResult:
        if self._code_mode:  # This covers what a Redactor does not see, such as names and refusals.
            rows = self._code_mode.servers.file.secrets.without_secrets(rows)
        return types.CallToolResult(content=[types.TextContent(type="text", text=rows)], is_error=failed)

    async def list_tools(self, _: ServerRequestContext[object], __: object) -> types.ListToolsResult:
        if self._code_mode:
            await self._code_mode.wait_briefly()
            self._catalog = catalog(self._coordinator, self._code_mode.servers.offers)
        tools = []
        for name, (description, schema, read_only, may_destroy, is_open_world) in self._catalog.items():
            hints = types.ToolAnnotations(
                read_only_hint=read_only, destructive_hint=may_destroy, open_world_hint=is_open_world
            )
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
        arguments = dict(call.arguments or {})
        try:
            # The schemas leave out `tenant`, since that is for the client's own code to add, and not for a model.
            check_known(call.name, arguments, entry.schema["properties"], ["tenant"] * (call.name in _TAKE_A_TENANT))
            session, fresh = take_session(arguments)
            if call.name == "release":
                return await self._release(session, checked_tenant(arguments.get("tenant")))
            if call.name == "describe" and self._code_mode:
                return await self._describe(self._code_mode, arguments)
            return await self._answer(message_for(call.name, arguments), session, fresh)
        except SandpoolError as error:
            return self._result(failure_rows(call.name, error.failure), True)

    async def _describe(self, code_mode: CodeMode, arguments: dict[str, Any]) -> types.CallToolResult:
        query = checked_query(arguments.get("query"))
        await code_mode.wait_briefly()
        await code_mode.wait_for_those_in(query)
        language = arguments.get("language") or tool_languages(self._coordinator)[0]
        text = await asyncio.to_thread(look_up, query, language, code_mode.servers.offers, code_mode.toolset())
        return self._result(text, False)

    async def _answer(self, message: Message, session: str | None, fresh: bool) -> types.CallToolResult:
        request = showing_sources(message.request(), self._coordinator.packages)
        if self._code_mode:
            async with self._sessions.in_order(session, tenant_of(request)):
                await self._code_mode.wait_for_those_in(code_of(request))
            request = self._code_mode.with_tools(request)
        # Refuse a job when the queue is full, since a server that stopped reading instead would not hear a
        # cancellation. Other ops are quick and small, so they wait their turn.
        if message.op in _RUN_SCRIPTS:
            for op in {"derive", message.op}:
                self._coordinator.require_room(
                    op, "; call again when an earlier call has been answered", tenant_of(request)
                )
        cell = self._sessions.cell(request, session, fresh) if session and isinstance(request, Derive) else None
        response = await self._ask(cell.request if cell else request)
        if self._code_mode:
            response = self._code_mode.explained(response)
        if cell and isinstance(response, Result):
            cell.written.add(response)
        if results := results_to_store(response):
            await asyncio.to_thread(store_files, results, self._coordinator.require_vault())
        if self._code_mode:
            redactor = Redactor(self._code_mode.servers.file.secrets, self._coordinator.vault)
            response = await asyncio.to_thread(redactor.redacted, response)
        if cell and isinstance(response, Result):
            return self._result(cell.rows(response, message.max_row_bytes), has_failed(response))
        return self._result(rows_of(message, response), has_failed(response))

    async def _release(self, session: str | None, tenant: str | None) -> types.CallToolResult:
        if session is None:
            raise invalid("release needs session, the name that derive was given")
        async with self._sessions.in_order(session, tenant):
            request = self._sessions.release(session, tenant)
        response = await self._ask(request)
        if isinstance(response, Failure):
            raise error_for(response)
        return self._result(release_rows(bool(response)), False)

    async def _ask(self, request: Request) -> Response:
        response: Future[Response] = Future()
        # A running future cannot be cancelled, so `set_result` still works after the client has cancelled the call.
        response.set_running_or_notify_cancel()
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


async def serve(coordinator: Coordinator, upstream: Servers | None = None) -> None:
    """Serves MCP on standard input and output, until standard input ends."""
    if upstream and not tool_languages(coordinator):
        raise invalid("--upstream needs a language whose scripts can call tools; --enable javascript, python or all")
    door = _Door(coordinator, upstream)
    server: Server[object] = Server(
        "sandpool",
        version=_version(),
        instructions=INSTRUCTIONS + UPSTREAM_INSTRUCTIONS * bool(upstream),
        on_list_tools=door.list_tools,
        on_call_tool=door.call_tool,
    )
    async with stdio_server() as (reader, writer):
        for language in coordinator.languages:
            coordinator.prepare(language)  # This does not wait, so the engines load during the client's handshake.
        await server.run(reader, writer, server.create_initialization_options())
