"""Writes one record, its content and its index entries in a single transaction."""

import hashlib
import io
import os
import time
from sqlite3 import Connection
from typing import IO, NamedTuple

from sandpool.model.errors import invalid
from sandpool.vault.arguments import encoded
from sandpool.vault.chunks import cut
from sandpool.vault.contents import is_intact, write_chunk
from sandpool.vault.database import used_bytes
from sandpool.vault.faults import over_quota, storage_error
from sandpool.vault.index import index_of
from sandpool.vault.policy import Policy, reads_as_evidence
from sandpool.vault.text import is_text

Data = str | bytes | IO[bytes]


class Incoming(NamedTuple):
    """A stream that has been measured, which needs no lock, but not yet written."""

    file: IO[bytes]
    size: int
    lines: int
    is_text: bool
    sha256: bytes

    def read(self) -> bytes:
        self.file.seek(0)
        return self.file.read(self.size)


def _as_file(name: str, data: object) -> IO[bytes]:
    if isinstance(data, str):
        return io.BytesIO(encoded(name, data))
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
    files = {name: _as_file(name, data) for name, data in streams.items()}
    sizes = {name: file.seek(0, os.SEEK_END) for name, file in files.items()}
    # Judged before compression, so that an output that is too large is refused without being read.
    if (total := sum(sizes.values())) > max_bytes:
        raise over_quota(f"an output of {total} bytes is too large for the vault, given", max_bytes)
    return {name: _measure(file, sizes[name]) for name, file in files.items()}


def keeps_exactly(policy: Policy, streams: dict[str, Incoming], sensitive: bool) -> bool:
    if sum(stream.size for stream in streams.values()) >= policy.exact_from:
        return True
    # What is not text cannot be judged, so it is kept.
    evidence = (not stream.is_text or reads_as_evidence(stream.read()) for stream in streams.values())
    return policy.keeps_sensitive and (sensitive or any(evidence))


class Writer:
    def __init__(self, db: Connection, policy: Policy, max_bytes: int) -> None:
        self._db, self._policy, self._max_bytes, self._index = db, policy, max_bytes, index_of(db)

    def record(self, streams: dict[str, Incoming], exact: bool, about: tuple[str | int | None, ...]) -> str:
        """`about` is the producer, the exit code and the lineage's three columns."""
        output_id = "ffout_" + os.urandom(12).hex()
        key = self._db.execute(
            "INSERT INTO records (id, created_ms, exact, producer, exit_code, source_ids, code_sha256,"
            " operation_sha256) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (output_id, time.time_ns() // 1_000_000, exact, *about),
        ).lastrowid
        for name, stream in streams.items():
            if stream.size or name == "value":
                content = (self._twin(stream) or self._content(stream)) if exact else None
                self._db.execute("INSERT INTO streams VALUES (?, ?, ?, ?)", (key, name, stream.size, content))
        self._index.flush()
        self._check_quota()
        return output_id

    def _twin(self, stream: Incoming) -> int | None:
        if not self._policy.dedupes:
            return None
        (key,) = self._db.execute("SELECT max(key) FROM contents WHERE sha256 = ?", (stream.sha256,)).fetchone()
        # A new record is never acknowledged on the strength of a damaged copy.
        return key if key and is_intact(self._db, key, stream.sha256) else None

    def _content(self, stream: Incoming) -> int:
        row = (stream.sha256, stream.size, stream.lines, stream.is_text)
        key = self._db.execute("INSERT INTO contents VALUES (NULL, ?, ?, ?, ?)", row).lastrowid or 0
        digest = hashlib.sha256()
        for chunk in cut(stream.file, stream.size):
            if chunk.start:
                self._check_quota()
            digest.update(chunk.own)
            self._index.add(write_chunk(self._db, key, chunk), chunk.text)
        if digest.digest() != stream.sha256:
            raise storage_error("source_changed", "the file changed while it was being stored; store a copy of it")
        return key

    def _check_quota(self) -> None:
        if used_bytes(self._db) > self._max_bytes:
            raise over_quota("unless `sandpool vault prune` makes room, the vault would pass", self._max_bytes)
