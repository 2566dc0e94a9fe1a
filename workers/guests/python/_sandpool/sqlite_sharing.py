"""Lets several connections open one database, in memory or in a file.

Scripts ask for the first with `cache=shared`, which this build of SQLite ignores, so that each connection would get an
empty database of its own. Its `memdb` file system shares a database by name, and frees it with its last connection.
"""

import os
from typing import Any
from urllib.parse import parse_qsl, quote, unquote


def shared_memory_uri(database: Any) -> str | None:
    """Returns the URI to open in place of one that asks for a shared database in memory, and None for any other."""
    scheme, _, rest = os.fsdecode(database).partition(":")
    path, _, query = rest.partition("#")[0].partition("?")
    name, options = unquote(path), dict(parse_qsl(query))
    in_memory = name == ":memory:" or options.get("mode") == "memory"
    # A database with no name is private, even with a shared cache.
    if scheme == "file" and name and in_memory and options.get("cache") == "shared":
        return f"file:/shared-cache/{quote(name, safe='')}?vfs=memdb"
    return None


def file_uri(database: Any, is_uri: bool) -> str | None:
    """Returns a URI that opens a file with the locks that Linux has, and None for a database in memory.

    By default, this build locks a file by making a folder beside it, so that one reader shuts out all the others.
    """
    name = os.fsencode(database)
    if name in (b"", b":memory:") or b"\0" in name:
        return None
    if not (is_uri and name.startswith(b"file:")):
        return f"file:{quote(name, safe='')}?vfs=unix"
    path, _, query = os.fsdecode(name).partition("?")
    # If the query names a file system too, the later one counts.
    return None if "#" in path else f"{path}?vfs=unix&{query}"
