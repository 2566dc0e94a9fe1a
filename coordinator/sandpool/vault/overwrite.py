"""Writes a new database over the vault's file, on a disk with no room for a second file beside it.

The new database is first saved on another disk, and a symbolic link to that copy is put beside the file, since a short
link needs no free block. If the write is cut short, the link remains, and whoever next opens the vault finishes it.
"""

import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

from sandpool.vault.faults import storage_error

_LINK_NAME = "rescue"
_PREFIX = "sandpool-rescue-"
_SHARED_MEMORY = "/dev/shm"


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _save_rescue_copy(link: Path, image: bytes) -> None:
    for folder in (None, _SHARED_MEMORY):  # None is the temporary folder, which is often on the same full disk.
        try:
            with ExitStack() as undo:
                descriptor, name = tempfile.mkstemp(prefix=_PREFIX, dir=folder)
                undo.callback(os.unlink, name)
                with os.fdopen(descriptor, "wb") as file:
                    file.write(image)
                    file.flush()
                    os.fsync(descriptor)
                _sync_folder(Path(name).parent)
                link.symlink_to(name)
                undo.pop_all()
        except OSError:
            continue
        return
    raise storage_error(
        "disk_full",
        f"the disk that holds {link.parent} is full, and there is no room for a safety copy of {len(image)} bytes; "
        "set TMPDIR to a folder on another disk, remove more, or free some space",
    )


def _logs(path: Path) -> tuple[Path, Path]:
    return path.with_name(f"{path.name}-wal"), path.with_name(f"{path.name}-shm")


def overwrite(path: Path, image: bytes) -> None:
    """Call with the folder locked and no connection open. If this refuses, the vault is as it was."""
    log, _ = _logs(path)
    if len(image) > sum(file.stat().st_size for file in (path, log) if file.exists()):
        raise storage_error("disk_full", f"the disk that holds {path.parent} is full; remove more, or free some space")
    _save_rescue_copy(path.with_name(_LINK_NAME), image)
    finish_overwrite(path)


def finish_overwrite(path: Path) -> None:
    """Copy the rescue copy over the file, if there is a link to one. Call with the folder locked. Safe to repeat."""
    link = path.with_name(_LINK_NAME)
    if not link.is_symlink() or not (rescue := link.readlink()).name.startswith(_PREFIX):
        return
    # Once a restart has emptied the temporary folder, anybody could make a file of that name.
    if not rescue.exists() or rescue.lstat().st_uid != os.geteuid():
        raise storage_error(
            "damaged",
            f"a rewrite of {path} was cut short, and its safety copy {rescue} is gone or another user's; "
            f"delete {link}, then run `sandpool vault verify` to see whether the vault is damaged",
        )
    _sync_folder(path.parent)
    with rescue.open("rb") as copy, path.open("r+b") as file:
        # The log goes first: the copy may need its blocks, and its pages must never be applied to the new file.
        for stale in _logs(path):
            stale.unlink(missing_ok=True)
        shutil.copyfileobj(copy, file)
        file.truncate()
        os.fsync(file.fileno())
    link.unlink()
    _sync_folder(path.parent)
    rescue.unlink()
