"""Splits bytes into numbered lines, holding no more than one allowed line. No I/O happens here."""

import codecs
from collections.abc import Iterator
from typing import NamedTuple

from sandpool.model.limits import MIB, Bounds
from sandpool_workers.wire.files import MAX_FILE_NAME_BYTES, MAX_FILES

_ENDS_BYTES = 4096  # This much is kept from each end of a line that is too long, so that its id can be found.


class Line(NamedTuple):
    number: int
    data: bytes
    over_limit: int | None = None  # The limit, if the line exceeded it. `data` then holds only the line's two ends.


def line_limit(ceiling: Bounds) -> int:
    """Returns the longest line that a valid request can need.

    JSON can take six bytes to write one, as in \\u0000, which is more than base64 takes. The names of files count
    against no limit, so they have room of their own.
    """
    return 6 * (ceiling.max_input_bytes + ceiling.max_script_bytes) + MAX_FILES * MAX_FILE_NAME_BYTES + MIB


class LineSplitter:
    """Splits a stream of bytes into lines.

    Only LF ends a line, since JSON may hold an unescaped U+2028. Blank lines are counted, but are not yielded.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._number = 0
        self._pending = bytearray()
        self._over = False

    def feed(self, data: bytes) -> Iterator[Line]:
        *ended, rest = data.split(b"\n")
        for piece in ended:
            if line := self._end_line(piece):
                yield line
        self._keep(rest)

    def finish(self) -> Iterator[Line]:
        """Yields the last line, if the input ended without a newline."""
        if line := self._end_line(b""):
            yield line

    def _keep(self, piece: bytes) -> None:
        self._pending += piece
        self._over = self._over or len(self._pending) > self._max_bytes
        if self._over and len(self._pending) > 2 * _ENDS_BYTES:
            self._pending = self._pending[:_ENDS_BYTES] + self._pending[-_ENDS_BYTES:]

    def _end_line(self, piece: bytes) -> Line | None:
        self._number += 1
        if self._pending or len(piece) > self._max_bytes:
            self._keep(piece)
            piece, self._pending = bytes(self._pending), bytearray()
        over, self._over = self._over, False
        piece = piece.removeprefix(codecs.BOM_UTF8)  # Files get concatenated, so any line may have this mark.
        if over:
            return Line(self._number, piece, self._max_bytes)
        return Line(self._number, piece) if piece and not piece.isspace() else None
