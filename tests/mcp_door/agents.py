"""The SDK's own client of a real `sandpool mcp`, for tests that are not async."""

import os
import re
from contextlib import contextmanager
from functools import partial

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from tests.drivers import SANDPOOL


class Agent:
    def __init__(self, portal, client):
        self._portal, self.client = portal, client

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self.client.list_tools).tools}

    def start(self, tool, **arguments):
        """Cancelling the future makes the client cancel the call."""
        return self._portal.start_task_soon(partial(self.client.call_tool, tool, arguments))

    def _rows(self, tool, arguments, is_error):
        result = self.start(tool, **arguments).result(60)
        (content,) = result.content
        assert result.is_error == is_error, content.text
        return content.text

    def call(self, tool, **arguments):
        return self._rows(tool, arguments, False)

    def fail(self, tool, **arguments):
        return self._rows(tool, arguments, True)


@contextmanager
def connect(*flags, errors, **options):
    arguments = [*SANDPOOL[1:], "mcp", *map(os.fspath, flags)]
    server = StdioServerParameters(command=SANDPOOL[0], args=arguments, env=dict(os.environ))
    with (
        errors.open("w") as log,
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(stdio_client(server, log), **options)) as client,
    ):
        yield Agent(portal, client)


def quoted(rows):
    return [row[2:] for row in rows.splitlines() if row.startswith(">|")]


def output_id(rows):
    return re.search(r"raw=(ffout_\w+)", rows)[1]
