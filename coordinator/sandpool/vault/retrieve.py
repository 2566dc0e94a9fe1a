"""Reads lines of a stream, touching only the chunks that hold them."""

import io
from sqlite3 import Connection

from sandpool.model.errors import invalid
from sandpool.vault.contents import Content, line_start, read_range
from sandpool.vault.faults import damaged
from sandpool.vault.records import no_such_content, record_key
from sandpool.vault.values import Excerpt

STREAMS = ("stdout", "stderr", "combined", "value")


def _contents(db: Connection, record: int) -> dict[str, Content]:
    """Return the content of each of a record's streams, by the stream's name."""
    rows = db.execute(
        "SELECT name, key, contents.size, lines FROM streams LEFT JOIN contents ON key = content WHERE record = ?",
        (record,),
    ).fetchall()
    if any(None in row for row in rows):
        raise damaged("an output's content is missing")
    return {name: Content(*content) for name, *content in rows}


def excerpt(db: Connection, output_id: str, stream: str | None, lines: tuple[int, int], max_bytes: int) -> Excerpt:
    """Return a range of lines, given as its first and last. If it exceeds `max_bytes`, raise before reading it."""
    contents = _contents(db, record_key(db, output_id))
    stream = stream or ("value" if "value" in contents else "stdout")
    if stream == "value" and stream not in contents:
        raise no_such_content("unknown_stream", f"{output_id} has no value; ask for stdout, stderr or combined")
    parts = [
        contents[name] for name in (("stdout", "stderr") if stream == "combined" else (stream,)) if name in contents
    ]
    total = sum(part.lines for part in parts)
    first, last = lines[0], min(lines[1], total)
    if first > max(total, 1):
        raise invalid(f"line {first} is past the end: the {stream} of {output_id} has {total} lines")

    spans, before = [], 0
    for part in parts:
        spans.append((part, line_start(db, part, first - before), line_start(db, part, last - before + 1)))
        before += part.lines
    # In `combined`, stderr begins on a line of its own.
    gap = b""
    if len(parts) == 2 and first <= parts[0].lines <= last:
        gap = b"" if b"".join(read_range(db, parts[0], parts[0].size - 1, parts[0].size)) == b"\n" else b"\n"
    if (size := sum(end - start for _, start, end in spans) + len(gap)) > max_bytes:
        raise invalid(
            f"lines {first}-{last} of {output_id} are {size} bytes, above the limit of {max_bytes}; "
            "ask for fewer lines, or raise the limit",
            "input_limit",
        )
    data = io.BytesIO()  # This grows in place and hands over its buffer, so the bytes are in memory only once.
    for span in spans:
        data.writelines(read_range(db, *span))
        data.write(gap)
        gap = b""
    return Excerpt(output_id, stream, first, last, total, data.getvalue())
