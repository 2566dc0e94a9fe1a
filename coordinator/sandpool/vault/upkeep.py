"""Removes records permanently, and checks and rebuilds what remains."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from sqlite3 import Connection

from sandpool.model.errors import StorageError
from sandpool.vault import drafts
from sandpool.vault.contents import chunk_keys, is_intact, read_chunk_or_none
from sandpool.vault.database import scalar, used_bytes
from sandpool.vault.faults import is_disk_full, storage_error
from sandpool.vault.index import index_of

_RECORD_BYTES = 200  # A record takes about this much without its content.
_REINDEX_ADVICE = "run `sandpool vault reindex`"


class StoreInProgressError(Exception):
    """The vault's size cannot be judged yet, because it includes a draft that may or may not become a record."""


def remove(db: Connection, records: list[int]) -> int:
    """Delete these records and any content that no other record shares, and return the number of records."""
    if not records:
        return 0
    held = {
        key for record in records for (key,) in db.execute("SELECT content FROM streams WHERE record = ?", [record])
    }
    db.executemany("DELETE FROM streams WHERE record = ?", zip(records))
    db.executemany("DELETE FROM records WHERE key = ?", zip(records))
    is_shared = "SELECT EXISTS (SELECT 1 FROM streams WHERE content = ?)"
    _remove_contents(db, [content for content in sorted(held - {None}) if not scalar(db, is_shared, content)])
    return len(records)


def remove_abandoned_drafts(db: Connection, directory: Path) -> int:
    """Delete what unfinished stores have left behind, and return how many drafts that was."""
    if keys := drafts.abandoned(db, directory):
        _remove_contents(db, keys)
    return len(keys)


def _remove_contents(db: Connection, contents: list[int]) -> None:
    index, index_is_stale = index_of(db), False
    for content in contents:
        for key in chunk_keys(db, content):
            if chunk := read_chunk_or_none(db, key):
                index.remove(key, chunk.text)
            else:
                index_is_stale = True  # Without the text, only a rebuild can remove its entries.
        db.execute("DELETE FROM chunks WHERE content = ?", (content,))
        db.execute("DELETE FROM contents WHERE key = ?", (content,))
    if index_is_stale:
        rebuild_index(db)
    index.compact()


def remove_before(db: Connection, cutoff_ms: float) -> int:
    """Delete the records that were stored before a time, in milliseconds since the epoch, and return how many."""
    return remove(db, [key for (key,) in db.execute("SELECT key FROM records WHERE created_ms < ?", (cutoff_ms,))])


def shrink(db: Connection, max_bytes: int) -> int:
    """Delete the oldest records until the vault fits in `max_bytes` or is empty, and return how many."""
    removed = 0
    while (used := used_bytes(db)) > max_bytes and (freed := _bytes_freed_by_record(db)):
        if drafts.exist(db):
            raise StoreInProgressError
        # A record's share of the index is only estimated, so each round frees half the excess and measures.
        bytes_to_free, oldest = sum(freed.values()) * (used - max_bytes) / used / 2, list[int]()
        for key, size in freed.items():
            bytes_to_free -= size
            if oldest and bytes_to_free < 0:
                break
            oldest.append(key)
        removed += remove(db, oldest)
    return removed


def _bytes_freed_by_record(db: Connection) -> dict[int, int]:
    """Estimate the bytes that removing each record frees, oldest first.

    Shared content counts for the newest record that holds it, because it is freed only when that one is removed.
    """
    freed = {key: _RECORD_BYTES for (key,) in db.execute("SELECT key FROM records ORDER BY key")}
    for record, size in db.execute(
        "SELECT max(record), (SELECT total(length(data)) FROM chunks WHERE chunks.content = streams.content)"
        " FROM streams WHERE content IS NOT NULL GROUP BY content"
    ):
        freed[record] += size
    return freed


def erase_traces(db: Connection) -> None:
    """Rewrite the file and empty the log, because deleted rows remain in both and the file never shrinks by itself."""
    try:
        db.execute("VACUUM")
        cause = "another process is still reading it" if scalar(db, "PRAGMA wal_checkpoint(TRUNCATE)") else None
    except sqlite3.Error as error:
        if is_disk_full(error):
            raise
        cause = str(error)
    if cause:
        raise not_erased(cause)


def not_erased(cause: str) -> StorageError:
    return storage_error(
        "not_erased",
        f"the change is made, but the vault's files may hold traces of removed outputs ({cause}); "
        f"{_REINDEX_ADVICE} to erase them",
    )


def rebuild_index(db: Connection) -> None:
    """Index every chunk that can be read, starting from an empty index."""
    index = index_of(db)
    index.reset()
    for (key,) in db.execute("SELECT key FROM chunks ORDER BY key").fetchall():
        if chunk := read_chunk_or_none(db, key):
            index.add(key, chunk.text)


def file_problems(db: Connection) -> Iterator[str]:
    """Yield a message for each fault that SQLite finds in the file's structure."""
    for (report,) in db.execute("PRAGMA integrity_check(10)").fetchall():
        # Newer SQLite checks FTS5 tables here too. That damage is reported with the index, which can be rebuilt.
        if report != "ok" and "fts5" not in report.lower():
            yield f"the database file is damaged: {report}"


def content_problems(db: Connection) -> Iterator[str]:
    """Yield a message for each stream whose content is missing or no longer has its hash."""
    contents = db.execute("SELECT key, sha256 FROM contents").fetchall()
    intact = {key for key, sha256 in contents if is_intact(db, key, sha256)}
    for output_id, name, content in db.execute(
        "SELECT id, name, content FROM records JOIN streams ON record = key WHERE exact ORDER BY key"
    ).fetchall():
        if content not in intact:
            yield f"the {name} of {output_id} is damaged; `sandpool vault forget {output_id}` removes it"


def index_problems(db: Connection) -> Iterator[str]:
    """Yield a message if the index is damaged or lacks some stored text."""
    index = index_of(db)
    try:
        index.check()
        for (key,) in db.execute("SELECT key FROM chunks").fetchall():
            if (chunk := read_chunk_or_none(db, key)) and not index.covers(key, chunk.text):
                yield f"the index lacks some stored text; {_REINDEX_ADVICE}"
                return
    except sqlite3.DatabaseError as error:
        yield f"the index is damaged ({error}); {_REINDEX_ADVICE}"
