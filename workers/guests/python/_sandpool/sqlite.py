"""Sets up each SQLite connection for an engine that has no files, no random device and no local time."""

import _sqlite3
import functools
import os
import re
import sqlite3
import sqlite3.dbapi2
from typing import Any

from wit_world import get

from _sandpool.api import CONTEXT, SCRIPT
from _sandpool.sqlite_sharing import shared_memory_uri

_native_connect = sqlite3.connect
_ZONE_MODIFIERS = ("localtime", "utc")
_NAMES_A_ZONE_MODIFIER = re.compile(r"""['"](?:localtime|utc)\\?['"]""", re.IGNORECASE)
# How many arguments each date function takes before its modifiers.
_DATE_FUNCTIONS = {"date": 1, "time": 1, "datetime": 1, "julianday": 1, "unixepoch": 1, "strftime": 2}
_MAX_MODIFIERS = 12


@functools.cache
def _plain_connection() -> sqlite3.Connection:
    """A connection whose functions are still SQLite's own."""
    return _native_connect(":memory:")


@functools.cache
def _job_names_a_zone_modifier() -> bool:
    return any(_NAMES_A_ZONE_MODIFIER.search(get(part).decode()) for part in (SCRIPT, CONTEXT))


def _date_function(name: str, *arguments: Any) -> Any:
    """Calls SQLite's own function. Local time is UTC, so a change of zone is replaced by a step of nothing."""
    first = _DATE_FUNCTIONS[name]
    modifiers = ["+0 seconds" if str(given).lower() in _ZONE_MODIFIERS else given for given in arguments[first:]]
    query = f"select {name}({','.join('?' * len(arguments))})"
    return _plain_connection().execute(query, (*arguments[:first], *modifiers)).fetchone()[0]


class _RandomBytes:
    """Fresh bytes, fetched from the host a few thousand at a time."""

    def __init__(self) -> None:
        self._unused = bytearray()

    def take(self, count: int) -> bytearray:
        if len(self._unused) < count:
            self._unused = bytearray(os.urandom(max(count, 4096)))
        taken = self._unused[:count]
        del self._unused[:count]
        return taken


_random_bytes = _RandomBytes()


def _random() -> int:
    # Like SQLite's, it never gives the lowest integer, which abs() cannot take.
    return max(int.from_bytes(_random_bytes.take(8), signed=True), 1 - 2**63)


def _randomblob(size: Any) -> bytearray:
    if not isinstance(size, int):
        size = _plain_connection().execute("select cast(? as integer)", (size,)).fetchone()[0] or 0
    return _random_bytes.take(max(size, 1))


class Cursor(sqlite3.Cursor):
    __slots__ = ()

    def executescript(self, sql_script: str, /) -> Any:
        if isinstance(self.connection, Connection):
            self.connection._prepare_for(sql_script)
        return super().executescript(sql_script)


class Connection(sqlite3.Connection):
    __slots__ = ("_knows_zone_modifiers",)

    def __init__(self, database: Any, *args: Any, **kwargs: Any) -> None:
        is_uri = args[6] if len(args) > 6 else kwargs.get("uri")
        shared = shared_memory_uri(database) if is_uri else None
        # An empty name asks for a temporary file.
        super().__init__(shared or (":memory:" if database in ("", b"") else database), *args, **kwargs)
        if shared:
            # A shared cache reports a lock at once, and no other thread could release one here.
            _sqlite3.Cursor(self).execute("pragma busy_timeout = 0").close()
        self._knows_zone_modifiers = False
        # Large sorts, indexes and temporary tables would otherwise spill into files.
        _sqlite3.Cursor(self).execute("pragma temp_store = memory").close()
        # Without a random device, SQLite's generator gives different jobs the same numbers.
        super().create_function("random", 0, _random)
        super().create_function("randomblob", 1, _randomblob)
        if _job_names_a_zone_modifier():
            self._add_zone_modifiers()

    def _add_zone_modifiers(self) -> None:
        """Replaces the date functions, which in this build give NULL for 'localtime' and 'utc'.

        The replacements are much slower, so a connection gets them only once there is a sign that it needs them.
        """
        self._knows_zone_modifiers = True
        for name, first in _DATE_FUNCTIONS.items():
            for count in range(first + 1, first + _MAX_MODIFIERS + 1):
                super().create_function(name, count, functools.partial(_date_function, name), deterministic=True)

    def _prepare_for(self, sql: object) -> None:
        if isinstance(sql, str) and _NAMES_A_ZONE_MODIFIER.search(sql) and not self._knows_zone_modifiers:
            self._add_zone_modifiers()

    def __call__(self, *args: Any) -> Any:
        """`sqlite3` calls this to compile each statement that is not in its cache."""
        if args:
            self._prepare_for(args[0])
        return super().__call__(*args)

    def cursor(self, factory: Any = Cursor) -> Any:
        return super().cursor(factory)

    def executescript(self, sql_script: str, /) -> Any:
        self._prepare_for(sql_script)
        return super().executescript(sql_script)


@functools.wraps(_native_connect)
def connect(database: Any, *args: Any, **kwargs: Any) -> Any:
    if len(args) < 5:  # The fifth is the factory.
        kwargs.setdefault("factory", Connection)
    return _native_connect(database, *args, **kwargs)


def install() -> None:
    Connection.__module__ = Cursor.__module__ = "sqlite3"
    for module in (sqlite3, sqlite3.dbapi2):
        vars(module).update(connect=staticmethod(connect), Connection=Connection)
