"""Reads and writes a stream as compressed chunks. Damage raises an error, and never gives wrong bytes."""

import hashlib
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from sqlite3 import Connection
from typing import NamedTuple

from sandpool.model.errors import StorageError
from sandpool.vault.chunks import Chunk
from sandpool.vault.database import scalar
from sandpool.vault.faults import damaged

_COLUMNS = "start, size, line, mid_line, data"
_Row = tuple[int, int, int, bool, bytes]


class Content(NamedTuple):
    """The stored bytes of one stream: their key in `contents`, their size and their number of lines."""

    key: int
    size: int
    lines: int


def _decompress(row: _Row | None) -> Chunk:
    if row is None:
        raise damaged("part of an output is missing")
    try:
        return Chunk(*row[:4], zlib.decompress(row[4]))
    except (zlib.error, TypeError):
        raise damaged("part of an output fails its checksum") from None


def compress(chunk: Chunk) -> bytes:
    return zlib.compress(chunk.data)


def write_chunk(db: Connection, content: int, chunk: Chunk, compressed: bytes) -> int:
    """Add a chunk to a content, and return the chunk's key. `compressed` must be `compress(chunk)`."""
    row = (content, *chunk[:4], compressed)
    return db.execute(f"INSERT INTO chunks (content, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)", row).lastrowid or 0


def read_chunk(db: Connection, key: int) -> Chunk:
    return _decompress(db.execute(f"SELECT {_COLUMNS} FROM chunks WHERE key = ?", (key,)).fetchone())


def chunk_keys(db: Connection, content: int) -> list[int]:
    """Return the keys of a content's chunks, in the order of the stream."""
    return [key for (key,) in db.execute("SELECT key FROM chunks WHERE content = ? ORDER BY line, key", (content,))]


def newest_with_hash(db: Connection, sha256: bytes) -> int | None:
    """Return the key of the newest content that has this hash, or None if there is none."""
    return scalar(db, "SELECT max(key) FROM contents WHERE sha256 = ?", sha256) or None


def is_intact(db: Connection, content: int, sha256: bytes) -> bool:
    """Read the whole content, and return whether it still has this hash."""
    digest = hashlib.sha256()
    for key in chunk_keys(db, content):
        if (chunk := read_chunk_or_none(db, key)) is None:
            return False
        digest.update(chunk.own)
    return digest.digest() == sha256


def read_chunk_or_none(db: Connection, key: int) -> Chunk | None:
    """Return a chunk, or None if it is damaged. Upkeep must get past damage in order to report or remove it."""
    try:
        return read_chunk(db, key)
    except StorageError:
        return None


def line_start(db: Connection, content: Content, line: int) -> int:
    """Return the offset at which `line` begins. This reads at most one chunk."""
    if line <= 1 or line > content.lines:
        return 0 if line <= 1 else content.size
    # The LF before `line` lies in the last chunk that begins in an earlier line.
    query = f"SELECT {_COLUMNS} FROM chunks WHERE content = ? AND line < ? ORDER BY line DESC, key DESC LIMIT 1"
    chunk = _decompress(db.execute(query, (content.key, line)).fetchone())
    *before, rest = chunk.own.split(b"\n", line - chunk.line)
    if len(before) != line - chunk.line:
        raise damaged("part of an output is missing")
    return chunk.start + chunk.size - len(rest)


def read_range(db: Connection, content: Content, start: int, end: int) -> Iterator[bytes]:
    """Yield the bytes from offset `start` up to `end`, a chunk at a time."""
    if start >= end:
        return
    keys = chunk_keys(db, content.key)
    first = bisect_right(keys, start, key=lambda key: scalar(db, "SELECT start FROM chunks WHERE key = ?", key)) - 1
    for key in keys[max(first, 0) :]:
        chunk = read_chunk(db, key)
        if not chunk.start <= start < chunk.start + chunk.size:
            break
        piece = chunk.own[start - chunk.start : end - chunk.start]
        yield piece
        if (start := start + len(piece)) == end:
            return
    raise damaged("part of an output is missing")
