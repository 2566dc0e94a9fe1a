"""Narrows a search to the chunks that may match. It holds nothing that the records cannot rebuild."""

import re
from sqlite3 import Connection, DatabaseError
from typing import Protocol

_MAX_TRIGRAMS = 24  # More would cost look-ups, and would hardly narrow a search further.
_MERGE_PAGES = 32
_READABLE = re.compile(r"[ -~]{5,}")


class Index(Protocol):
    """A text index that ignores case. It works in the caller's transaction, so it commits with the chunks it covers."""

    def reset(self) -> None:
        """Replace the index with an empty one, even if it is damaged or missing."""

    def add(self, key: int, text: str) -> None:
        """Index `text` under `key`."""

    def remove(self, key: int, text: str) -> None:
        """Remove `key` from the index. `text` must be the text that it was added with."""

    def flush(self) -> None:
        """Write out pending changes, so that the database's size includes them."""

    def compact(self) -> None:
        """Rewrite the index, so that it holds no trace of what was removed."""

    def compact_step(self, *, first: bool) -> bool:
        """Do a small part of what `compact` does, and return whether to call this again."""

    def candidates(self, phrase: str) -> list[int] | None:
        """Return the key of every text that holds `phrase`, and perhaps others. None means that any text might."""

    def covers(self, key: int, text: str) -> bool:
        """Return whether a search for a sample of `text` would find `key`."""

    def check(self) -> None:
        """Raise if the index's own structure is damaged."""


def _searchable(text: str) -> str:
    # Case is folded here rather than by SQLite, so that the index and the scan agree. SQLite stops reading at a NUL.
    return text.casefold().replace("\0", " ")


def _indexed(text: str) -> str:
    """Return the text to index.

    Of binary data, only the readable runs are kept, because its other trigrams would fill the index and match nothing.
    """
    return _searchable(" ".join(_READABLE.findall(text)) if text.count("\ufffd") > len(text) / 4 else text)


def _expression(text: str) -> str:
    """Return an FTS5 query that requires a sample of the trigrams of `text`. Each is quoted, so none is syntax."""
    starts = range(len(text) - 2)
    trigrams = dict.fromkeys(text[i : i + 3] for i in starts[:: len(starts) // _MAX_TRIGRAMS + 1])
    return " ".join('"' + trigram.replace('"', '""') + '"' for trigram in trigrams)


class Fts5Index:
    """An index of trigrams in FTS5.

    It stores no text or positions, which keeps it small. Trigrams work in any language, and within words.
    """

    def __init__(self, db: Connection) -> None:
        self._db = db

    def reset(self) -> None:
        try:
            self._db.execute("DROP TABLE IF EXISTS trigrams")
        except DatabaseError:
            # FTS5 reads its structure record (row 10) even to drop a table. Seven zero bytes are an empty one.
            self._db.execute("REPLACE INTO trigrams_data VALUES (10, zeroblob(7))")
            self._db.execute("DROP TABLE trigrams")
        self._db.execute(
            "CREATE VIRTUAL TABLE trigrams USING fts5"
            "(text, content='', columnsize=0, detail=none, tokenize='trigram case_sensitive 1')"
        )

    def add(self, key: int, text: str) -> None:
        self._db.execute("INSERT INTO trigrams (rowid, text) VALUES (?, ?)", (key, _indexed(text)))

    def remove(self, key: int, text: str) -> None:
        self._db.execute("INSERT INTO trigrams (trigrams, rowid, text) VALUES ('delete', ?, ?)", (key, _indexed(text)))

    def flush(self) -> None:
        self._db.execute("SAVEPOINT flush")  # FTS5 writes its buffer out at every savepoint
        self._db.execute("RELEASE flush")

    def compact(self) -> None:
        self._db.execute("INSERT INTO trigrams (trigrams) VALUES ('optimize')")

    def compact_step(self, *, first: bool) -> bool:
        # A negative count starts a merge of the whole index, and a positive one continues it. FTS5 documents that
        # fewer than two changed rows mean that there was nothing left to merge.
        before, pages = self._db.total_changes, -_MERGE_PAGES if first else _MERGE_PAGES
        self._db.execute("INSERT INTO trigrams (trigrams, rank) VALUES ('merge', ?)", (pages,))
        return self._db.total_changes - before >= 2

    def candidates(self, phrase: str) -> list[int] | None:
        if not (expression := _expression(_searchable(phrase))):
            return None
        return [key for (key,) in self._db.execute("SELECT rowid FROM trigrams(?)", (expression,))]

    def covers(self, key: int, text: str) -> bool:
        if not (expression := _expression(_indexed(text))):
            return True
        return bool(self._db.execute("SELECT 1 FROM trigrams(?) WHERE rowid = ?", (expression, key)).fetchall())

    def check(self) -> None:
        self._db.execute("INSERT INTO trigrams (trigrams) VALUES ('integrity-check')")


def index_of(db: Connection) -> Index:
    return Fts5Index(db)
