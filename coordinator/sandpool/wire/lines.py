"""Splits bytes into numbered lines, holding no more than one allowed line. No I/O happens here."""

import codecs
from collections.abc import Iterator
from typing import NamedTuple

from sandpool.model.limits import MIB, Bounds

_ENDS_BYTES = 4096  # kept from each end of a line that is too long, to find its id


class Line(NamedTuple):
    number: int
    data: bytes
    over_limit: int | None = None  # the limit that it passed; `data` is then only its two ends


def line_limit(ceiling: Bounds) -> int:
    """JSON can spend six bytes on one, as in \\u0000."""
    return 6 * (ceiling.max_input_bytes + ceiling.max_script_bytes) + MIB


class LineSplitter:
    """Only LF ends a line, since JSON may hold U+2028 as it is. Blank lines are counted and passed over."""

    def __init__(self, most: int) -> None:
        self._most = most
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
        """The last line, if the input ended without a newline."""
        if line := self._end_line(b""):
            yield line

    def _keep(self, piece: bytes) -> None:
        self._pending += piece
        self._over = self._over or len(self._pending) > self._most
        if self._over and len(self._pending) > 2 * _ENDS_BYTES:
            self._pending = self._pending[:_ENDS_BYTES] + self._pending[-_ENDS_BYTES:]

    def _end_line(self, piece: bytes) -> Line | None:
        self._number += 1
        if self._pending or len(piece) > self._most:
            self._keep(piece)
            piece, self._pending = bytes(self._pending), bytearray()
        over, self._over = self._over, False
        piece = piece.removeprefix(codecs.BOM_UTF8)  # on any line, since files get joined
        if over:
            return Line(self._number, piece, self._most)
        return Line(self._number, piece) if piece and not piece.isspace() else None
