"""Cuts a stream into pieces that can each be read and searched alone."""

from collections.abc import Iterator
from typing import IO, NamedTuple

CHUNK_BYTES = 32 << 10
MAX_QUERY_CHARS = 512
# Part of the format: this much of a cut line is repeated after the cut, so that any match lies whole in one chunk.
_OVERLAP = 4 * MAX_QUERY_CHARS


class Chunk(NamedTuple):
    """`size` bytes from offset `start`, the first of them in `line`. `data` goes on past a cut within a line."""

    start: int
    size: int
    line: int
    mid_line: bool
    data: bytes

    @property
    def own(self) -> bytes:
        return self.data[: self.size]

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")


def _character_start(data: bytes, at: int) -> int:
    return next((i for i in range(at, at - 4, -1) if i >= len(data) or data[i] & 0xC0 != 0x80), at)


def cut(file: IO[bytes], size: int) -> Iterator[Chunk]:
    """The first `size` bytes of `file`, cut after a line where there is one, and never within a character."""
    start, line, mid_line = 0, 1, False
    while start < size:
        file.seek(start)
        if not (window := file.read(min(size - start, CHUNK_BYTES + _OVERLAP + 4))):
            return
        own = end = len(window) if len(window) <= CHUNK_BYTES else window.rfind(b"\n", 0, CHUNK_BYTES) + 1
        if not own:
            own = _character_start(window, CHUNK_BYTES)
            end = window.find(b"\n", own) + 1 or _character_start(window, CHUNK_BYTES + _OVERLAP)
        yield Chunk(start, own, line, mid_line, window[:end])
        start, line, mid_line = start + own, line + window.count(b"\n", 0, own), end > own
