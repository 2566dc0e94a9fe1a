"""`mcp_tools`: MCP servers as a pool's tools."""

import asyncio
import concurrent.futures
import os
from collections.abc import Sequence
from pathlib import Path

from sandpool.model.declared_tool import Tool
from sandpool.model.errors import invalid
from sandpool.upstream.servers import DEFAULT_TIMEOUT_MS, Servers


class _ServersAsTools:
    def __init__(self, path: Path, allow: str | Sequence[str], timeout_ms: int) -> None:
        self._servers: Servers | None = Servers(path, allow, timeout_ms)

    def _begin(self) -> Servers:
        servers, self._servers = self._servers, None
        if servers is None:
            raise invalid("what mcp_tools returns can be entered only once; call it again")
        self._close = servers.__enter__().__exit__
        return servers

    def __enter__(self) -> dict[str, dict[str, Tool]]:
        servers = self._begin()
        try:
            concurrent.futures.wait(servers.starts.values())
        except BaseException:
            self._close()
            raise
        return servers.tools()

    def __exit__(self, *_: object) -> None:
        self._close()

    async def __aenter__(self) -> dict[str, dict[str, Tool]]:
        servers = self._begin()
        try:
            await asyncio.gather(*map(asyncio.wrap_future, servers.starts.values()))
        except BaseException:
            await self.__aexit__()
            raise
        return servers.tools()

    async def __aexit__(self, *_: object) -> None:
        await asyncio.shield(asyncio.to_thread(self._close))


def mcp_tools(
    path: str | os.PathLike[str], *, allow: str | Sequence[str], server_timeout_ms: int = DEFAULT_TIMEOUT_MS
) -> _ServersAsTools:
    """Starts the MCP servers in a file, for the length of a `with` or `async with` block. It needs the `mcp` extra.

    The block gets a dict for `tools=`, in which each server is a namespace of `Tool`s. A server that does not start is
    logged, and has only a tool called `unavailable`, which says why. Meanwhile no script can read the file.

    Args:
        path: The usual JSON file, with an `mcpServers` object.
        allow: Shell patterns for the tools that scripts may call, such as `["git.*", "time.get_current_time"]`, or
            `["*"]`. A server that none could match is not started.
        server_timeout_ms: How long a server may take to start, or to answer one call.

    Raises:
        RejectedError: The file cannot be read, or a pattern fits no server in it.
    """
    if not isinstance(path, str | os.PathLike):
        raise invalid(f"mcp_tools takes the path of a JSON file of servers, not a {type(path).__name__}")
    return _ServersAsTools(Path(path), allow, server_timeout_ms)
