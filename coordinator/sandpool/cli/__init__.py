"""The `sandpool` command. Each subcommand is a module with `configure(parser)` and `run(options) -> int`."""

import argparse
import gc
import importlib
import os
import re
import signal
import sys
from collections.abc import Sequence

from sandpool.pool.processes import clean_process

# Only the chosen command's module is imported, which keeps a one-shot `derive` quick.
COMMANDS = {
    "derive": "run one script over files, stored outputs or piped input",
    "map": "run one script on each JSON record of a file or a pipe",
    "serve": "answer JSON-lines requests on standard input",
    "batch": "run a file of jobs, or one script over many inputs",
    "mcp": "serve agents over the Model Context Protocol",
    "capture": "run your own command, unsandboxed; store its output and show what matters",
    "store": "keep a file in the vault",
    "retrieve": "print a stored output, or some of its lines",
    "search": "find text in stored outputs",
    "vault": "list, check and clean the vault",
    "proofs": "test the sandbox against the real engines",
    "status": "show the languages, limits and confinement in force",
}
BAD_INPUT = 2


def _unrecognized(parser: argparse.ArgumentParser, words: list[str]) -> str:
    """Names the arguments that the command does not take, and the flag that may have been meant."""
    from difflib import get_close_matches

    from sandpool.model.terminal import printable

    flags = set(re.findall(r"--[\w-]+", parser.format_usage()))
    close = get_close_matches(words[0].partition("=")[0], flags, n=1, cutoff=0.7) if words[0].startswith("--") else []
    advice = f"did you mean {close[0]}?" if close else f"see `{parser.prog} --help`"
    return printable(f"unrecognized arguments: {' '.join(words)}; {advice}")


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="sandpool",
        description="Run untrusted JavaScript, jq and Python over text and data, in killable WebAssembly workers.",
        epilog="commands:\n" + "".join(f"  {name:10}{summary}\n" for name, summary in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    parser.add_argument("command", nargs="?", choices=COMMANDS, metavar="COMMAND", help="takes --help too")
    chosen = parser.parse_args(argv[:1])
    if chosen.version:
        print("sandpool", importlib.import_module("importlib.metadata").version("sandpool"))
        parser.exit()
    if chosen.command is None:
        parser.print_help(sys.stderr)
        parser.exit(BAD_INPUT)
    module = importlib.import_module(f"sandpool.cli.{chosen.command}")
    parser = argparse.ArgumentParser(
        prog=f"sandpool {chosen.command}",
        description=module.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.set_defaults(run=module.run)
    module.configure(parser)
    # File names may come between flags, unless the command has subcommands or passes its arguments on.
    parse = parser.parse_known_intermixed_args if getattr(module, "INTERMIXED", False) else parser.parse_known_args
    options, unknown = parse(argv[1:])
    if unknown:
        parser.exit(BAD_INPUT, f"{parser.prog}: error: {_unrecognized(parser, unknown)}\n")
    return options


def _run(argv: Sequence[str]) -> int:
    if argv and argv[0] in ("derive", "map"):
        clean_process.start_early()
    from sandpool.model.errors import SandpoolError
    from sandpool.model.terminal import remark

    try:
        options = _parse(argv)
        status: int = options.run(options)
    except SandpoolError as error:
        remark(str(error))
        return BAD_INPUT
    sys.stdout.flush()
    gc.freeze()  # Skip the garbage collection at exit, which would take a tenth of a short command's time.
    return status


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except OSError as error:  # This most likely came from stdout, since each command reports errors in its own files.
        # Point stdout at /dev/null, or Python's flush at exit would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return 128 + signal.SIGPIPE
        print(f"sandpool: {error}", file=sys.stderr)
        return BAD_INPUT
