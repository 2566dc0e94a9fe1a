"""Files that hold the owner's secrets, which no script of any pool in this process may read under any name."""

import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from sandpool.model.errors import invalid
from sandpool.sources.files import GivenFiles

_WHY = "the file of MCP servers, which holds secrets, so no script may read it"


class PrivateFile(NamedTuple):
    """A file of MCP servers.

    Attributes:
        path: Whatever is here is private too, since an editor saves by putting a new file in the old one's place.
        descriptor: The file that was read. While this is open, no other file can be given its inode number.
        content: What was read, by which a copy is known.
        has_secret: Whether a text holds one of its secrets.
    """

    path: Path
    descriptor: int
    content: bytes
    has_secret: Callable[[str], object]

    def is_open_as(self, descriptor: int, facts: os.stat_result) -> bool:
        if os.path.samestat(facts, os.fstat(self.descriptor)):
            return True
        with suppress(OSError):
            if os.path.samestat(facts, self.path.stat()):
                return True
        return facts.st_size == len(self.content) and os.pread(descriptor, facts.st_size, 0) == self.content


_private: list[PrivateFile] = []
_packages: "weakref.WeakSet[GivenFiles]" = weakref.WeakSet()


@contextmanager
def hidden(file: PrivateFile) -> Iterator[None]:
    """Keeps the file from scripts. Raises RejectedError if it is too late, since a pool has it among its packages."""
    _private.append(file)
    try:
        for files in list(_packages):
            check_packages(files)
        yield
    finally:
        _private.remove(file)


def check_open_file(descriptor: int, name: str) -> None:
    """Raises RejectedError if the file is private."""
    if not (private := tuple(_private)):
        return
    facts = os.fstat(descriptor)
    if any(file.is_open_as(descriptor, facts) for file in private):
        raise invalid(f"the path {name!r:.300} leads to {_WHY}")
    with suppress(FileNotFoundError):  # macOS has no /proc.
        if facts.st_dev == Path("/proc/self").stat().st_dev:
            raise invalid(f"the path {name!r:.300} leads into /proc, which shows the secrets of the MCP servers")


def check_stored(data: bytes, output_id: str) -> None:
    """Raises RejectedError for an output such as that of `sandpool capture -- cat mcp.json`."""
    for file in tuple(_private):
        if file.content in data or file.has_secret(data.decode(errors="replace")):
            raise invalid(f"the output {output_id} has a part of {_WHY}")


def check_packages(files: GivenFiles) -> None:
    """Raises RejectedError if one of a pool's package files is private. They are checked against later ones too."""
    for file in tuple(_private):
        for name, content in files.entries:
            if content == file.content:
                advice = "move it out of the package, or give it a name that starts with a dot"
                raise invalid(f"the package file {name!r:.300} is {_WHY}; {advice}", "package_unusable")
    _packages.add(files)


def forget_packages(files: GivenFiles) -> None:
    """Call this when their pool has closed."""
    _packages.discard(files)
