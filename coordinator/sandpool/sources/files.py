"""The files that a job is given, as its worker reads them: a piece at a time, and never whole."""

import os
import stat
from collections.abc import Callable, Mapping
from typing import BinaryIO

from sandpool.model.errors import SandpoolError, ScriptError, invalid
from sandpool.model.failure import execution_failure
from sandpool_workers.wire import buffer, files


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
        message = f"the file {self._name!r} {what} while the script ran; run it again on a file that stays as it is"
        raise ScriptError(execution_failure("file_changed", message))

    def _is_same(self, file: BinaryIO) -> bool:
        return _identity(os.fstat(file.fileno())) == self._identity


class GivenFiles:
    """Files, and the list from which a guest learns of them. Each is a part of the job, numbered from `first_part`."""

    def __init__(self, contents: Mapping[str, bytes | HostFile], first_part: int = buffer.FIRST_FILE) -> None:
        self._by_part = dict(enumerate(contents.values(), first_part))
        self.listing = files.listing(zip(contents, map(len, contents.values()), self._by_part, strict=True))

    def __bool__(self) -> bool:
        return bool(self._by_part)

    def get(self, part: int) -> bytes | HostFile | None:
        return self._by_part.get(part)


NO_FILES = GivenFiles({})
