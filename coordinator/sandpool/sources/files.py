"""The files that a job is given, as its worker reads them: a piece at a time, and never whole."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable
from typing import BinaryIO

from sandpool.model.errors import SandpoolError, ScriptError, invalid
from sandpool.model.failure import execution_failure
from sandpool_workers.wire import buffer, files

_BYTES_PER_FILE = 512


def _changed(name: str, what: str) -> ScriptError:
    message = f"the file {name!r} {what} while the script ran; run it again on a file that stays as it is"
    return ScriptError(execution_failure("file_changed", message))


def _identity(facts: os.stat_result) -> tuple[int, ...]:
    return facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns


class HostFile:
    """A regular file on the host, which must stay as it is now for as long as the job reads it.

    It is opened again for each piece, since a job may have more files than the process may have descriptors.

    Args:
        name: Its name in the script's working folder.
        path: The path as the caller gave it, for messages.
        opener: Opens it, with whatever checks its path needs.
    """

    def __init__(self, name: str, path: str, opener: Callable[[], BinaryIO]) -> None:
        self._name, self._opener = name, opener
        with opener() as file:
            facts = os.fstat(file.fileno())
            # A file under /proc looks regular, but holds more than its size says.
            if not stat.S_ISREG(facts.st_mode) or os.pread(file.fileno(), 1, facts.st_size):
                advice = "a pipe, a device or a file that is growing must be read first, and given as bytes"
                raise invalid(f"the file {name!r} ({path:.300}) is not a regular file of a known size; {advice}")
        self._size, self._identity = facts.st_size, _identity(facts)
        self._sha256: str | None = None

    def __len__(self) -> int:
        return self._size

    def read_into(self, target: memoryview, offset: int) -> None:
        """Fills the target, which must not reach past the file's end. Raises ScriptError if the file has changed."""
        try:
            with self._opener() as file:
                # The check comes first so that no other file is read, and last so that no piece mixes two versions.
                if self._is_same(file) and os.preadv(file.fileno(), [target], offset) == len(target):  # noqa: SIM102
                    if self._is_same(file):
                        return
            what = "changed"
        except FileNotFoundError:
            what = "vanished"
        except (OSError, RuntimeError, SandpoolError) as error:
            what = f"could no longer be read ({getattr(error, 'strerror', None) or error})"
        raise _changed(self._name, what)

    def sha256(self) -> str | None:
        """Reads the whole file once. Returns None if it has changed since it was given."""
        if self._sha256 is None:
            digest, piece = hashlib.sha256(), memoryview(bytearray(buffer.WINDOW_BYTES))
            try:
                for offset in range(0, self._size, len(piece)):
                    self.read_into(filled := piece[: self._size - offset], offset)
                    digest.update(filled)
            except ScriptError:
                return None
            self._sha256 = digest.hexdigest()
        return self._sha256

    def _is_same(self, file: BinaryIO) -> bool:
        return _identity(os.fstat(file.fileno())) == self._identity


class LostFile:
    """Stands for a file that a recording names, but whose contents can no longer be had."""

    def __init__(self, name: str, size: int, sha256: str | None) -> None:
        self._name, self._size, self._sha256 = name, size, sha256

    def __len__(self) -> int:
        return self._size

    def read_into(self, target: memoryview, offset: int) -> None:
        why = "had changed, or had been given anew, by the time that this was saved"
        message = f"the file {self._name!r} cannot be read as it was first given, because it {why}"
        raise ScriptError(execution_failure("file_changed", message))

    def sha256(self) -> str | None:
        return self._sha256


Content = bytes | HostFile | LostFile


class GivenFiles:
    """Files, and the list from which a guest learns of them. Each is a part of the job, numbered from `first_part`.

    A session keeps every file that it was ever given, since its engine knows them by number. So a name may be repeated,
    and the later file then takes the place of the earlier.

    Args:
        mounted: How many of them the guest knows already, which the list leaves out.
    """

    __slots__ = ("__weakref__", "_first_part", "entries", "listing", "mounted")

    def __init__(
        self, entries: Iterable[tuple[str, Content]], mounted: int = 0, first_part: int = buffer.FIRST_FILE
    ) -> None:
        self.entries, self.mounted, self._first_part = tuple(entries), mounted, first_part
        numbered = enumerate(self.entries[mounted:], first_part + mounted)
        self.listing = files.listing((name, len(content), part) for part, (name, content) in numbered)

    def __bool__(self) -> bool:
        return bool(self.entries)

    def get(self, part: int) -> Content | None:
        index = part - self._first_part
        return self.entries[index][1] if 0 <= index < len(self.entries) else None

    def followed_by(self, more: "GivenFiles") -> "GivenFiles":
        return GivenFiles(self.entries + more.entries, self.mounted) if more else self

    def all_mounted(self) -> "GivenFiles":
        return GivenFiles(self.entries, len(self.entries)) if self.listing else self

    def bytes_held(self, start: int = 0) -> int:
        """About how much memory the files take, from this one on."""
        held = (len(name) + len(content) * isinstance(content, bytes) for name, content in self.entries[start:])
        return sum(_BYTES_PER_FILE + size for size in held)


NO_FILES = GivenFiles(())
