"""List, check and clean the vault.

sandpool vault list --limit 5
sandpool vault forget ffout_...
sandpool vault prune --older-than 30d --max-bytes 200MiB
"""

import argparse
import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple

from sandpool.cli.values import size_argument
from sandpool.cli.vault_options import add_vault, open_vault, write, write_json
from sandpool.rows.escaping import escape
from sandpool.vault import Record, Vault
from sandpool.vault.database import FORMAT

_AGE_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class _Report(NamedTuple):
    answer: dict[str, Any]
    lines: list[str]
    status: int = 0


def _age(text: str) -> timedelta:
    if not (found := re.fullmatch(r"([0-9]{1,8}) ?([smhdw])", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not an age such as 90s, 15m, 12h, 30d or 2w")
    return timedelta(**{_AGE_UNITS[found[2]]: int(found[1])})


def _record_answer(record: Record) -> dict[str, Any]:
    lineage = record.lineage
    return {
        "outputId": record.output_id,
        "created": record.created.isoformat(timespec="milliseconds"),
        "producer": record.producer,
        "exitCode": record.exit_code,
        "recoverability": record.recoverability,
        "bytes": record.size,
        "lineage": lineage
        and {
            "sourceIds": lineage.source_ids,
            "codeSha256": lineage.code_sha256,
            "operationSha256": lineage.operation_sha256,
        },
    }


def _list(vault: Vault, options: argparse.Namespace) -> _Report:
    records = vault.list(limit=options.limit)
    columns = "{:30}  {:19}  {:>13}  {:>4}  {:13}  {}".format
    lines = [columns("OUTPUT", "STORED", "BYTES", "EXIT", "KEPT", "PRODUCER")] if records else ["The vault is empty."]
    for record in records:
        when = f"{record.created.astimezone():%Y-%m-%d %H:%M:%S}"
        exit_code = "-" if record.exit_code is None else record.exit_code
        lines.append(columns(record.output_id, when, record.size, exit_code, record.recoverability, record.producer))
    return _Report({"records": [_record_answer(record) for record in records]}, lines)


def _stats(vault: Vault, _: argparse.Namespace) -> _Report:
    stats = vault.stats()
    answer = {
        "directory": escape(str(vault.directory)),
        "format": FORMAT,
        "policy": vault.policy,
        "records": stats.records,
        "metadataOnly": stats.metadata_only,
        "rawBytes": stats.raw_bytes,
        "contentBytes": stats.content_bytes,
        "diskBytes": stats.disk_bytes,
        "maxBytes": vault.max_bytes,
    }
    lines = [
        f"folder   {vault.directory} (format {FORMAT}, policy {vault.policy})",
        f"records  {stats.records:,}, of which {stats.metadata_only:,} are metadata only",
        f"content  {stats.content_bytes:,} bytes kept of {stats.raw_bytes:,} given, before compression",
        f"on disk  {stats.disk_bytes:,} bytes of {vault.max_bytes:,} allowed",
    ]
    return _Report(answer, lines)


def _forgotten(count: int) -> _Report:
    return _Report({"forgotten": count}, [f"Forgot {count:,} record{'s' * (count != 1)}."])


def _forget(vault: Vault, options: argparse.Namespace) -> _Report:
    return _forgotten(vault.forget(options.output_ids))


def _prune(vault: Vault, options: argparse.Namespace) -> _Report:
    return _forgotten(vault.prune(older_than=options.older_than, max_bytes=options.max_bytes))


def _verify(vault: Vault, _: argparse.Namespace) -> _Report:
    problems = list(vault.verify())
    return _Report({"ok": not problems, "problems": problems}, problems or ["The vault is sound."], int(bool(problems)))


def _reindex(vault: Vault, _: argparse.Namespace) -> _Report:
    vault.reindex()
    return _Report({"reindexed": True}, ["Rebuilt the index."])


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def add(name: str, act: Callable[[Vault, argparse.Namespace], _Report], about: str) -> argparse.ArgumentParser:
        action = actions.add_parser(name, help=about, description=about, allow_abbrev=False)
        action.set_defaults(act=act)
        action.add_argument("--format", choices=("text", "json"), default="text", help="(text)")
        add_vault(action, stores=name == "stats")
        return action

    listing = add("list", _list, "show the records, newest first")
    listing.add_argument("--limit", type=int, metavar="N", help="only the newest N")
    add("stats", _stats, "count the records and their bytes")
    forget = add("forget", _forget, "erase records from the vault's files, index included")
    forget.add_argument("output_ids", nargs="+", metavar="OUTPUT_ID")
    prune = add("prune", _prune, "forget records by age, or the oldest until the vault is small enough")
    prune.add_argument("--older-than", type=_age, metavar="AGE", help="such as 12h or 30d")
    prune.add_argument("--max-bytes", type=size_argument, metavar="N", help="the size to shrink to, such as 200MiB")
    add("verify", _verify, "check the file, every content's hash and the index; exit with 1 if any is damaged")
    add("reindex", _reindex, "rebuild the search index from the records")


def run(options: argparse.Namespace) -> int:
    with open_vault(options) as vault:
        report: _Report = options.act(vault, options)
    if options.format == "json":
        write_json(report.answer)
    else:
        write("".join(escape(line) + "\n" for line in report.lines))
    return report.status
