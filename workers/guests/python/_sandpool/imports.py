"""Imports from the script's file system, in CPython's order: its own folder, the standard library, then packages."""

import os
import sys
import zipimport
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import FileFinder, ModuleSpec, PathFinder, SourceFileLoader, SourcelessFileLoader
from pathlib import Path
from types import ModuleType

from _sandpool import api
from _sandpool.files import WORKING_FOLDER

SITE_PACKAGES = "/site-packages"
# CPython imports these before it runs a script, so no file takes their place.
_NEVER_SHADOWED = {"__main__", "encodings", "_sandpool", "wit_world"}

_hidden: dict[str, ModuleType] = {}


def _is_source(path: str) -> bool:
    """Whether this file is one of the job's sources too. Then it is data, which happens to be called types.py."""
    if not (api.aliases and os.path.isfile(path)):  # noqa: PTH113
        return False
    content = Path(path).read_bytes()
    return any(api.read_bytes(alias) == content for alias in api.aliases)


def find_before_library(name: str) -> ModuleSpec | None:
    """Finds a module of the script's own that has the name of one in the standard library."""
    spec = PathFinder.find_spec(name, [folder for folder in sys.path if not str(folder).startswith(SITE_PACKAGES)])
    # A folder with no `__init__.py` has no origin, and comes last of all.
    return spec if spec and spec.origin and not _is_source(spec.origin) else None


def _can_be_shadowed(name: str) -> bool:
    origin = getattr(getattr(sys.modules[name], "__spec__", None), "origin", None)
    is_own = str(origin).startswith(f"{WORKING_FOLDER}/")  # An earlier cell has imported it.
    return name not in _NEVER_SHADOWED and origin not in ("built-in", "frozen") and not is_own


def hide_shadowed_modules() -> None:
    """Makes `import statistics` find the job's own statistics.py, though the image has imported the standard one."""
    for entry in os.listdir(WORKING_FOLDER):  # noqa: PTH208
        name = entry.removesuffix(".py")
        if name in sys.modules and _can_be_shadowed(name) and find_before_library(name):
            for inner in [each for each in sys.modules if each.partition(".")[0] == name]:
                _hidden[inner] = sys.modules.pop(inner)


@contextmanager
def library_only() -> Iterator[None]:
    """Keeps the script's modules from taking the place of those that `traceback` imports."""
    path, own = sys.path, {name: sys.modules[name] for name in _hidden if name in sys.modules}
    sys.modules.update(_hidden)
    sys.path = []
    try:
        yield
    finally:
        sys.path = path
        for name in _hidden:
            sys.modules.pop(name, None)
        sys.modules.update(own)


def install() -> None:
    sys.meta_path.append(PathFinder)
    # The usual hook would also try to load native extensions.
    from_folders = FileFinder.path_hook((SourceFileLoader, [".py"]), (SourcelessFileLoader, [".pyc"]))
    sys.path_hooks[:] = [zipimport.zipimporter, from_folders]
    sys.path[:] = [WORKING_FOLDER]
    sys.path_importer_cache.clear()
    sys.dont_write_bytecode = True
