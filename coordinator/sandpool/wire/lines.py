"""Splits bytes into numbered lines, holding no more than one allowed line. No I/O happens here."""

import codecs
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sandpool.model.limits import MIB, Bounds
from sandpool.recordings.replaying import max_dump_size, max_recording_size
from sandpool_workers.wire.files import MAX_FILE_NAME_BYTES, MAX_FILES

ENDS_BYTES = 4096  # This much is kept from each end of a line that is too long, so that its id can be found.
# Both formats begin with "sandpool ", which is this in base64.
_STORED_FIELD = re.compile(rb'"(dump|recording)"\s{0,64}:\s{0,64}"c2FuZHBvb2wg')


class InputLine(NamedTuple):
    number: int
    data: bytes
    over_limit: int | None = None  # The limit, if the line exceeded it. `data` then holds only the line's two ends.


def line_limit(ceiling: Bounds) -> int:
    """Returns the longest line that a valid request can need, unless it holds a dump or a recording.

    JSON can take six bytes to write one, as in \\u0000, which is more than base64 takes. The names of files count
    against no limit, so they have room of their own.
    """
    return 6 * (ceiling.max_input_bytes + ceiling.max_script_bytes) + MAX_FILES * MAX_FILE_NAME_BYTES + MIB


def room_for_stored(ceiling: Bounds, max_session_bytes: int, start: bytearray) -> int:
    """Returns how far past `line_limit` a line may go, given its start. That is 0 unless a dump or recording has begun.

    Base64 takes a third more than the bytes. The rest is for encoders that escape its + and /.
    """
    if (found := _STORED_FIELD.search(start)) is None:
        return 0
    return (max_dump_size(max_session_bytes) if found[1] == b"dump" else max_recording_size(ceiling)) * 3 // 2


class LineSplitter:
    """Splits a stream of bytes into lines.

    Only LF ends a line, since JSON may hold an unescaped U+2028. Blank lines are counted, but are not yielded.

    Args:
        more_room: It is given the start of a line that has just passed `max_bytes`, and says how much more to allow.
    """

    def __init__(self, max_bytes: int, more_room: Callable[[bytearray], int] = lambda _: 0) -> None:
        self._max_bytes, self._more_room = max_bytes, more_room
        self._limit = max_bytes  # For the line that is being read.
        self._number = 0
        self._pending = bytearray()
        self._over = False

    def feed(self, data: bytes) -> Iterator[InputLine]:
        *ended, rest = data.split(b"\n")
        for piece in ended:
            if line := self._end_line(piece):
                yield line
        self._keep(rest)

    def finish(self) -> Iterator[InputLine]:
        """Yields the last line, if the input ended without a newline."""
        if line := self._end_line(b""):
            yield line

    def _keep(self, piece: bytes) -> None:
        self._pending += piece
        if not self._over and len(self._pending) > self._limit:
            if self._limit == self._max_bytes:
                self._limit += self._more_room(self._pending)
            self._over = len(self._pending) > self._limit
        if self._over and len(self._pending) > 2 * ENDS_BYTES:
            self._pending = self._pending[:ENDS_BYTES] + self._pending[-ENDS_BYTES:]

    def _end_line(self, piece: bytes) -> InputLine | None:
        self._number += 1
        if self._pending or len(piece) > self._max_bytes:
            self._keep(piece)
            piece, self._pending = bytes(self._pending), bytearray()
        over, self._over = self._over, False
        limit, self._limit = self._limit, self._max_bytes
        piece = piece.removeprefix(codecs.BOM_UTF8)  # Files get concatenated, so any line may have this mark.
        if over:
            return InputLine(self._number, piece, limit)
        return InputLine(self._number, piece) if piece and not piece.isspace() else None
