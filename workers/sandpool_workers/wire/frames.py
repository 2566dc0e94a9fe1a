"""How messages are framed on a worker's pipe: a kind, a length, and that many bytes. No I/O happens here.

`messages.py` lists the kinds.
"""

import struct

import msgspec

_HEAD = struct.Struct("<BQ")


class Frame(msgspec.Struct, gc=False):
    kind: int
    payload: bytes


class FrameError(Exception):
    """The other end broke the protocol."""


def pack(kind: int, payload: bytes = b"") -> bytes:
    return _HEAD.pack(kind, len(payload)) + payload


class FrameReader:
    """Collects bytes into frames.

    It never holds more than one allowed frame and one `feed`, whatever length a frame claims.
    """

    def __init__(self) -> None:
        self._pending = bytearray()

    def __bool__(self) -> bool:
        return bool(self._pending)

    def feed(self, data: bytes) -> None:
        self._pending += data

    def take(self, allowed: dict[int, int]) -> Frame | None:
        """Returns the next frame, or None if it has not all arrived.

        `allowed` maps each kind that may come now to its largest size, and any other frame raises FrameError.
        """
        pending = self._pending
        if not pending:
            return None
        if pending[0] not in allowed:
            raise FrameError(f"an unexpected frame of kind {pending[0]}")
        if len(pending) < _HEAD.size:
            return None
        kind, size = _HEAD.unpack_from(pending)
        if size > allowed[kind]:
            raise FrameError(f"a frame of {size} bytes, where {allowed[kind]} is the most")
        if len(pending) < (end := _HEAD.size + size):
            return None
        payload = bytes(pending[_HEAD.size : end])
        del pending[:end]
        return Frame(kind, payload)
