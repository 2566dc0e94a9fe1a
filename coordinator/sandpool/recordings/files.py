"""How a recording holds files: those given inline whole, and those given by path only as a name and a hash."""

import hashlib
from collections.abc import Sequence

from sandpool.model.errors import invalid
from sandpool.recordings.format import File
from sandpool.sources.files import Content, GivenFiles, LostFile


def stored(files: GivenFiles) -> list[File]:
    """This reads each file that was given by path, so it may take long."""
    return [
        File(name, len(content), data=content)
        if isinstance(content, bytes)
        else File(name, len(content), sha256=content.sha256())
        for name, content in files.entries
    ]


def _sha256(content: Content) -> str | None:
    return hashlib.sha256(content).hexdigest() if isinstance(content, bytes) else content.sha256()


def rebound(files: Sequence[File], given: GivenFiles) -> list[tuple[str, Content]]:
    """Returns a recording's files, taking those that it only names from the caller's. This may take long.

    Raises RejectedError if one is missing or has changed. A file whose name a later one took may be missing, since
    the caller can give only one file for each name.
    """
    offered, latest = dict(given.entries), {file.name: file for file in files}
    if unknown := next((name for name in offered if name not in latest), None):
        raise invalid(f"files has {unknown!r}, which is not one of the files that were recorded")
    entries: list[tuple[str, Content]] = []
    for file in files:
        content = offered.get(file.name)
        if file.data is not None:
            content = file.data
        elif not (
            file.sha256 and content is not None and len(content) == file.size and _sha256(content) == file.sha256
        ):
            if file.sha256 and file is latest[file.name]:
                why = "is not in files" if content is None else "has other contents now"
                advice = "a file that was given by path is not recorded, so give it again as it was"
                raise invalid(f"the file {file.name!r} {why}; {advice}", "file_changed")
            content = LostFile(file.name, file.size, file.sha256)
        entries.append((file.name, content))
    return entries
