"""Makes any text safe to stand in a row."""

from sandpool.model.terminal import printable

CUT = "…"
# With what `printable` escapes, these are every character that some reader takes for the end of a line.
_BREAKS = str.maketrans({"\n": r"\n", "\r": r"\r", "\u2028": r"\u2028", "\u2029": r"\u2029"})


def escape(text: str) -> str:
    return printable(text.translate(_BREAKS))


def row(*fields: object) -> str:
    """Joins fields into a row.

    The last field runs to the end of the line, so only the others have their bars escaped.
    """
    *leading, last = (escape(str(field)) for field in fields)
    return "".join(field.replace("|", r"\x7c") + "|" for field in leading) + last + "\n"


def size(text: str) -> int:
    return len(text.encode())


def clip(text: str, max_bytes: int, *, keep_end: bool = False) -> str:
    """Cuts escaped text to `max_bytes`, and marks the cut with an ellipsis.

    The cut is at the end or, with `keep_end`, in the middle.
    """
    if len(data := text.encode()) <= max_bytes:
        return text
    room = max(max_bytes - size(CUT), 0)
    end = room // 2 if keep_end else 0
    return data[: room - end].decode(errors="ignore") + CUT + data[len(data) - end :].decode(errors="ignore")
