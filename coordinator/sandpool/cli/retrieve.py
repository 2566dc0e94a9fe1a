"""Print a stored output, or some of its lines. A pipe or a file gets the exact bytes.

sandpool retrieve ffout_... --lines 120-160
sandpool retrieve ffout_... --stream stderr > errors.log
"""

import argparse
import sys

from sandpool.cli.vault_options import add_format, add_vault, failures_as_rows, open_vault, write, write_json
from sandpool.model.terminal import remark, show
from sandpool.rows import retrieve_rows
from sandpool.vault.retrieve import STREAMS
from sandpool.vault.text import NOT_TEXT
from sandpool.vault.wire import retrieve_answer


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output_id", metavar="OUTPUT_ID")
    parser.add_argument("--stream", choices=STREAMS, help="(stdout, or the value of a script that printed nothing)")
    parser.add_argument("--lines", metavar="A-B", help="such as 10-20, 10 or 10-, counting from 1 (all)")
    add_format(parser)
    add_vault(parser)


def run(options: argparse.Namespace) -> int:
    with failures_as_rows("retrieve", options), open_vault(options) as vault:
        excerpt = vault.retrieve(options.output_id, options.stream, options.lines)
    if options.format == "json":
        write_json(retrieve_answer(excerpt))
    elif options.format == "rows":
        write(retrieve_rows(excerpt, options.max_row_bytes))
    else:
        show(excerpt.data, sys.stdout)
        if sys.stdout.isatty() and not excerpt.data:
            remark(f"its {excerpt.stream} is empty; --stream combined shows stdout and stderr together")
        elif sys.stdout.isatty() and not excerpt.is_text:
            remark(f"this output {NOT_TEXT}; redirect it to a file for the exact bytes")
    return 0
