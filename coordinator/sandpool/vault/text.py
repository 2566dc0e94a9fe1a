"""What counts as text and as a line, for the vault and for every view of it."""

NOT_TEXT = "is not UTF-8 text (UTF-16, a legacy encoding or binary data)"


def is_text(data: bytes) -> bool:
    # UTF-16 without a BOM can be valid UTF-8; its NULs give it away.
    try:
        return "\0" not in data.decode()
    except UnicodeDecodeError:
        return False


def count_lines(data: bytes) -> int:
    """Only LF ends a line, as for grep and sed, and the last line needs none."""
    return data.count(b"\n") + (data[-1:] not in (b"", b"\n"))
