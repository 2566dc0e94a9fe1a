"""Find the lines of stored outputs that hold a phrase. The phrase is plain text, in any case.

sandpool search POL-358
sandpool search --output-id ffout_... -- '--- FAIL'
"""

import argparse

from sandpool.cli.vault_options import add_format, add_vault, failures_as_rows, open_vault, write, write_json
from sandpool.model.terminal import remark
from sandpool.rows import search_rows
from sandpool.rows.escaping import escape
from sandpool.vault.wire import search_answer


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", metavar="QUERY", help="put -- before one that starts with a dash")
    parser.add_argument("--output-id", action="append", metavar="ID", help="search only this output; may be repeated")
    parser.add_argument("--limit", type=int, default=20, metavar="N", help="the most lines to show (20)")
    add_format(parser)
    add_vault(parser)


def run(options: argparse.Namespace) -> int:
    with failures_as_rows("search", options), open_vault(options) as vault:
        matches = vault.search(options.query, output_id=options.output_id, limit=options.limit)
    if options.format == "json":
        write_json(search_answer(matches))
    elif options.format == "rows":
        write(search_rows(matches, options.max_row_bytes))
    else:
        write("".join(f"{hit.output_id}:{hit.stream}:{hit.line}: {escape(hit.text)}\n" for hit in matches.hits))
        if matches.more:
            remark("more lines match; raise --limit, or narrow the search with --output-id")
        elif not matches.hits:
            remark(f"no line in {vault.directory} matches; a query is one literal phrase, not a pattern")
        for warning in matches.warnings:
            remark(warning)
    return 0
