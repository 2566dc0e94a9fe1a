"""Serve agents over the Model Context Protocol, on standard input and output.

  sandpool mcp --enable all --root ~/project
  sandpool mcp --enable all --upstream mcp.json --allow 'git.*' 'time.*'

The tools are derive, retrieve, search, batch, status and release. Sessions are kept until the server exits, and so are
outputs unless there is a --vault. docs/mcp.md has the configuration for common clients.

With --upstream, scripts can call other MCP servers' tools, and describe looks those up. See docs/code-mode.md.
"""

import argparse
import asyncio
import dataclasses
import signal
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from sandpool.cli.options import add_settings, read_settings
from sandpool.cli.values import whole_number
from sandpool.model.errors import RejectedError, invalid
from sandpool.model.settings import Settings
from sandpool.model.terminal import remark
from sandpool.service.coordinator import Coordinator
from sandpool.upstream.ancestry import files_above
from sandpool.upstream.config import servers_file
from sandpool.upstream.servers import DEFAULT_TIMEOUT_MS, NEEDS_EXTRA, Servers

Serve = Callable[[Coordinator, Servers | None], Awaitable[None]]


def configure(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("other MCP servers, as tools for scripts")
    group.add_argument("--upstream", metavar="FILE", help="the usual JSON file of mcpServers; no script can read it")
    about = "the tools that scripts may call, such as 'git.*' or 'time.get_current_time'; '*' is all"
    group.add_argument("--allow", metavar="PATTERN", nargs="+", action="extend", help=about)
    about = f"how long a server may take to start, or to answer a call ({DEFAULT_TIMEOUT_MS})"
    group.add_argument("--server-timeout-ms", metavar="N", type=whole_number, default=DEFAULT_TIMEOUT_MS, help=about)
    add_settings(parser, "pool", "sessions", "tenants", "packages", "sandbox", "files", "vault", "limits", "tools")


def _upstream(options: argparse.Namespace) -> Servers | None:
    if options.upstream is None:
        if options.allow:
            raise invalid("--allow chooses among the tools of --upstream FILE, which was not given")
        return None
    if not options.allow:
        raise invalid("--upstream needs --allow, with the tools that scripts may call: such as 'git.*', or '*' for all")
    patterns = [pattern.strip() for given in options.allow for pattern in given.split(",")]
    return Servers(Path(options.upstream), patterns, options.server_timeout_ms)


def _hide_files_above(cleanup: ExitStack) -> None:
    """Hides from scripts the server files of any sandpool that started this one, whose scripts can call ours."""
    for path in filter(Path.is_file, files_above()):
        with suppress(RejectedError):
            cleanup.enter_context(servers_file(path))


def _temporary_vault(cleanup: ExitStack) -> Path:
    try:
        return Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="sandpool-mcp-")))
    except OSError as error:
        raise invalid(f"cannot make a temporary vault ({error}); set TMPDIR, or name one with --vault") from None


async def _serve_and_clean_up(serve: Serve, settings: Settings, upstream: Servers | None) -> None:
    def end(number: signal.Signals) -> None:
        """Cleans up, and then dies of the signal.

        It does not wait for `serve` to unwind, because the SDK's read of standard input cannot be interrupted.
        """
        try:
            cleanup.close()
        finally:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    with ExitStack() as cleanup:
        # The loop runs these between its steps, so a signal never interrupts the setting up or the cleaning up.
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, end, number)
        _hide_files_above(cleanup)
        if upstream:
            cleanup.enter_context(upstream)
        coordinator = Coordinator(dataclasses.replace(settings, vault=settings.vault or _temporary_vault(cleanup)))
        cleanup.callback(coordinator.close, cancel=True)
        if not coordinator.languages:
            remark("no language is enabled, so no script can run; add --enable all")
        await serve(coordinator, upstream)


def run(options: argparse.Namespace) -> int:
    settings, upstream = read_settings(options), _upstream(options)
    try:
        from sandpool.mcp.server import serve
    except ImportError as error:
        raise invalid(f"this command needs the mcp extra ({error}); {NEEDS_EXTRA}") from None
    try:
        asyncio.run(_serve_and_clean_up(serve, settings, upstream))
    except ExceptionGroup as errors:
        if errors.split(ConnectionError)[1]:
            raise
        raise BrokenPipeError from None  # The client stopped reading.
    return 0
