"""Looks up records, and explains why when one is not available."""

from datetime import UTC, datetime, timedelta
from sqlite3 import Connection

from sandpool.model.errors import UnavailableError
from sandpool.model.failure import NO_SOURCE, Failure
from sandpool.vault.arguments import is_output_id
from sandpool.vault.database import scalar, used_bytes
from sandpool.vault.values import Lineage, Record, Stats

_EPOCH = datetime.fromtimestamp(0, UTC)


def no_such_content(reason: str, message: str) -> UnavailableError:
    return UnavailableError(Failure(NO_SOURCE, reason, message))


def recoverability(exact: bool) -> str:
    return "exact" if exact else "metadata_only"


def record_key(db: Connection, output_id: str, *, with_content: bool = True) -> int:
    """Return a record's key. Raise if it is unknown, or if `with_content` is set and it is metadata only."""
    if not is_output_id(output_id):
        raise no_such_content(
            "unknown_output", f"{output_id!r:.60} is unknown: an output id is ffout_ and 24 hex digits"
        )
    if not (row := db.execute("SELECT key, exact FROM records WHERE id = ?", (output_id,)).fetchone()):
        raise no_such_content(
            "unknown_output", f"{output_id} is unknown to this vault; it was forgotten, or is in another (see --vault)"
        )
    if with_content and not row[1]:
        raise no_such_content(
            "metadata_only",
            f"{output_id} is metadata only: a hybrid policy did not keep its content. Produce it again, with "
            "--vault-policy dedupe to keep everything",
        )
    return int(row[0])


def newest(db: Connection, limit: int) -> tuple[Record, ...]:
    """Return up to `limit` records, newest first."""
    rows = db.execute(
        "SELECT id, created_ms, producer, exit_code, exact, (SELECT sum(size) FROM streams WHERE record = key),"
        " source_ids, code_sha256, operation_sha256 FROM records ORDER BY key DESC LIMIT ?",
        (limit,),
    )
    return tuple(
        Record(
            output_id,
            _EPOCH + timedelta(milliseconds=created_ms),
            producer,
            exit_code,
            recoverability(exact),
            size or 0,
            None if sources is None else Lineage(tuple(sources.split()), *hashes),
        )
        for output_id, created_ms, producer, exit_code, exact, size, sources, *hashes in rows
    )


def totals(db: Connection) -> Stats:
    return Stats(
        records=scalar(db, "SELECT count(*) FROM records"),
        metadata_only=scalar(db, "SELECT count(*) FROM records WHERE NOT exact"),
        raw_bytes=scalar(db, "SELECT sum(size) FROM streams"),
        content_bytes=scalar(db, "SELECT sum(size) FROM contents"),
        disk_bytes=used_bytes(db),
    )
