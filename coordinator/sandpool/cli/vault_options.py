"""What the commands that use a vault share: finding it, and choosing and writing a format."""

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from sandpool.cli.options import add_row_budget, add_settings, read_settings
from sandpool.model.errors import SandpoolError
from sandpool.model.row_budget import DEFAULT_ROW_BYTES
from sandpool.model.terminal import show
from sandpool.rows import failure_rows
from sandpool.vault import Vault, default_directory


def add_vault(parser: argparse.ArgumentParser, *, stores: bool = False) -> None:
    add_settings(parser, "vault", without=() if stores else ("vault_policy", "max_vault_bytes"))


def open_vault(options: argparse.Namespace) -> Vault:
    settings = read_settings(options)
    return Vault(
        settings.vault or default_directory(), policy=settings.vault_policy, max_bytes=settings.max_vault_bytes
    )


def add_format(parser: argparse.ArgumentParser, default: str | None = "text", *, budget: bool = True) -> None:
    usual = default or "text on a terminal, and otherwise rows"
    parser.add_argument("--format", choices=("text", "json", "rows"), default=default, help=f"({usual})")
    parser.set_defaults(max_row_bytes=DEFAULT_ROW_BYTES)
    if budget:
        add_row_budget(parser)


@contextmanager
def failures_as_rows(op: str, options: argparse.Namespace) -> Iterator[None]:
    """Writes a failure to stdout as rows, if that is the format, and raises it again.

    A program that reads rows may never see stderr.
    """
    try:
        yield
    except SandpoolError as error:
        if options.format == "rows":
            write(failure_rows(op, error.failure, options.max_row_bytes))
        raise


def write(text: str) -> None:
    """Writes text to stdout as UTF-8, whatever the locale."""
    show(text.encode(errors="backslashreplace"), sys.stdout)


def write_json(answer: object) -> None:
    # On a terminal, JSON's own escapes keep the text both harmless and valid.
    write(json.dumps(answer, ensure_ascii=sys.stdout.isatty(), separators=(",", ":")) + "\n")
