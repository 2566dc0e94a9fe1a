"""Defines what counts as text and as a line, for the vault and for every view of it."""

import codecs

_DECODE_STEP_BYTES = 1 << 20
NOT_TEXT = "is not UTF-8 text (UTF-16, a legacy encoding or binary data)"


def is_text(data: bytes) -> bool:
    """Return whether `data` is valid UTF-8 without any NUL."""
    # UTF-16 without a BOM can also be valid UTF-8, but it contains NULs.
    if b"\0" in data:
        return False
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        # Decode in steps, so that a large output is never copied whole.
        for at in range(0, len(data), _DECODE_STEP_BYTES):
            decoder.decode(data[at : at + _DECODE_STEP_BYTES], final=at + _DECODE_STEP_BYTES >= len(data))
    except UnicodeDecodeError:
        return False
    return True


def count_lines(data: bytes) -> int:
    """Count lines as grep and sed do: only LF ends a line, and the last line needs none."""
    return data.count(b"\n") + (data[-1:] not in (b"", b"\n"))
