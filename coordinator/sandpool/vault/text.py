"""What counts as text and as a line, for the vault and for every view of it."""

import codecs

_STEP = 1 << 20
NOT_TEXT = "is not UTF-8 text (UTF-16, a legacy encoding or binary data)"


def is_text(data: bytes) -> bool:
    # UTF-16 without a BOM can be valid UTF-8; its NULs give it away.
    if b"\0" in data:
        return False
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for at in range(0, len(data), _STEP):  # in steps, so that a large output is never copied whole
            decoder.decode(data[at : at + _STEP], final=at + _STEP >= len(data))
    except UnicodeDecodeError:
        return False
    return True


def count_lines(data: bytes) -> int:
    """Only LF ends a line, as for grep and sed, and the last line needs none."""
    return data.count(b"\n") + (data[-1:] not in (b"", b"\n"))
