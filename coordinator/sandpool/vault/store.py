"""Measures an output, and writes a small one in a single transaction. `large_store.py` writes the others."""

import hashlib
import io
import os
import time
from collections.abc import Iterator
from sqlite3 import Connection
from typing import IO, NamedTuple

from sandpool.model.errors import invalid
from sandpool.vault.arguments import encode_utf8
from sandpool.vault.chunks import Chunk, cut
from sandpool.vault.contents import compress, is_intact, newest_with_hash, write_chunk
from sandpool.vault.database import used_bytes
from sandpool.vault.faults import over_quota, storage_error
from sandpool.vault.index import index_of
from sandpool.vault.policy import Policy, mentions_test_or_failure
from sandpool.vault.text import is_text

Data = str | bytes | IO[bytes]
Metadata = tuple[str | int | None, ...]  # A record's producer, its exit code and the three columns of its lineage.
_MAX_SMALL_BYTES = 128 << 10  # Even the text that is slowest to index takes only about 0.1 s at this size.


class Incoming(NamedTuple):
    """A stream that has been measured but not yet written. Measuring comes first because it needs no lock."""

    file: IO[bytes]
    size: int
    lines: int
    is_text: bool
    sha256: bytes

    def read(self) -> bytes:
        self.file.seek(0)
        return self.file.read(self.size)

    def chunks(self) -> Iterator[Chunk]:
        """Yield the stream's chunks. After the last, raise if they are not the bytes that were measured."""
        digest = hashlib.sha256()
        for chunk in cut(self.file, self.size):
            digest.update(chunk.own)
            yield chunk
        if digest.digest() != self.sha256:
            raise storage_error("source_changed", "the file changed while it was being stored; store a copy of it")


def _as_file(name: str, data: object) -> IO[bytes]:
    if isinstance(data, str):
        return io.BytesIO(encode_utf8(name, data))
    if isinstance(data, bytes | bytearray | memoryview):
        return io.BytesIO(data)
    if isinstance(data, io.BufferedReader | io.BufferedRandom | io.BytesIO) and not data.closed and data.seekable():
        return data
    raise invalid(f"{name} must be a str, bytes or a seekable file open in mode 'rb', not {type(data).__name__}")


def _measure(file: IO[bytes], size: int) -> Incoming:
    digest, text, lines, read = hashlib.sha256(), True, 0, 0
    for chunk in cut(file, size):
        own = chunk.own
        digest.update(own)
        text = text and is_text(own)
        lines, read = chunk.line + own.count(b"\n", 0, -1), read + chunk.size
    return Incoming(file, read, lines, text, digest.digest())


def measure(streams: dict[str, Data], max_bytes: int) -> dict[str, Incoming]:
    """Read each stream once to find its size, its number of lines, its hash and whether it is text."""
    files = {name: _as_file(name, data) for name, data in streams.items()}
    sizes = {name: file.seek(0, os.SEEK_END) for name, file in files.items()}
    # Judged before compression, so that an output that is too large is refused without being read.
    if (total := sum(sizes.values())) > max_bytes:
        raise over_quota(f"an output of {total} bytes is too large for the vault, given", max_bytes)
    return {name: _measure(file, sizes[name]) for name, file in files.items()}


def keeps_exactly(policy: Policy, streams: dict[str, Incoming], sensitive: bool) -> bool:
    """Return whether the policy keeps this output's content, rather than only its metadata."""
    if sum(stream.size for stream in streams.values()) >= policy.exact_from:
        return True
    # What is not text cannot be judged, so it is kept.
    evidence = (not stream.is_text or mentions_test_or_failure(stream.read()) for stream in streams.values())
    return policy.keeps_sensitive and (sensitive or any(evidence))


def is_large(streams: dict[str, Incoming]) -> bool:
    """Return whether one transaction for these streams might keep other writers waiting noticeably."""
    return sum(stream.size for stream in streams.values()) > _MAX_SMALL_BYTES


def stored_streams(streams: dict[str, Incoming]) -> dict[str, Incoming]:
    """Return the streams that get a row. An empty stdout or stderr needs none."""
    return {name: stream for name, stream in streams.items() if stream.size or name == "value"}


def new_output_id() -> str:
    return "ffout_" + os.urandom(12).hex()


def insert_record(db: Connection, output_id: str, exact: bool, metadata: Metadata) -> int | None:
    """Add a record without its streams, and return its key."""
    return db.execute(
        "INSERT INTO records (id, created_ms, exact, producer, exit_code, source_ids, code_sha256,"
        " operation_sha256) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (output_id, time.time_ns() // 1_000_000, exact, *metadata),
    ).lastrowid


def check_quota(db: Connection, max_bytes: int) -> None:
    if used_bytes(db) > max_bytes:
        raise over_quota("unless `sandpool vault prune` makes room, the vault would pass", max_bytes)


class Writer:
    """Writes a small output within the caller's transaction."""

    def __init__(self, db: Connection, policy: Policy, max_bytes: int) -> None:
        self._db, self._policy, self._max_bytes, self._index = db, policy, max_bytes, index_of(db)

    def record(self, streams: dict[str, Incoming], exact: bool, metadata: Metadata) -> str:
        """Write the record, its content and its index entries, and return its id."""
        output_id = new_output_id()
        key = insert_record(self._db, output_id, exact, metadata)
        for name, stream in stored_streams(streams).items():
            content = (self._duplicate_of(stream) or self._write_content(stream)) if exact else None
            self._db.execute("INSERT INTO streams VALUES (?, ?, ?, ?)", (key, name, stream.size, content))
        self._index.flush()
        check_quota(self._db, self._max_bytes)
        return output_id

    def _duplicate_of(self, stream: Incoming) -> int | None:
        key = newest_with_hash(self._db, stream.sha256) if self._policy.dedupes else None
        # The copy is checked, because a new record must never be acknowledged while it points to damaged content.
        return key if key and is_intact(self._db, key, stream.sha256) else None

    def _write_content(self, stream: Incoming) -> int:
        row = (stream.sha256, stream.size, stream.lines, stream.is_text)
        key = self._db.execute("INSERT INTO contents VALUES (NULL, ?, ?, ?, ?)", row).lastrowid or 0
        for chunk in stream.chunks():
            self._index.add(write_chunk(self._db, key, chunk, compress(chunk)), chunk.text)
        return key
