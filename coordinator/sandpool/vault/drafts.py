"""Drafts: content that a large store has committed in part, and that no record points to yet.

A draft is a row of `contents` with an empty hash, a size of 0, and its owner's number in place of a count of lines.
Dedupe cannot match such a row, and it adds nothing to the bytes kept. Its chunks are ordinary ones, each committed with
its index entries, so rebuilding the index covers them too.

The owner holds a lock on a file that is named after its number. A draft whose file is not locked is abandoned.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection

from sandpool.vault.contents import chunk_keys, read_chunk_or_none
from sandpool.vault.database import Database, scalar
from sandpool.vault.index import index_of
from sandpool.vault.lock_files import open_lock_file, try_lock
from sandpool.vault.turns import take_turn

IS_DRAFT = "sha256 = x''"


def create(db: Connection, owner: int) -> int:
    """Add an empty draft, and return its key."""
    return db.execute("INSERT INTO contents VALUES (NULL, x'', 0, ?, TRUE)", (owner,)).lastrowid or 0


def exist(db: Connection) -> bool:
    """Return whether the vault has any draft, abandoned or not."""
    return bool(scalar(db, f"SELECT count(*) FROM contents WHERE {IS_DRAFT}"))


def owned_by(db: Connection, owner: int) -> list[int]:
    """Return the keys of one owner's drafts."""
    return [key for (key,) in db.execute(f"SELECT key FROM contents WHERE {IS_DRAFT} AND lines = ?", (owner,))]


@contextmanager
def ownership(directory: Path, owner: int) -> Iterator[None]:
    """Keep an owner's drafts from being removed. Enter this within the write transaction that creates the first."""
    path = directory / f"draft-{owner}.lock"
    with open_lock_file(path) as descriptor:
        try_lock(descriptor)  # This succeeds, because others try the lock only in a write transaction of their own.
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def abandoned(db: Connection, directory: Path) -> list[int]:
    """Return the keys of abandoned drafts, and delete their owners' lock files. Call this in a write transaction."""
    live = set()
    for path in directory.glob("draft-*.lock"):
        with open_lock_file(path) as descriptor:
            if try_lock(descriptor):
                path.unlink(missing_ok=True)
            else:
                live.add(path.name)
    rows = db.execute(f"SELECT key, lines FROM contents WHERE {IS_DRAFT}").fetchall()
    return [key for key, owner in rows if f"draft-{owner}.lock" not in live]


class _Cleanup:
    """Removes abandoned drafts: first their chunks, then the room they took in the index, and last their rows.

    The rows go last so that, if this is interrupted, the next cleanup knows that there is work left.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._is_compacting = False

    def work(self, db: Connection, deadline: float) -> bool:
        if not (keys := abandoned(db, self._directory)):
            return True
        index = index_of(db)
        for content in keys:
            for key in chunk_keys(db, content):
                self._is_compacting = False
                # A damaged chunk's entries stay until the next reindex. They only make a search read more.
                if chunk := read_chunk_or_none(db, key):
                    index.remove(key, chunk.text)
                db.execute("DELETE FROM chunks WHERE key = ?", (key,))
                if time.monotonic() > deadline:
                    return False
        index.flush()
        while index.compact_step(first=not self._is_compacting):
            self._is_compacting = True
            if time.monotonic() > deadline:
                return False
        db.executemany("DELETE FROM contents WHERE key = ?", zip(keys))
        return True


def clean_up(database: Database) -> bool:
    """Remove all abandoned drafts, in short transactions, and return whether there were any."""
    with database.transaction(write=True) as db:
        if not abandoned(db, database.directory):
            return False
    cleanup = _Cleanup(database.directory)
    while not take_turn(database, cleanup.work):
        pass
    return True
