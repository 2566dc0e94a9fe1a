"""Keep a file's exact bytes in the vault, and print the id by which to retrieve, search or derive from it.

sandpool store build.log
journalctl -b | sandpool store -
"""

import argparse
import os
from contextlib import closing

from sandpool.cli.vault_options import add_format, add_vault, failures_as_rows, open_vault, write, write_json
from sandpool.model.errors import invalid
from sandpool.model.terminal import remark
from sandpool.rows import store_rows
from sandpool.vault import Stored, Vault
from sandpool.vault.spool import BLOCK_BYTES, Spool
from sandpool.vault.wire import NOT_TEXT_STORED, store_answer


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the file to keep, or - for standard input")
    parser.add_argument("--exit-code", type=int, metavar="N", help="the status of the command that wrote it")
    add_format(parser, budget=False)
    add_vault(parser, stores=True)


def _store(vault: Vault, name: str, exit_code: int | None) -> Stored:
    try:
        with open(0 if name == "-" else name, "rb", closefd=name != "-") as file:
            if os.fstat(file.fileno()).st_size > 0 and file.seekable() and file.tell() == 0:
                return vault.store(file, exit_code=exit_code)
            # Spool the input first, since a pipe can be read only once and its size is not known in advance.
            with closing(Spool(vault)) as spool:
                while not spool.error and (block := file.read1(BLOCK_BYTES)):
                    spool.write(block)
                return vault.store(spool.whole(), exit_code=exit_code)
    except OSError as error:
        raise invalid(f"cannot read {name}: {error.strerror}; name one file, or - for standard input") from None


def run(options: argparse.Namespace) -> int:
    with failures_as_rows("store", options), open_vault(options) as vault:
        stored = _store(vault, options.file, options.exit_code)
    if options.format == "json":
        write_json(store_answer(stored))
    elif options.format == "rows":
        write(store_rows(stored))
    else:
        write(stored.output_id + "\n")
        if not stored.is_text:
            remark(NOT_TEXT_STORED)
        if stored.recoverability != "exact":
            remark(f"only metadata was kept, by the policy {vault.policy}; --vault-policy dedupe keeps everything")
    return 0
