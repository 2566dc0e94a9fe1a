"""The SDK's two transports, each with what it can tell of why a server failed."""

import asyncio
import logging
import os
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2
from mcp import StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from sandpool.model.limits import KIB, MIB
from sandpool.pool.processes.clean_process import TO_START_PYTHON
from sandpool.upstream import keeper
from sandpool.upstream.config import Entry

THREAD_NAME = "sandpool-upstream"
_KEPT_STDERR_BYTES = 16 * KIB
_MAX_EVENT_BYTES = 256 * MIB  # The SDK's own 1 MiB would refuse replies that the owner's maxToolBytes allows.
_SDK_LOGGERS = (
    *("client", "mcp.client.client", "mcp.client.stdio", "mcp.client.streamable_http"),
    *("mcp.shared.dispatcher", "mcp.shared.jsonrpc_dispatcher", "httpx2"),
    *(f"httpcore2.{part}" for part in ("connection", "http11", "http2", "proxy", "socks")),
)


def _is_from_another_thread(_: logging.LogRecord) -> bool:
    return threading.current_thread().name != THREAD_NAME


# The SDK and its HTTP client log URLs, headers and whole messages, any of which may hold a secret. What they log for
# our connections is dropped, and what they log for the rest of the owner's program is not.
for _name in _SDK_LOGGERS:
    logging.getLogger(_name).addFilter(_is_from_another_thread)


@dataclass(slots=True, repr=False)
class Clues:
    """What a transport has seen. Secrets have not been taken out of it."""

    stderr: bytes = b""  # Its last lines.
    http_status: int | None = None  # That of the last POST.

    def add_stderr(self, data: bytes) -> None:
        self.stderr += data
        if len(self.stderr) > _KEPT_STDERR_BYTES:  # Drop whole words, since half of a secret would not be recognized.
            self.stderr = b"".join(self.stderr[-_KEPT_STDERR_BYTES:].split(maxsplit=1)[1:])

    def said(self) -> str:
        return self.stderr.decode(errors="replace").partition(f"\n{keeper.MARK}: ")[0].strip()

    def ending(self) -> str | None:
        """How the server's process ended, in the keeper's words."""
        return self.stderr.decode(errors="replace").partition(f"\n{keeper.MARK}: ")[2].partition("\n")[0][:200] or None


@asynccontextmanager
async def _stdio(entry: Entry, file: Path, clues: Clues) -> AsyncIterator[Any]:
    def read_stderr() -> None:
        with suppress(BlockingIOError):
            clues.add_stderr(data := os.read(reader, MIB))
            if not data:
                loop.remove_reader(reader)

    arguments = ["-I", "-S", keeper.__file__, keeper.MARK, str(file), str(os.getpid()), *entry.command]
    env = {name: os.environ[name] for name in TO_START_PYTHON if name in os.environ} | dict(entry.env)
    parameters = StdioServerParameters(command=sys.executable, args=arguments, env=env, cwd=entry.cwd)
    loop, (reader, writer) = asyncio.get_running_loop(), os.pipe()
    try:
        with os.fdopen(writer, "w") as stderr:
            os.set_blocking(reader, False)
            loop.add_reader(reader, read_stderr)
            async with stdio_client(parameters, stderr) as streams:
                yield streams
    finally:
        read_stderr()
        loop.remove_reader(reader)
        os.close(reader)


@asynccontextmanager
async def _http(entry: Entry, clues: Clues) -> AsyncIterator[Any]:
    async def note(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            clues.http_status = response.status_code

    # Requests have our own timeout, so only connecting needs one here.
    timeout = httpx2.Timeout(None, connect=30)
    async with (
        httpx2.AsyncClient(headers=dict(entry.headers), timeout=timeout, event_hooks={"response": [note]}) as client,
        streamable_http_client(
            entry.url, http_client=client, max_sse_event_size=_MAX_EVENT_BYTES, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


def transport(entry: Entry, file: Path, clues: Clues) -> Any:
    return _http(entry, clues) if entry.url else _stdio(entry, file, clues)
