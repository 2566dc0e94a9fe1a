"""Reads and writes files in the cache.

They are trusted, as native code and as records of passed proofs, so a file is used only if no other user can write it.
"""

import os
import stat
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path

_CHECKSUM_BYTES = 4


def _ours(status: os.stat_result) -> bool:
    # Files that root owns are trusted too, so that a container image can carry a cache for any user.
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def usable(folder: Path) -> bool:
    """Creates the folder if it is missing, and returns whether it is safe from other users."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return _ours(folder.stat())
    except OSError:
        return False


def intact(path: Path) -> bool:
    """Whether this file can be trusted: no other user can write it, and it matches the checksum at its end."""
    try:
        status = path.stat()
        if not (_ours(path.parent.stat()) and _ours(status) and stat.S_ISREG(status.st_mode)):
            return False
        checksum, left = 0, status.st_size - _CHECKSUM_BYTES
        with path.open("rb", buffering=0) as file:
            while left > 0 and (chunk := file.read(min(left, 1 << 18))):
                checksum, left = zlib.crc32(chunk, checksum), left - len(chunk)
            return status.st_size > _CHECKSUM_BYTES and file.read() == checksum.to_bytes(_CHECKSUM_BYTES)
    except OSError:
        return False


def read(path: Path) -> bytes | None:
    with suppress(OSError):
        return path.read_bytes()[:-_CHECKSUM_BYTES] if intact(path) else None
    return None


def write(path: Path, content: bytes) -> None:
    """Writes a file atomically, with a checksum at its end.

    Errors are ignored, since a cache that is full or read-only costs only time.
    """
    if not usable(path.parent):
        return
    with suppress(OSError), tempfile.TemporaryDirectory(dir=path.parent, prefix="partial-") as scratch:
        partial = Path(scratch, path.name)
        partial.write_bytes(content + zlib.crc32(content).to_bytes(_CHECKSUM_BYTES))
        partial.chmod(0o644)
        partial.replace(path)
