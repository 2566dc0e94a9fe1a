"""Removes records and shrinks the vault's file when its disk has no room for a transaction.

SQLite needs free space to delete anything, and more to shrink a file. So the change is made to a copy in memory, and
that smaller copy is written over the file's own blocks.
"""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from sandpool.vault.database import FILE_NAME, connect, locked_folder
from sandpool.vault.faults import storage_error, translated
from sandpool.vault.overwrite import overwrite

_BUSY_SECONDS = 2  # a process that has the vault open, such as a server, is unlikely to close it soon
_WAL_MODE_AT, _WAL_MODE = 18, b"\x02\x02"  # the file format's write and read versions, in SQLite's header


def _copy_into(copy: sqlite3.Connection, path: Path) -> None:
    try:
        db = connect(path, exclusive=True, busy_seconds=_BUSY_SECONDS)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
            raise
        raise storage_error(
            "disk_full",
            f"the disk that holds {path.parent} is full, and the vault can shrink there only while nothing else has "
            "it open; stop the other programs that use it, or free some space, and try again",
        ) from error
    with closing(db):
        db.backup(copy)


def rewrite(directory: Path, change: Callable[[sqlite3.Connection], int]) -> int:
    """Apply `change` and compact the vault, and return what `change` did. The caller must hold no connection.

    The exclusive connection shows that nobody has the vault open, and the folder's lock keeps anybody from opening it.
    """
    path = directory / FILE_NAME
    with translated(directory), locked_folder(directory):
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as copy:
            _copy_into(copy, path)
            copy.execute("PRAGMA temp_store = MEMORY")
            copy.execute("BEGIN")
            result = change(copy)
            copy.commit()
            copy.execute("VACUUM")
            image = copy.serialize()
        # A copy in memory has no write-ahead log, and turning that on again later would need free space.
        overwrite(path, b"".join((image[:_WAL_MODE_AT], _WAL_MODE, memoryview(image)[_WAL_MODE_AT + 2 :])))
    return result
