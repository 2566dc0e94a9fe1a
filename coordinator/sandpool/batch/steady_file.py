"""A file that a batch reads twice, once to plan and once to run, and that must not change meanwhile."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from sandpool.model.errors import invalid
from sandpool.sources.text import unreadable
from sandpool.wire.lines import InputLine, LineSplitter

_BLOCK_BYTES = 1 << 16


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def lines_of(blocks: Iterable[bytes], max_bytes: int) -> Iterator[InputLine]:
    splitter = LineSplitter(max_bytes)
    for block in blocks:
        yield from splitter.feed(block)
    yield from splitter.finish()


class SteadyFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.status = path.stat()
        except OSError as error:
            raise unreadable(path, error) from None
        if not stat.S_ISREG(self.status.st_mode):
            kind = "a folder" if stat.S_ISDIR(self.status.st_mode) else "a pipe or a device"
            raise invalid(f"{path} is {kind}; a batch reads its lines again to resume, so put them in a regular file")
        self._hash = hashlib.sha256()

    def blocks(self, *, hashing: bool = False) -> Iterator[bytes]:
        """Yields the file's bytes, and raises if the file has changed.

        The check comes after each read, so no byte of a later version is ever yielded.
        """
        try:
            with self.path.open("rb", buffering=0) as file:
                while True:
                    block = file.read(_BLOCK_BYTES)
                    if _version(os.fstat(file.fileno())) != _version(self.status):
                        advice = "put it back as it was and use --resume, or start again with --overwrite"
                        raise invalid(f"{self.path} changed while the batch was reading it; {advice}")
                    if not block:
                        return
                    if hashing:
                        self._hash.update(block)
                    yield block
        except OSError as error:
            raise unreadable(self.path, error) from None

    def fingerprint(self) -> str:
        """Returns the hash of the bytes that `blocks` read with `hashing=True`."""
        return "sha256_" + self._hash.hexdigest()
