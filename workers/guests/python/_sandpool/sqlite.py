"""Sets up each SQLite connection for an engine that has no random device and no local time."""

import _sqlite3
import functools
import gc
import os
import re
import sqlite3
import sqlite3.dbapi2
import sys
from typing import Any

from _sandpool.sqlite_modifiers import DATE_FUNCTIONS, ZONE_MODIFIERS, may_change_zone
from _sandpool.sqlite_sharing import file_uri, shared_memory_uri

_native_connect = sqlite3.connect
_native_executescript = sqlite3.Cursor.executescript
_MAX_MODIFIERS = 12
_ATTACH = re.compile(r"\battach\b", re.IGNORECASE)


@functools.cache
def _plain_connection() -> sqlite3.Connection:
    """A connection whose functions are still SQLite's own."""
    return _native_connect(":memory:")


def _date_function(name: str, *arguments: Any) -> Any:
    """Calls SQLite's own function. Local time is UTC, so a change of zone is replaced by a step of nothing."""
    first = DATE_FUNCTIONS[name]
    modifiers = ["+0 seconds" if str(given).lower() in ZONE_MODIFIERS else given for given in arguments[first:]]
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

    def forget(self) -> None:
        self._unused.clear()


random_bytes = _RandomBytes()


def _random() -> int:
    # Like SQLite's, it never gives the lowest integer, which abs() cannot take.
    return max(int.from_bytes(random_bytes.take(8), signed=True), 1 - 2**63)


def _randomblob(size: Any) -> bytearray:
    if not isinstance(size, int):
        size = _plain_connection().execute("select cast(? as integer)", (size,)).fetchone()[0] or 0
    return random_bytes.take(max(size, 1))


class Connection(sqlite3.Connection):
    __slots__ = ("_knows_zone_modifiers",)

    def __init__(self, database: Any, *args: Any, **kwargs: Any) -> None:
        self._knows_zone_modifiers = False
        is_uri = args[6] if len(args) > 6 else kwargs.get("uri")
        shared = shared_memory_uri(database) if is_uri else None
        file = None if shared else file_uri(database, bool(is_uri))
        if file and len(args) > 6:
            args = (*args[:6], True, *args[7:])
        elif file:
            kwargs["uri"] = True
        # An empty name asks for a temporary file.
        super().__init__(shared or file or (":memory:" if database in ("", b"") else database), *args, **kwargs)
        if shared:
            # A shared cache reports a lock at once, and no other thread could release one here.
            _sqlite3.Cursor(self).execute("pragma busy_timeout = 0").close()
        # Large sorts, indexes and temporary tables would otherwise spill into files, which are in memory too.
        _sqlite3.Cursor(self).execute("pragma temp_store = memory").close()
        # Without a random device, SQLite's generator gives different jobs the same numbers.
        super().create_function("random", 0, _random)
        super().create_function("randomblob", 1, _randomblob)
        if shared or file:  # Another connection may have made its views and triggers.
            self._add_zone_modifiers()

    def _add_zone_modifiers(self) -> None:
        """Replaces the date functions, which in this build give NULL for 'localtime' and 'utc'.

        The replacements are much slower, so a connection gets them only once its SQL may need them.
        """
        if self._knows_zone_modifiers:
            return
        self._knows_zone_modifiers = True
        for name, first in DATE_FUNCTIONS.items():
            for count in range(first + 1, first + _MAX_MODIFIERS + 1):
                super().create_function(name, count, functools.partial(_date_function, name), deterministic=True)

    def _prepare_for(self, sql: object) -> None:
        # The attribute is missing if `__init__` has not run, and `sqlite3` has its own error for that.
        if not isinstance(sql, str) or getattr(self, "_knows_zone_modifiers", True):
            return
        if may_change_zone(sql) or ("attach" in sql.lower() and _ATTACH.search(sql)):  # A file may have views.
            self._add_zone_modifiers()

    def __call__(self, *args: Any) -> Any:
        """`sqlite3` calls this to compile each statement that is not in its cache."""
        if args:
            self._prepare_for(args[0])
        return super().__call__(*args)

    def deserialize(self, data: Any, /, *, name: str = "main") -> None:
        """The views and triggers in `data` have not passed through this connection as SQL."""
        self._add_zone_modifiers()
        super().deserialize(data, name=name)

    def backup(self, target: sqlite3.Connection, **options: Any) -> None:
        if self._knows_zone_modifiers and isinstance(target, Connection):
            target._add_zone_modifiers()
        super().backup(target, **options)


def _executescript(cursor: sqlite3.Cursor, sql_script: str, /) -> Any:
    if isinstance(cursor.connection, Connection):
        cursor.connection._prepare_for(sql_script)
    return _native_executescript(cursor, sql_script)


@functools.wraps(_native_connect)
def connect(database: Any, *args: Any, **kwargs: Any) -> Any:
    if len(args) < 5:  # The fifth is the factory.
        kwargs.setdefault("factory", Connection)
    return _native_connect(database, *args, **kwargs)


def install() -> None:
    # `Connection.execute` makes plain cursors whatever is overridden, so the method is replaced in the built-in type.
    gc.get_referents(vars(sqlite3.Cursor))[0]["executescript"] = _executescript
    sys._clear_internal_caches()  # type: ignore[attr-defined, unused-ignore]
    Connection.__module__ = "sqlite3"
    for module in (sqlite3, sqlite3.dbapi2):
        vars(module).update(connect=staticmethod(connect), Connection=Connection)
