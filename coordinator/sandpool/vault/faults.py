"""Turns whatever SQLite or the system raises into a StorageError with advice."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sandpool.model.errors import StorageError
from sandpool.model.failure import STORAGE, Failure


def storage_error(reason: str, message: str) -> StorageError:
    return StorageError(Failure(STORAGE, reason, message, retryable=reason == "busy"))


def damaged(what: str) -> StorageError:
    advice = "`sandpool vault verify` says what is affected, and --vault can name a new one"
    return storage_error("damaged", f"the vault is damaged ({what}); {advice}")


def busy(directory: Path) -> StorageError:
    return storage_error("busy", f"another process keeps the vault in {directory} locked; try again")


def over_quota(what: str, max_bytes: int) -> StorageError:
    """Return the error for a passed quota. `what` begins the sentence, which goes on with "its limit of"."""
    return storage_error("quota_exceeded", f"{what} its limit of {max_bytes} bytes; raise --max-vault-bytes")


def from_system(error: OSError, directory: Path | str) -> StorageError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return _disk_full(directory)
    return _unusable(directory, error.strerror or str(error))


def _disk_full(directory: Path | str) -> StorageError:
    return storage_error("disk_full", f"the disk that holds {directory} is full; free some space and try again")


def _unusable(directory: Path | str, cause: str) -> StorageError:
    advice = "check that it is a folder you can write to, with room on its disk, or name another with --vault"
    return storage_error("io_error", f"cannot use {directory} ({cause}); {advice}")


def is_disk_full(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)


@contextmanager
def translated(directory: Path) -> Iterator[None]:
    """Turn an `OSError` or an SQLite error in the block into a `StorageError` that names `directory`."""
    try:
        yield
    except OSError as error:
        raise from_system(error, directory) from error
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # An extended code's low byte is the primary code.
        if is_disk_full(error):
            raise _disk_full(directory) from error
        if code == sqlite3.SQLITE_BUSY:
            raise busy(directory) from error
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise damaged(f"{directory}: {error}") from error
        raise _unusable(directory, str(error)) from error
