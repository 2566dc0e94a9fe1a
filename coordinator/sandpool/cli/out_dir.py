"""Saves the files that a script wrote under one folder, and nowhere else.

The names come from the script, and the folder may hold links, or gain them meanwhile. So no name is given to the system
as a path: each folder on the way is opened from the descriptor of its parent, and a link is never followed.
"""

import errno
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from sandpool.model.errors import invalid

_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW


class OutDir:
    """The folder of --out-dir. It is made and opened at once, so a bad name is reported before the script runs."""

    def __init__(self, path: str, overwrite: bool) -> None:
        self.path, self._overwrite = path, overwrite
        try:
            with suppress(FileExistsError):
                os.makedirs(path)  # noqa: PTH103 - a Path would take an empty name for the working folder
            self._descriptor = os.open(path, _FOLDER)
        except OSError as error:
            raise invalid(f"cannot use {path!r} as --out-dir: {error.strerror}") from None

    def close(self) -> None:
        os.close(self._descriptor)

    def save(self, files: Mapping[str, bytes]) -> None:
        """Raises RejectedError if a file cannot be saved. Every name is checked before any file is written."""
        for name in files:
            with self._explaining(name, 0), suppress(FileNotFoundError), self._parent_of(name, make=False) as found:
                self._replaced_mode(*found)
        for saved, (name, data) in enumerate(files.items()):
            with self._explaining(name, saved), self._parent_of(name, make=True) as (folder, last):
                if (mode := self._replaced_mode(folder, last)) is None:
                    _write_new(folder, last, data, None)
                else:
                    _replace(folder, last, data, mode)

    @contextmanager
    def _explaining(self, name: str, saved: int) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            is_blocked = error.errno in (errno.ENOTDIR, errno.ELOOP)
            why = "one of its folders is a link or a file there" if is_blocked else error.strerror
            done = f"only {saved} of the script's files were saved" if saved else "no file was saved"
            raise invalid(f"cannot save {name!r:.300} in {self.path}: {why}; {done}") from None

    @contextmanager
    def _parent_of(self, name: str, *, make: bool) -> Iterator[tuple[int, str]]:
        """Yields a descriptor of the folder that holds a file, and the last part of the file's name."""
        *parts, last = name.split("/")
        folder = os.dup(self._descriptor)
        try:
            for part in parts:
                if make:
                    with suppress(FileExistsError):
                        os.mkdir(part, dir_fd=folder)
                folder, parent = os.open(part, _FOLDER | os.O_NOFOLLOW, dir_fd=folder), folder
                os.close(parent)
            yield folder, last
        finally:
            os.close(folder)

    def _replaced_mode(self, folder: int, name: str) -> int | None:
        """Returns the permissions of the file that has this name, if any. Raises OSError unless it may be replaced."""
        try:
            mode = os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode
        except FileNotFoundError:
            return None
        if not stat.S_ISREG(mode):
            raise FileExistsError(errno.EEXIST, "a link, a folder or a special file has that name")
        if not self._overwrite:
            raise FileExistsError(errno.EEXIST, "it exists, and is replaced only with --overwrite")
        return mode & 0o777


def _write_new(folder: int, name: str, data: bytes, mode: int | None) -> None:
    """Fails if anything has the name. A file that cannot be written whole is removed."""
    descriptor = os.open(name, _NEW_FILE, 0o666, dir_fd=folder)
    try:
        with os.fdopen(descriptor, "wb") as file:
            if mode is not None:
                os.fchmod(descriptor, mode)
            file.write(data)
    except BaseException:
        os.unlink(name, dir_fd=folder)
        raise


def _replace(folder: int, name: str, data: bytes, mode: int) -> None:
    """Writes a new file and renames it over the old one, so a failed write loses nothing and no hard link changes."""
    draft = f".sandpool-{os.urandom(8).hex()}"
    _write_new(folder, draft, data, mode)
    try:
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError:
        os.unlink(draft, dir_fd=folder)
        raise
