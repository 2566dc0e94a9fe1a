"""Answer requests: one JSON object a line on standard input, one answer a line on standard output.

  echo '{"id": 1, "operation": {"language": "jq", "code": "1 + 1"}}' | sandpool serve --enable jq

Requests run concurrently, and are answered as they finish. docs/protocol.md is the reference.
"""

import argparse
import sys

from sandpool.cli.options import add_settings, read_settings
from sandpool.protocol.server import Server
from sandpool.service.coordinator import Coordinator


def configure(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, "pool", "sessions", "tenants", "packages", "sandbox", "files", "vault", "limits", "tools")


def run(options: argparse.Namespace) -> int:
    coordinator = Coordinator(read_settings(options))
    try:
        Server(coordinator, sys.stdin.fileno(), sys.stdout.fileno()).serve()
    finally:
        coordinator.close(cancel=True)
    return 0
