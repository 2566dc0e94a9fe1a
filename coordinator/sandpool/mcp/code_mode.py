"""What `--upstream` adds to the door: other servers' tools for scripts, and how a model finds out about them."""

import asyncio
import concurrent.futures
import re
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from sandpool.result import Result
from sandpool.rows.batch import BatchResult
from sandpool.service.requests import Batch, Derive, Request
from sandpool.tools.functions import FunctionTools
from sandpool.tools.toolset import Toolset
from sandpool.upstream.servers import Servers

# Clients give up on a server that is slow to list its tools, so a slow upstream one may delay us only this long.
_PATIENCE_SECONDS = 5.0
_MISSING_TOOL = re.compile(r"there is no tool called '?(\w+)\.")


class CodeMode:
    """Only the server's own loop uses this."""

    def __init__(self, servers: Servers) -> None:
        self.servers = servers
        self._patient_until = time.monotonic() + _PATIENCE_SECONDS
        self._offers: object = None
        self._toolset = Toolset()

    async def wait_briefly(self) -> None:
        """Waits for all of the servers to start, but only during the first seconds."""
        await _wait(self.servers.starts.values(), max(self._patient_until - time.monotonic(), 0))

    async def wait_for_those_in(self, text: str) -> None:
        """Waits for the servers that a script or a query names, so that one which hangs delays no other's callers."""
        starting = {name: start for name, start in self.servers.starts.items() if not start.done()}
        if starting:
            text = text.replace("-", "_")
            await _wait([start for name, start in starting.items() if re.search(rf"\b{name}\b", text)], None)

    def toolset(self) -> Toolset:
        if self._offers is not (offers := self.servers.offers):
            self._offers, self._toolset = offers, Toolset().replaced(self.servers.tools())
        return self._toolset

    def with_tools(self, request: Request) -> Request:
        if isinstance(request, Batch):
            return replace(request, steps=tuple((label, self.with_tools(step)) for label, step in request.steps))
        if isinstance(request, Derive) and (toolset := self.toolset()):
            return replace(request, toolbox=FunctionTools(toolset, asyncio.get_running_loop()))
        return request

    def explained(self, response: Any) -> Any:
        """A script that calls an unavailable server learns only that there is no such tool. This adds the cause."""
        if isinstance(response, BatchResult):
            steps = [step._replace(response=self.explained(step.response)) for step in response.steps]
            return response._replace(steps=steps)
        if isinstance(response, Result) and (failure := response.failure):
            missing = _MISSING_TOOL.search(failure.message)
            if missing and (offer := self.servers.offers.get(missing[1])) and offer.problem:
                message = f"the MCP server {missing[1]!r} is unavailable: {offer.problem}\n{failure.message}"
                return replace(response, failure=replace(failure, message=message))
        return response


async def _wait(starts: Iterable[concurrent.futures.Future[None]], seconds: float | None) -> None:
    """`asyncio.wait` cancels nothing, so the servers go on starting if this times out or is cancelled."""
    if waiting := [asyncio.wrap_future(start) for start in starts if not start.done()]:
        await asyncio.wait(waiting, timeout=seconds)


def code_of(request: Request) -> str:
    """The text of all of a request's scripts."""
    if isinstance(request, Batch):
        return "\n".join(code_of(step) for _, step in request.steps)
    return str(request.job.code) if isinstance(request, Derive) else ""
