"""Imports the owner's packages once, and leaves the interpreter fit to be the image of every later job.

sandpool/packages/python.py gathers their files, and says what to import.
"""

import atexit
import contextlib
import gc
import importlib
import io
import linecache
import logging
import os
import sqlite3
import sys
import weakref
from typing import Any

from _sandpool import dateutil_zones, generators, heap, package_rehearsals, sqlite, streams
from _sandpool.imports import SITE_PACKAGES

names: list[str] = []  # what a script can import


class _Refusal(Exception):
    """Says why a package cannot be used."""


class _Importer:
    """Imports packages, and learns which of them can do without their native modules, which were left out.

    It is the last finder in `sys.meta_path` meanwhile, so it sees each module that was looked for in vain.
    """

    def __init__(self) -> None:
        self._missed: set[str] = set()  # by the latest import
        self._spared: set[str] = set()  # by the imports that succeeded all the same

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        self._missed.add(name)

    def _attempt(self, module: str) -> str | None:
        """Imports a module, and returns what went wrong, if anything."""
        self._missed.clear()
        try:
            importlib.import_module(module)
        except MemoryError:
            raise
        except BaseException as error:
            return f"`import {module}` raised {type(error).__name__}: {' '.join(str(error).split()):.300}"
        self._spared |= self._missed
        return None

    def _refuse_if_any(self, package: dict[str, Any], native: set[str]) -> None:
        if native:
            raise _Refusal(f"{package['name']} needs native code ({min(native)}), which cannot run here")

    def load(self, package: dict[str, Any]) -> None:
        native = set(package["native"])
        for module in package["modules"]:
            if package["isPath"] and module in sys.stdlib_module_names:
                raise _Refusal(f"{package['name']} has a module {module}, as the standard library does; rename it")
            if problem := self._attempt(module):
                self._refuse_if_any(package, native & self._missed)
                cause = f" without its native code ({min(native)})" if native - self._spared else ""
                raise _Refusal(f"{package['name']} cannot be imported{cause}: {problem}")
        needed = native - self._spared
        for module in package["submodules"]:
            parent, _, name = module.rpartition(".")
            # Importing a submodule would replace whatever else its package has under that name. If one fails for any
            # reason but native code, a script that imports it gets the error.
            if name not in getattr(sys.modules.get(parent), "__dict__", ()) and self._attempt(module):
                self._refuse_if_any(package, needed & self._missed)
        if native.isdisjoint(self._spared):
            self._refuse_if_any(package, native)


def _close_files() -> None:
    """A later job uses the same descriptors for files of its own, which a package must not then read or write."""
    for found in gc.get_objects():
        if issubclass(type(found), logging.FileHandler):
            found.stream = None  # It opens its file again for the next record.
        with contextlib.suppress(ValueError, sqlite3.Error):  # It is closed already.
            if issubclass(type(found), io.FileIO) and found.fileno() > 2:
                found.close()
            elif issubclass(type(found), sqlite3.Connection):
                paths = [row[2] for row in found.execute("pragma database_list")]
                if any(map(os.path.isfile, paths)):
                    found.close()


def _forget_job() -> None:
    _close_files()
    atexit._clear()
    finalize: Any = weakref.finalize
    finalize._registered_with_atexit = False
    for details in finalize._registry.values():
        details.atexit = False
    try:
        sys.stdin.reconfigure(newline=None)  # type: ignore[union-attr]
    except (ValueError, AttributeError):  # A package has read it, closed it or replaced it.
        streams.open_stdin()
    if tempfile := sys.modules.get("tempfile"):
        vars(tempfile).update(_name_sequence=None)
    sqlite.random_bytes.forget()
    generators.unseed_shared()
    for folder in [each for each in sys.path_importer_cache if not each.startswith(SITE_PACKAGES)]:
        del sys.path_importer_cache[folder]
    if metadata := sys.modules.get("importlib.metadata"):
        metadata.MetadataPathFinder.invalidate_caches()
    linecache.clearcache()


def load(loading: dict[str, Any]) -> str | None:
    """Returns why a package is refused, or None if all are loaded."""
    sys.path += loading["folders"]
    names[:] = dict.fromkeys([*names, *loading["names"]])
    importer = _Importer()
    sys.meta_path.append(importer)
    try:
        for package in loading["packages"]:
            importer.load(package)
    except _Refusal as refusal:
        return str(refusal)
    sys.meta_path.remove(importer)
    dateutil_zones.install()
    package_rehearsals.run()
    streams.flush()
    _forget_job()
    heap.make_code_immortal()
    heap.freeze()
    return None
