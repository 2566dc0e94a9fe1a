"""Lets several connections open one database in memory.

Scripts ask for that with `cache=shared`, which this build of SQLite ignores, so that each connection would get an empty
database of its own. Its `memdb` file system shares a database by name, and frees it with its last connection.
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
