"""What crosses a worker's pipe: a kind, a length, and that many bytes of JSON. No I/O happens here."""

import struct

# From the coordinator.
RUN = 1  # [output cap, memory pages, most tool bytes, flags, the size of each part in the buffer]
RESUME = 2  # [[call id, value or message, error type or null], ...]; empty if a timer is due first
# From a worker.
HELLO = 3  # {"pid", "denied"}, and "error" if it could not start; once, before any untrusted code
DONE = 4  # a report of what went wrong; empty if nothing did
CALL = 5  # [call id, tool, args, keywords]
WAIT = 6  # milliseconds until the script's next timer, or -1

MOST_REPORT_BYTES = 1 << 17
CALL_ENVELOPE_BYTES = 256  # what a CALL may hold besides its arguments
_HEAD = struct.Struct("<BQ")


class FrameError(Exception):
    """The other end broke the protocol."""


def pack(kind: int, payload: bytes = b"") -> bytes:
    return _HEAD.pack(kind, len(payload)) + payload


class FrameReader:
    """Never holds more than one allowed frame and one `feed`, whatever length a frame claims."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def __bool__(self) -> bool:
        return bool(self._pending)

    def feed(self, data: bytes) -> None:
        self._pending += data

    def take(self, allowed: dict[int, int]) -> tuple[int, bytes] | None:
        """The next frame, if all of it has come. `allowed` gives the greatest size of each kind that may come now."""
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
        return kind, payload
