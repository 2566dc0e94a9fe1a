"""Opens the vault's SQLite file, and lends a connection to one thread at a time."""

import fcntl
import os
import sqlite3
import stat
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sandpool.model.errors import invalid
from sandpool.model.locks import new_reentrant_lock
from sandpool.vault.faults import is_disk_full, storage_error, translated
from sandpool.vault.index import index_of
from sandpool.vault.overwrite import finish_overwrite

FORMAT = 1
FILE_NAME = "vault.sqlite3"
_APPLICATION_ID = int.from_bytes(b"Sand")
BUSY_SECONDS = 60


def scalar(db: sqlite3.Connection, query: str, *values: object) -> int:
    """Run a query that gives one integer, and return it. NULL is returned as 0."""
    return int(db.execute(query, values).fetchall()[0][0] or 0)


def used_bytes(db: sqlite3.Connection) -> int:
    """Return the size of the database without its free pages. The quota limits this figure."""
    return (scalar(db, "PRAGMA page_count") - scalar(db, "PRAGMA freelist_count")) * scalar(db, "PRAGMA page_size")


def _check_format(db: sqlite3.Connection, path: Path) -> None:
    """Raise if the file has a newer format than this release can read."""
    if (found := scalar(db, "PRAGMA user_version")) > FORMAT:
        raise storage_error(
            "newer_format",
            f"{path} has format {found}, and this release reads up to {FORMAT}; upgrade sandpool, or name another "
            "vault with --vault",
        )


def _prepare(db: sqlite3.Connection, path: Path) -> None:
    """Configure a new connection, and create the tables if the file is empty.

    Nothing is written until the file is known to be empty, or to be a vault that this release understands.
    """
    is_new = not scalar(db, "SELECT count(*) FROM sqlite_master")
    if not is_new and scalar(db, "PRAGMA application_id") != _APPLICATION_ID:
        raise storage_error("not_a_vault", f"{path} is another program's database; name another folder with --vault")
    _check_format(db, path)
    if path.stat().st_mode & 0o077:
        path.chmod(0o600)
    if is_new:
        # Use small pages: each store rewrites a page of every table and index, and a small vault is mostly those.
        db.execute("PRAGMA page_size = 1024")
    # With a write-ahead log, NORMAL loses nothing when a process dies; a power cut can undo the last commits.
    # Zeroing every freed page would need as much free disk as is being freed; `erase_traces` does that job instead.
    db.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST;"
        "PRAGMA wal_autocheckpoint = 4096; PRAGMA journal_size_limit = 4194304;"
    )
    if is_new:
        schema = Path(__file__).with_name("schema.sql").read_text(encoding="utf-8")
        db.executescript(
            f"BEGIN IMMEDIATE; {schema} PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT};"
        )
        index_of(db).reset()
        db.commit()


@contextmanager
def locked_folder(directory: Path) -> Iterator[None]:
    """Make the vault's folder if need be, and hold the lock that is taken to open its file.

    Openers take turns because SQLite does not wait when two of them switch a new file to WAL at once.
    """
    with suppress(FileExistsError):  # If a file has that name, opening it gives the clearer error.
        directory.mkdir(mode=0o700, parents=True)
    folder = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if os.fstat(folder).st_mode & stat.S_IWOTH:
            raise storage_error("not_private", f"anyone can write to {directory}; name a new folder inside it")
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def connect(path: Path, *, exclusive: bool = False, busy_seconds: float = BUSY_SECONDS) -> sqlite3.Connection:
    """Open the database. Call this inside `locked_folder`.

    An exclusive connection keeps all others out, and needs no free disk space to read.
    """
    # Never open a file that exists: closing any descriptor on it would drop this process's SQLite locks.
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)
    if path.stat().st_uid != os.geteuid():
        raise storage_error("not_private", f"{path} belongs to another user; name your own vault with --vault")
    finish_overwrite(path)
    db = sqlite3.connect(path, timeout=busy_seconds, isolation_level=None, check_same_thread=False)
    try:
        if exclusive:
            db.execute("PRAGMA locking_mode = EXCLUSIVE")  # This keeps the log's index in memory, not in a file.
        _prepare(db, path)
    except BaseException:
        db.close()
        raise
    return db


class Database:
    """Holds one connection, which it opens when that is first needed and again after a fork."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._path = directory / FILE_NAME
        self._lock = new_reentrant_lock()
        self._db: sqlite3.Connection | None = None
        self._closed = False
        with _registry_lock:
            _databases.add(self)

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        """Lend the connection to this thread, and turn errors from SQLite or the system into `StorageError`."""
        with self._lock, translated(self._path.parent):
            if self._closed:
                raise invalid("this vault is closed; open it again with Vault(directory)")
            exclusive = self._db is None and self._connect()
            assert self._db is not None
            try:
                yield self._db
            finally:
                if exclusive:
                    self._disconnect()

    def _connect(self) -> bool:
        """Connect, and return whether a full disk forced an exclusive connection, which must not be kept open."""
        with locked_folder(self._path.parent):
            try:
                self._db = connect(self._path)
            except sqlite3.Error as error:
                if not is_disk_full(error):
                    raise
                self._db = connect(self._path, exclusive=True)
                return True
        return False

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Run the block in a transaction, which commits unless the block raises. `write` takes the write lock."""
        with self.connection() as db:
            try:
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                _check_format(db, self._path)  # A later release may have upgraded the file since it was opened.
                yield db
                db.commit()
            finally:
                db.rollback()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._disconnect()

    def _disconnect(self) -> None:
        db, self._db = self._db, None
        if db is not None:
            db.close()

    @contextmanager
    def disconnected(self) -> Iterator[None]:
        """Close the connection, and keep other threads from opening it until the block ends."""
        with self._lock:
            self._disconnect()
            yield


# A child may neither use nor close a connection that it inherits, and while one exists SQLite believes that the child
# holds its parent's file locks. So none is open across a fork; each side connects again when it next needs to.
_databases: weakref.WeakSet[Database] = weakref.WeakSet()
_registry_lock = threading.Lock()
_held_across_fork = ExitStack()


@contextmanager
def all_disconnected(*databases: Database) -> Iterator[None]:
    """Close the connection of each, and keep other threads from opening them."""
    with ExitStack() as held:
        with _registry_lock:  # This keeps out a fork, which takes the same locks, perhaps in another order.
            for database in databases:
                held.enter_context(database.disconnected())
        yield


def _before_fork() -> None:
    _registry_lock.acquire()
    for database in list(_databases):
        _held_across_fork.enter_context(database.disconnected())


def _after_fork() -> None:
    _held_across_fork.close()
    _registry_lock.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
