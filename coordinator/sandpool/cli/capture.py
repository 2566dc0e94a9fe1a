"""Run your own command, store its output, show the lines that matter, and exit with its status.

The command is NOT sandboxed, and runs without a shell. Ctrl-C goes to the command, and what it
wrote is still stored; a second Ctrl-C kills it.

  sandpool capture -- pytest -x
  sandpool capture -- sh -c 'make && make check'
"""

import argparse
import sys

from sandpool.capture.recording import record
from sandpool.capture.views import capture_answer, capture_prose, capture_rows
from sandpool.cli.vault_options import add_format, add_vault, open_vault, write, write_json
from sandpool.model.errors import invalid
from sandpool.model.row_budget import check_budget
from sandpool.model.terminal import remark


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "sandpool capture [OPTIONS] -- COMMAND ..."
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="the program and its arguments")
    add_format(parser, default=None)
    add_vault(parser, stores=True)


def run(options: argparse.Namespace) -> int:
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command:
        raise invalid("name the command to run, as in: sandpool capture -- pytest -x")
    budget = check_budget(options.max_row_bytes)
    view = options.format or ("text" if sys.stdout.isatty() else "rows")
    if view == "text" and sys.stderr.isatty():
        remark(f"running {command[0]}; its output is shown when it ends")
    recording = record(command, lambda: open_vault(options), budget)
    if view == "json":
        write_json(capture_answer(recording, budget))
    else:
        write((capture_rows if view == "rows" else capture_prose)(recording, budget))
    return recording.ending.exit_code
