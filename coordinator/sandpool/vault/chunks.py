"""Cuts a stream into pieces that can each be read and searched alone."""

from collections.abc import Iterator
from typing import IO, NamedTuple

CHUNK_BYTES = 32 << 10
MAX_QUERY_CHARS = 512
# A chunk that ends within a line also holds this much of what follows, so that any match lies whole in one chunk.
# The number is part of the file format.
_OVERLAP_BYTES = 4 * MAX_QUERY_CHARS


class Chunk(NamedTuple):
    """One piece of a stream.

    Attributes:
        start: The offset in the stream of its first byte.
        size: How many bytes of the stream belong to it.
        line: The number of the line that its first byte is in.
        mid_line: Whether it starts in the middle of a line.
        data: Its own bytes, followed by an overlap with the next chunk if it ends within a line.
    """

    start: int
    size: int
    line: int
    mid_line: bool
    data: bytes

    @property
    def own(self) -> bytes:
        """The chunk's bytes without the overlap."""
        return self.data[: self.size]

    @property
    def text(self) -> str:
        """The chunk's text with the overlap, as it is indexed and searched."""
        return self.data.decode(errors="replace")


def _character_start(data: bytes, at: int) -> int:
    """Return the offset at which the UTF-8 character that holds byte `at` begins."""
    return next((i for i in range(at, at - 4, -1) if i >= len(data) or data[i] & 0xC0 != 0x80), at)


def cut(file: IO[bytes], size: int) -> Iterator[Chunk]:
    """Yield the first `size` bytes of `file` as chunks. Each ends at a line's end if it can, never in a character."""
    start, line, mid_line = 0, 1, False
    while start < size:
        file.seek(start)
        if not (window := file.read(min(size - start, CHUNK_BYTES + _OVERLAP_BYTES + 4))):
            return
        own = end = len(window) if len(window) <= CHUNK_BYTES else window.rfind(b"\n", 0, CHUNK_BYTES) + 1
        if not own:
            own = _character_start(window, CHUNK_BYTES)
            end = window.find(b"\n", own) + 1 or _character_start(window, CHUNK_BYTES + _OVERLAP_BYTES)
        yield Chunk(start, own, line, mid_line, window[:end])
        start, line, mid_line = start + own, line + window.count(b"\n", 0, own), end > own
