"""The vault's one door: checks arguments, takes a transaction, and hands over."""

import os
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from sqlite3 import Connection
from typing import Self

from sandpool.model.errors import StorageError, invalid
from sandpool.model.limits import GIB
from sandpool.model.user_folders import default_vault
from sandpool.vault import drafts, full_disk, records, upkeep
from sandpool.vault.arguments import LARGEST, line_range, lineage_columns, output_ids, whole
from sandpool.vault.database import BUSY_SECONDS, Link, all_disconnected
from sandpool.vault.faults import busy, translated
from sandpool.vault.large_store import LargeStore
from sandpool.vault.policy import policy_named
from sandpool.vault.retrieve import STREAMS, excerpt
from sandpool.vault.search import find
from sandpool.vault.store import About, Data, Incoming, Writer, is_large, keeps_exactly, measure
from sandpool.vault.values import Excerpt, Lineage, Matches, Record, Stats, Stored


def default_directory() -> Path:
    """Where the command line keeps outputs when no vault is named."""
    if directory := default_vault():
        return directory
    raise invalid("this user has no home folder to keep a vault in; name one with --vault DIR or SANDPOOL_VAULT")


class Vault:
    """One tenant's outputs, in a private folder. Threads, forked children and other processes may share it."""

    def __init__(self, directory: str | os.PathLike[str], *, policy: str = "dedupe", max_bytes: int = GIB) -> None:
        if not isinstance(directory, str | os.PathLike) or not directory or "\0" in str(directory):
            raise invalid(f"the vault must be the path of a folder, not {directory!r:.60}")
        self._policy_name, self._policy = policy, policy_named(policy)
        self._max_bytes = whole("the vault's max_bytes", max_bytes, 1)
        with translated(Path(directory)):
            self._directory = Path(directory).absolute()
        # Two connections, so that a long search and a long store never wait for each other.
        self._reader, self._writer = Link(self._directory), Link(self._directory)
        try:
            with self._writer.connection():
                pass  # a vault that cannot be opened says so now
        except StorageError as error:
            if error.failure.reason != "disk_full":  # which may pass, and must not keep scripts from running
                raise

    @property
    def directory(self) -> Path:
        return self._directory

    @property
    def policy(self) -> str:
        return self._policy_name

    @property
    def max_bytes(self) -> int:
        return self._max_bytes

    def store(
        self,
        stdout: Data,
        *,
        stderr: Data = b"",
        value: bytes | None = None,
        exit_code: int | None = None,
        producer: str = "store",
        lineage: Lineage | None = None,
        sensitive: bool = False,
    ) -> Stored:
        """Keeps an output; once this returns, it survives the death of the process.

        A binary file is stored from its start, without being held in memory. A `value` becomes the default stream.
        `sensitive` makes a hybrid policy keep the content, as a failing `exit_code` does.
        """
        if exit_code is not None:
            whole("the exit code", exit_code, -LARGEST)
        if not isinstance(producer, str) or not 0 < len(producer) <= 100 or not producer.isprintable():
            raise invalid("producer must be a label of 1 to 100 printable characters")
        about = (producer, exit_code, *lineage_columns(lineage))
        given = {"stdout": stdout, "stderr": stderr} | ({} if value is None else {"value": value})
        with translated(self._directory):
            streams = measure(given, self._max_bytes)
            exact = keeps_exactly(self._policy, streams, sensitive or bool(exit_code))
        if exact and is_large(streams):
            output_id = LargeStore(self._writer, self._policy, self._max_bytes, streams, about).run()
        else:
            output_id = self._store_small(streams, exact, about)
        default = "stdout" if value is None else "value"
        is_text = all(stream.is_text for stream in streams.values())
        return Stored(output_id, records.recoverability(exact), default, streams[default].lines, is_text)

    def _store_small(self, streams: dict[str, Incoming], exact: bool, about: About) -> str:
        """Store in one transaction. Abandoned drafts are slow to remove, so that is done only if room is short."""
        while True:
            try:
                with self._writer.transaction(write=True) as db:
                    return Writer(db, self._policy, self._max_bytes).record(streams, exact, about)
            except StorageError as error:
                with translated(self._directory):
                    if error.failure.reason not in ("quota_exceeded", "disk_full") or not drafts.clean_up(self._writer):
                        raise

    def retrieve(
        self, output_id: str, stream: str | None = None, lines: str | None = None, *, max_bytes: int | None = None
    ) -> Excerpt:
        """A stream, or its `lines` ("10-20", "10" or "10-"). More than `max_bytes` is refused before it is read."""
        if stream is not None and stream not in STREAMS:
            raise invalid(f"stream is {stream!r:.40}; it must be one of {', '.join(STREAMS)}")
        wanted, most = line_range(lines), LARGEST if max_bytes is None else whole("max_bytes", max_bytes)
        with self._reader.transaction() as db:
            return excerpt(db, output_id, stream, wanted, most)

    def search(self, query: str, *, output_id: str | Sequence[str] | None = None, limit: int = 20) -> Matches:
        """The lines that hold `query`, one literal phrase in any case, in every output or in those named."""
        scope, limit = None if output_id is None else output_ids(output_id), min(whole("limit", limit, 1), LARGEST - 1)
        with self._reader.transaction() as db:
            return find(db, query, scope, limit)

    def list(self, *, limit: int | None = None) -> tuple[Record, ...]:
        """The records, newest first."""
        most = LARGEST if limit is None else whole("limit", limit, 1)
        with self._reader.transaction() as db:
            return records.newest(db, most)

    def stats(self) -> Stats:
        with self._reader.transaction() as db:
            return records.totals(db)

    def forget(self, output_id: str | Sequence[str]) -> int:
        """Erases these records from the files, index included, and returns how many; or none, if one is unknown."""
        ids = output_ids(output_id)
        self._remove_abandoned_drafts()  # One of them may hold the same text as an output that is to be erased.
        return self._change_and_compact(
            lambda db: upkeep.remove(db, [records.record_key(db, one, with_content=False) for one in ids])
        )

    def prune(self, *, older_than: timedelta | None = None, max_bytes: int | None = None) -> int:
        """Forgets what is older than `older_than`, then the oldest until the vault fits; returns how many."""
        if older_than is None and max_bytes is None:
            raise invalid("say what to prune: an age (--older-than), a size (--max-bytes) or both")
        if older_than is not None and (not isinstance(older_than, timedelta) or older_than < timedelta(0)):
            raise invalid("older_than must be a datetime.timedelta, zero or more")
        most = LARGEST if max_bytes is None else whole("max_bytes", max_bytes)
        cutoff_ms = 0 if older_than is None else (time.time() - older_than.total_seconds()) * 1000
        give_up_at = time.monotonic() + BUSY_SECONDS
        while True:
            self._remove_abandoned_drafts()
            try:
                return self._change_and_compact(
                    lambda db: upkeep.remove_before(db, cutoff_ms) + upkeep.shrink(db, most)
                )
            except upkeep.StoreInProgressError:
                self._wait_for_large_stores(give_up_at)

    def _wait_for_large_stores(self, give_up_at: float) -> None:
        """Wait until every draft is finished or abandoned, so that no record is pruned for a store that then fails."""
        while time.monotonic() < give_up_at:
            with self._writer.transaction(write=True) as db:
                if not drafts.exist(db) or drafts.abandoned(db, self._directory):
                    return
            time.sleep(0.1)
        raise busy(self._directory)

    def _remove_abandoned_drafts(self) -> None:
        self._change_and_compact(lambda db: upkeep.remove_abandoned_drafts(db, self._directory))

    def verify(self) -> tuple[str, ...]:
        """Checks the file, every content's hash and the index, and returns what is wrong."""
        with self._reader.transaction() as db:
            problems = tuple(upkeep.file_problems(db)) or tuple(upkeep.content_problems(db))
        with self._writer.transaction(write=True) as db:  # FTS5 takes its check for a write
            return (*problems, *upkeep.index_problems(db))

    def reindex(self) -> None:
        """Builds the index anew from the records, and compacts the file."""

        def rebuild(db: Connection) -> int:
            upkeep.rebuild_index(db)
            return 1

        self._change_and_compact(rebuild)
        self._remove_abandoned_drafts()  # This comes second because it needs an index that is not damaged.

    def _change_and_compact(self, change: Callable[[Connection], int]) -> int:
        """Commit `change`, which counts what it changed, and then compact the file. Either step may find no room."""
        try:
            with self._writer.transaction(write=True) as db:
                changed = change(db)
        except StorageError as error:
            if error.failure.reason != "disk_full":
                raise
            return self._rewrite(change)
        if changed:
            self._compact()
        return changed

    def _compact(self) -> None:
        try:
            with self._writer.connection() as db:
                upkeep.erase_traces(db)
        except StorageError as error:
            if error.failure.reason != "disk_full":
                raise
            try:
                self._rewrite(lambda db: 0)
            except StorageError as refusal:
                raise upkeep.not_erased(str(refusal)) from refusal

    def _rewrite(self, change: Callable[[Connection], int]) -> int:
        with all_disconnected(self._reader, self._writer):
            return full_disk.rewrite(self._directory, change)

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Vault({str(self._directory)!r}, policy={self._policy_name!r}, max_bytes={self._max_bytes})"
