"""Serve agents over the Model Context Protocol, on standard input and output.

  sandpool mcp --enable all --root ~/project

The tools are derive, retrieve, search, batch, status and release. Sessions are kept until the server exits, and so are
outputs unless there is a --vault. docs/mcp.md has the configuration for common clients.
"""

import argparse
import asyncio
import dataclasses
import signal
import sys
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from pathlib import Path

from sandpool.cli.options import add_settings, read_settings
from sandpool.model.errors import invalid
from sandpool.model.settings import Settings
from sandpool.service.coordinator import Coordinator


def configure(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, "pool", "sessions", "packages", "sandbox", "files", "vault", "limits")


def _temporary_vault(cleanup: ExitStack) -> Path:
    try:
        return Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="sandpool-mcp-")))
    except OSError as error:
        raise invalid(f"cannot make a temporary vault ({error}); set TMPDIR, or name one with --vault") from None


async def _serve_and_clean_up(serve: Callable[[Coordinator], Awaitable[None]], settings: Settings) -> None:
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
        coordinator = Coordinator(dataclasses.replace(settings, vault=settings.vault or _temporary_vault(cleanup)))
        cleanup.callback(coordinator.close, cancel=True)
        if not coordinator.languages:
            print("sandpool: no language is enabled, so no script can run; add --enable all", file=sys.stderr)
        await serve(coordinator)


def run(options: argparse.Namespace) -> int:
    settings = read_settings(options)
    try:
        from sandpool.mcp.server import serve
    except ImportError as error:
        advice = 'install it with `pip install ".[mcp]"` in sandpool\'s source folder'
        raise invalid(f"this command needs the mcp extra ({error}); {advice}") from None
    try:
        asyncio.run(_serve_and_clean_up(serve, settings))
    except ExceptionGroup as errors:
        if errors.split(ConnectionError)[1]:
            raise
        raise BrokenPipeError from None  # The client stopped reading.
    return 0
