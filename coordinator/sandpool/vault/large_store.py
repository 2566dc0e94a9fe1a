"""Writes a large output in short transactions, so that other writers need not wait for all of it.

Content is read and compressed with no lock held, and written as drafts. The last transaction turns the drafts into
ordinary content and adds the record, so the output appears whole or not at all.
"""

import os
import time
import zlib
from collections import deque
from contextlib import ExitStack, closing, suppress
from itertools import islice
from sqlite3 import Connection

from sandpool.model.errors import StorageError
from sandpool.vault import drafts
from sandpool.vault.chunks import Chunk
from sandpool.vault.contents import compress, is_intact, newest_with_hash, write_chunk
from sandpool.vault.database import Database, scalar
from sandpool.vault.faults import storage_error, translated
from sandpool.vault.index import index_of
from sandpool.vault.policy import Policy
from sandpool.vault.store import Incoming, Metadata, check_quota, insert_record, new_output_id, stored_streams
from sandpool.vault.turns import take_turn

READ_AHEAD_CHUNKS = 128  # This holds at most about 4 MiB of a stream in memory, and far less if it compresses.


class _Content:
    """One content that the record needs. It is either shared with an equal one in the vault, or written as a draft."""

    def __init__(self, stream: Incoming) -> None:
        self.stream = stream
        self.examined: int | None = None  # The newest content with the same hash, when that was last looked up.
        self.is_shared = False  # Whether that content was intact, so that the record can point to it.
        self.draft: int | None = None
        self.ready: deque[Chunk] = deque()  # The chunks that wait to be written. Their `data` is compressed.
        self.is_read = False
        self._unread = stream.chunks()

    def needs_lookup(self, db: Connection) -> bool:
        """Return whether the shared content has been forgotten, or one that could be shared has appeared."""
        if self.is_shared:
            query = "SELECT count(*) FROM contents WHERE key = ? AND sha256 = ?"
            return not scalar(db, query, self.examined, self.stream.sha256)
        return newest_with_hash(db, self.stream.sha256) != self.examined

    def look_for_duplicate(self, db: Connection) -> None:
        self.examined = newest_with_hash(db, self.stream.sha256)
        self.is_shared = self.examined is not None and is_intact(db, self.examined, self.stream.sha256)

    def read_ahead(self) -> None:
        wanted = READ_AHEAD_CHUNKS - len(self.ready)
        self.ready.extend(chunk._replace(data=compress(chunk)) for chunk in islice(self._unread, wanted))
        self.is_read = len(self.ready) < READ_AHEAD_CHUNKS


class LargeStore:
    """The storing of one output that is too large for a single short transaction."""

    def __init__(
        self, writer: Database, policy: Policy, max_bytes: int, streams: dict[str, Incoming], metadata: Metadata
    ) -> None:
        self._writer, self._dedupes, self._max_bytes = writer, policy.dedupes, max_bytes
        self._metadata, self._output_id = metadata, new_output_id()
        self._owner = int.from_bytes(os.urandom(7))
        self._ownership = ExitStack()
        distinct: dict[bytes | str, _Content] = {}
        self._content_of = {
            name: distinct.setdefault(stream.sha256 if self._dedupes else name, _Content(stream))
            for name, stream in stored_streams(streams).items()
        }
        self._contents = list(distinct.values())

    def run(self) -> str:
        """Store the output and return its id. If that fails, remove what was written of it."""
        with translated(self._writer.directory):
            drafts.clean_up(self._writer)
        try:
            with translated(self._writer.directory), self._ownership:
                self._prepare()
                while not take_turn(self._writer, self._write):
                    self._prepare()
        except Exception:
            self._discard_drafts()
            raise
        if any(content.is_shared for content in self._contents):
            self._discard_drafts()  # Another store may have finished the same content first.
        return self._output_id

    def _drafts(self) -> set[int]:
        return {content.draft for content in self._contents if content.draft is not None}

    def _discard_drafts(self) -> None:
        if self._drafts():
            # If this fails too, as it may on a full disk, a later store or prune removes them.
            with suppress(StorageError), translated(self._writer.directory):
                drafts.clean_up(self._writer)

    def _prepare(self) -> None:
        """Do the slow work that needs no write lock: check duplicates for damage, and read and compress chunks."""
        for content in self._contents:
            with self._writer.transaction() as db:
                needs_lookup = self._dedupes and content.needs_lookup(db)
            if needs_lookup:
                # This reads the whole duplicate. It has its own connection, so that no other thread waits for it.
                with closing(Database(self._writer.directory)) as reader, reader.transaction() as db:
                    content.look_for_duplicate(db)
            if not content.is_shared:
                content.read_ahead()

    def _write(self, db: Connection, deadline: float) -> bool:
        """Write chunks until the deadline. If none is left, add the record and return True."""
        if set(drafts.owned_by(db, self._owner)) != self._drafts():
            raise storage_error(
                "io_error", f"a lock file in {self._writer.directory} was deleted during the store; store it again"
            )
        # A duplicate may have been stored or forgotten since `_prepare` looked. If so, it has to look again.
        if self._dedupes and any(content.needs_lookup(db) for content in self._contents):
            return False
        finished = all(content.is_shared or self._write_chunks(db, content, deadline) for content in self._contents)
        if finished:
            self._publish(db)
        index_of(db).flush()
        check_quota(db, self._max_bytes)
        return finished

    def _write_chunks(self, db: Connection, content: _Content, deadline: float) -> bool:
        """Add chunks to the content's draft until the deadline, and return whether the draft is complete."""
        if content.draft is None:
            if not self._drafts():
                self._ownership.enter_context(drafts.ownership(self._writer.directory, self._owner))
            content.draft = drafts.create(db, self._owner)
        index = index_of(db)
        while content.ready:
            packed = content.ready.popleft()
            chunk = packed._replace(data=zlib.decompress(packed.data))
            index.add(write_chunk(db, content.draft, chunk, packed.data), chunk.text)
            check_quota(db, self._max_bytes)
            if time.monotonic() > deadline:
                break
        return content.is_read and not content.ready

    def _publish(self, db: Connection) -> None:
        record = insert_record(db, self._output_id, True, self._metadata)
        for name, content in self._content_of.items():
            stream, key = content.stream, content.examined if content.is_shared else content.draft
            if not content.is_shared:
                db.execute(
                    "UPDATE contents SET sha256 = ?, size = ?, lines = ?, is_text = ? WHERE key = ?",
                    (stream.sha256, stream.size, stream.lines, stream.is_text, key),
                )
            db.execute("INSERT INTO streams VALUES (?, ?, ?, ?)", (record, name, stream.size, key))
