"""The vault's public class. Each method checks its arguments, opens a transaction and calls the code for the job."""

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
from sandpool.vault.arguments import MAX_INTEGER, check_integer, line_range, lineage_columns, output_ids
from sandpool.vault.database import BUSY_SECONDS, Database, all_disconnected
from sandpool.vault.faults import busy, translated
from sandpool.vault.large_store import LargeStore
from sandpool.vault.policy import policy_named
from sandpool.vault.retrieve import STREAMS, excerpt
from sandpool.vault.search import find
from sandpool.vault.store import Data, Incoming, Metadata, Writer, is_large, keeps_exactly, measure
from sandpool.vault.values import Excerpt, Lineage, Matches, Record, Stats, Stored


def default_directory() -> Path:
    """Return the folder in which the command line keeps outputs when no vault is named."""
    if directory := default_vault():
        return directory
    raise invalid("this user has no home folder to keep a vault in; name one with --vault DIR or SANDPOOL_VAULT")


class Vault:
    """One tenant's outputs, kept in a private folder. Threads, forked children and other processes may share it.

    Every method raises `RejectedError` for a bad argument, and `StorageError` if the file cannot be read or written.

    Args:
        directory: The vault's folder. It is created if it does not exist.
        policy: What is kept exactly: "dedupe", "store-everything", "hybrid" or "hybrid-dedupe". The hybrid policies
            keep only the metadata of a small output that is not sensitive. The dedupe policies keep equal content once.
        max_bytes: The largest that the vault's file may grow, and the largest that one output may be before
            compression.
    """

    def __init__(self, directory: str | os.PathLike[str], *, policy: str = "dedupe", max_bytes: int = GIB) -> None:
        if not isinstance(directory, str | os.PathLike) or not directory or "\0" in str(directory):
            raise invalid(f"the vault must be the path of a folder, not {directory!r:.60}")
        self._policy_name, self._policy = policy, policy_named(policy)
        self._max_bytes = check_integer("the vault's max_bytes", max_bytes, 1)
        with translated(Path(directory)):
            self._directory = Path(directory).absolute()
        # Reads and writes have separate connections, so that a long search and a store never wait for each other.
        self._reader, self._writer = Database(self._directory), Database(self._directory)
        try:
            with self._writer.connection():
                pass  # Connect now, so that a vault that cannot be opened fails here rather than at its first use.
        except StorageError as error:
            # A full disk may be freed later, and must not keep scripts from running meanwhile.
            if error.failure.reason != "disk_full":
                raise

    @property
    def directory(self) -> Path:
        """The vault's folder, as an absolute path."""
        return self._directory

    @property
    def policy(self) -> str:
        """The name of the policy by which outputs are stored."""
        return self._policy_name

    @property
    def max_bytes(self) -> int:
        """The quota: the largest that the vault's file may grow."""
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
        """Store an output as a new record. Once this returns, the record survives the death of the process.

        Args:
            stdout: The output: text, bytes, or a seekable file that is open in mode "rb". A file is stored from its
                start, without being held in memory.
            stderr: The error output, in any of the same forms.
            value: The value of a script that printed nothing. If it is given, it becomes the default stream.
            exit_code: The exit status of whatever made the output. Any but 0 makes the output sensitive.
            producer: A label for whatever made the output, of 1 to 100 printable characters.
            lineage: Where the output came from, if it was derived from others.
            sensitive: Keep the content even under a hybrid policy, however small it is.
        """
        if exit_code is not None:
            check_integer("the exit code", exit_code, -MAX_INTEGER)
        if not isinstance(producer, str) or not 0 < len(producer) <= 100 or not producer.isprintable():
            raise invalid("producer must be a label of 1 to 100 printable characters")
        metadata = (producer, exit_code, *lineage_columns(lineage))
        given = {"stdout": stdout, "stderr": stderr} | ({} if value is None else {"value": value})
        with translated(self._directory):
            streams = measure(given, self._max_bytes)
            exact = keeps_exactly(self._policy, streams, sensitive or bool(exit_code))
        if exact and is_large(streams):
            output_id = LargeStore(self._writer, self._policy, self._max_bytes, streams, metadata).run()
        else:
            output_id = self._store_small(streams, exact, metadata)
        default = "stdout" if value is None else "value"
        is_text = all(stream.is_text for stream in streams.values())
        return Stored(output_id, records.recoverability(exact), default, streams[default].lines, is_text)

    def _store_small(self, streams: dict[str, Incoming], exact: bool, metadata: Metadata) -> str:
        """Store in one transaction. Abandoned drafts are slow to remove, so that is done only if room is short."""
        while True:
            try:
                with self._writer.transaction(write=True) as db:
                    return Writer(db, self._policy, self._max_bytes).record(streams, exact, metadata)
            except StorageError as error:
                with translated(self._directory):
                    if error.failure.reason not in ("quota_exceeded", "disk_full") or not drafts.clean_up(self._writer):
                        raise

    def retrieve(
        self, output_id: str, stream: str | None = None, lines: str | None = None, *, max_bytes: int | None = None
    ) -> Excerpt:
        """Return one stream of an output, or some of its lines.

        Args:
            output_id: The id that `store` returned.
            stream: "stdout", "stderr", "combined" or "value". By default it is the value if there is one, and otherwise
                stdout.
            lines: A range such as "10-20", "10" or "10-", counting from 1. By default, all lines.
            max_bytes: Refuse an excerpt that is larger than this, before reading it. By default there is no limit.

        Raises:
            UnavailableError: The output is unknown, has no such stream, or was kept as metadata only.
        """
        if stream is not None and stream not in STREAMS:
            raise invalid(f"stream is {stream!r:.40}; it must be one of {', '.join(STREAMS)}")
        wanted = line_range(lines)
        byte_limit = MAX_INTEGER if max_bytes is None else check_integer("max_bytes", max_bytes)
        with self._reader.transaction() as db:
            return excerpt(db, output_id, stream, wanted, byte_limit)

    def search(self, query: str, *, output_id: str | Sequence[str] | None = None, limit: int = 20) -> Matches:
        """Return the lines that contain a phrase, with the best matches first.

        Args:
            query: One literal phrase of up to 512 characters on one line. It matches in upper or lower case.
            output_id: The id, or ids, of the outputs to search. By default, all outputs are searched.
            limit: The maximum number of hits to return.

        Raises:
            UnavailableError: A named output is unknown, or was kept as metadata only.
        """
        scope = None if output_id is None else output_ids(output_id)
        limit = min(check_integer("limit", limit, 1), MAX_INTEGER - 1)
        with self._reader.transaction() as db:
            return find(db, query, scope, limit)

    def list(self, *, limit: int | None = None) -> tuple[Record, ...]:
        """Return the records, newest first.

        Args:
            limit: The maximum number of records to return. By default, all of them.
        """
        max_records = MAX_INTEGER if limit is None else check_integer("limit", limit, 1)
        with self._reader.transaction() as db:
            return records.newest(db, max_records)

    def stats(self) -> Stats:
        """Count the records, and the bytes that were given, that are kept, and that are on disk."""
        with self._reader.transaction() as db:
            return records.totals(db)

    def forget(self, output_id: str | Sequence[str]) -> int:
        """Erase records from the vault's files, including the index, and return how many were erased.

        Args:
            output_id: The id, or ids, of the records to erase.

        Raises:
            UnavailableError: One of the ids is unknown. No record is erased in that case.
        """
        ids = output_ids(output_id)
        self._remove_abandoned_drafts()  # One of them may hold the same text as an output that is to be erased.
        return self._change_and_compact(
            lambda db: upkeep.remove(db, [records.record_key(db, one, with_content=False) for one in ids])
        )

    def prune(self, *, older_than: timedelta | None = None, max_bytes: int | None = None) -> int:
        """Erase old records, and return how many were erased. At least one argument must be given.

        Args:
            older_than: Erase every record that is older than this.
            max_bytes: Then erase the oldest records until the vault's file is no larger than this.
        """
        if older_than is None and max_bytes is None:
            raise invalid("say what to prune: an age (--older-than), a size (--max-bytes) or both")
        if older_than is not None and (not isinstance(older_than, timedelta) or older_than < timedelta(0)):
            raise invalid("older_than must be a datetime.timedelta, zero or more")
        target_bytes = MAX_INTEGER if max_bytes is None else check_integer("max_bytes", max_bytes)
        cutoff_ms = 0 if older_than is None else (time.time() - older_than.total_seconds()) * 1000
        give_up_at = time.monotonic() + BUSY_SECONDS
        while True:
            self._remove_abandoned_drafts()
            try:
                return self._change_and_compact(
                    lambda db: upkeep.remove_before(db, cutoff_ms) + upkeep.shrink(db, target_bytes)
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
        """Check the file, each content's hash and the index, and return a message for each problem found."""
        with self._reader.transaction() as db:
            problems = tuple(upkeep.file_problems(db)) or tuple(upkeep.content_problems(db))
        with self._writer.transaction(write=True) as db:  # FTS5 treats its integrity check as a write.
            return (*problems, *upkeep.index_problems(db))

    def reindex(self) -> None:
        """Rebuild the search index from the records, and compact the file."""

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
        """Close the vault's connections. It is safe to call this twice."""
        self._reader.close()
        self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Vault({str(self._directory)!r}, policy={self._policy_name!r}, max_bytes={self._max_bytes})"
