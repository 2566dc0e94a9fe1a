"""The rules for a file's name, which hold for those that a job is given and for those that it returns."""

from collections.abc import Collection
from itertools import pairwise

from sandpool_workers.wire.files import MAX_FILE_NAME_BYTES

_MAX_PART_BYTES = 255


def name_problem(name: str) -> str | None:
    """Says why this cannot name a file in a script's working folder, or returns None if it can."""
    try:
        data = name.encode()
    except UnicodeEncodeError:
        return "is not valid Unicode"
    if len(data) > MAX_FILE_NAME_BYTES:
        return f"is longer than {MAX_FILE_NAME_BYTES} bytes"
    if b"\0" in data:
        return "holds a zero byte"
    parts = data.split(b"/")
    if any(part in (b"", b".", b"..") for part in parts):
        return 'must be a relative path without "." or "..", such as "data.csv" or "in/a.zip"'
    if any(len(part) > _MAX_PART_BYTES for part in parts):
        return f"has a part that is longer than {_MAX_PART_BYTES} bytes"
    return None


def file_and_folder(names: Collection[str]) -> str | None:
    """Returns a name that is repeated, or is also the folder of another, if there is one."""
    # A zero byte sorts first, so a name is then directly followed by whatever is inside it.
    ordered = sorted(name.replace("/", "\0") + "\0" for name in names)
    for name, following in pairwise(ordered):
        if following.startswith(name):
            return name[:-1].replace("\0", "/")
    return None
