"""The rows that name the files which a script made or changed."""

from collections.abc import Mapping, Sequence
from itertools import islice

from sandpool.rows.builder import Rows
from sandpool.rows.escaping import clip, escape, row, size
from sandpool.rows.lines import head
from sandpool.vault.text import count_lines, is_text

MAX_LISTED_FILES = 16
_MAX_NAME_BYTES = 160
_QUOTE_MARKUP_BYTES = 64  # This covers the heading of a file's lines, and the row that says if some were left out.
_AFTER_STREAMS = 1 << 30  # This is added to the rank of a file's lines, so that what the script printed comes first.


class StoredFile(bytes):
    """The contents of a file that the vault also holds, exactly, as `output_id`."""

    output_id: str


def _shown(name: str) -> str:
    return clip(escape(name), _MAX_NAME_BYTES, keep_end=True)


def _quoted_size(data: bytes) -> int:
    return _QUOTE_MARKUP_BYTES + sum(size(row(">", line)) for line in data.decode().split("\n"))


def add_files(rows: Rows, files: Mapping[str, bytes], omitted: Sequence[str], room: int) -> None:
    """Names as many files as fit in `room` bytes, and quotes the text files that fit whole in what is left."""
    if omitted:
        names = ", ".join(map(_shown, omitted[:MAX_LISTED_FILES])) + ", ..." * (len(omitted) > MAX_LISTED_FILES)
        rows.note("w", f"files omitted ({len(omitted)}), as they did not fit in maxOutputBytes: {names}")
    listed = []
    for name, data in islice(files.items(), MAX_LISTED_FILES):
        fields = ("file", len(data), data.output_id if isinstance(data, StoredFile) else "-", _shown(name))
        if (cost := size(row(*fields))) > room:
            break
        room -= cost
        listed.append((fields, data))
    for fields, data in listed:
        rows.keep(*fields)
        if len(data) <= room and is_text(data) and (cost := _quoted_size(data)) <= room:
            room -= cost
            lines = [line._replace(rank=line.rank + _AFTER_STREAMS) for line in head(data, rows.max_bytes)]
            rows.quote("file", lines, count_lines(data))
    if len(listed) < len(files):
        rows.keep("omit", "files", f"{len(files) - len(listed)} of {len(files)}")
