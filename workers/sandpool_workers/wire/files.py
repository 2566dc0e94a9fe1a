"""How files cross to a guest and back. guests/files is the other end.

A guest is told only the names and sizes of its files. It reads each as a part of the job, and the worker fetches those
bytes from the coordinator on demand. After a job, the guest writes the files that it changed end to end on one channel,
and a list of them on another.
"""

import struct
from collections.abc import Iterable, Iterator

MAX_FILES = 4096  # For those that a job is given, and for those that it returns.
MAX_FILE_NAME_BYTES = 1024
MAX_FILE_SIZE = 1 << 53  # A script cannot make a file larger, so that every language can count its bytes exactly.

_GIVEN = struct.Struct("<qi")
_RETURNED = struct.Struct("<i")


def listing(files: Iterable[tuple[str, int, int]]) -> bytes:
    """Makes a guest's list from each file's name, size and part: the two numbers, the name, and then a zero byte."""
    return b"".join(_GIVEN.pack(size, part) + name.encode() + b"\0" for name, size, part in files)


def returned(data: bytes) -> Iterator[tuple[str, int | None]]:
    """Reads a guest's list: each file's size, which is -1 if it was left out, then its name and a zero byte.

    Raises ValueError if the list is malformed. The names are still unchecked.
    """
    at = 0
    while at < len(data):
        end = data.index(b"\0", at + _RETURNED.size)
        (size,) = _RETURNED.unpack_from(data, at)
        yield data[at + _RETURNED.size : end].decode(), None if size < 0 else size
        at = end + 1
