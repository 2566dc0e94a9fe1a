"""Keeps the standard library and the time zones in memory, since a job's file system does not hold them."""

import importlib
import importlib.machinery
import importlib.util
import io
import marshal
import os
import sys
import zlib
import zoneinfo
from collections.abc import Sequence
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from _sandpool import imports

# These cost a script nothing to import. Any other is unpacked when a script asks for it.
PRELOADED = """
    _strptime argparse array asyncio base64 bisect calendar collections contextlib copy csv dataclasses datetime decimal
    difflib encodings.ascii encodings.cp1252 encodings.idna encodings.latin_1 encodings.unicode_escape encodings.utf_16
    encodings.utf_8_sig enum fractions functools hashlib heapq html html.parser ipaddress itertools json logging math
    operator pathlib pprint random re sqlite3 statistics string struct textwrap time tomllib traceback typing
    unicodedata urllib.parse uuid warnings xml.etree.ElementTree zlib
"""
_USELESS = {
    "antigravity",
    "ensurepip",
    "idlelib",
    "pydoc_data",
    "site-packages",
    "tkinter",
    "turtle",
    "turtledemo",
    "venv",
}

_modules: dict[str, tuple[str, bytes]] = {}  # the path that it had, and its compressed bytecode
_native: dict[str, str] = {}  # The path that each native module had, by which the engine's `dlopen` knows it.
_zones: dict[str, bytes] = {}


class Library:
    """A finder and loader for `sys.meta_path`."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name in _native:
            return importlib.util.spec_from_file_location(name, _native[name])
        if name not in _modules:
            return None
        if path is None and (own := imports.find_before_library(name)):
            return own
        origin = _modules[name][0]
        spec = importlib.machinery.ModuleSpec(name, cls, origin=origin, is_package=origin.endswith("__init__.py"))  # type: ignore[arg-type]
        spec.has_location = True
        return spec

    @staticmethod
    def create_module(spec: importlib.machinery.ModuleSpec) -> None:
        return None

    @staticmethod
    def get_code(name: str) -> CodeType:
        code: CodeType = marshal.loads(zlib.decompress(_modules[name][1]))
        return code

    # This runs what `get_code` returns. `warnings` skips the frames of importlib's own function, so a module that warns
    # as it is imported names the script's line, and the warning is shown.
    exec_module: Any = classmethod(importlib.machinery.SourceFileLoader.exec_module)  # type: ignore[arg-type]


def open_zone(key: str) -> io.BytesIO:
    if key not in _zones:
        raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {key}")
    return io.BytesIO(zlib.decompress(_zones[key]))


def _pack(root: Path) -> None:
    for path in sorted(root.rglob("*.py")):
        parts = path.relative_to(root).with_suffix("").parts
        if parts[0] not in _USELESS and not parts[0].startswith("config-"):
            code = compile(path.read_bytes(), str(path), "exec", dont_inherit=True)
            _modules[".".join(parts).removesuffix(".__init__")] = str(path), zlib.compress(marshal.dumps(code))


def add(root: Path) -> None:
    """Adds the modules in a folder of the build's, native ones included."""
    _pack(root)
    for path in root.rglob("*.so"):
        _native[".".join(path.relative_to(root).parts).partition(".cpython-")[0]] = str(path)


def install() -> None:
    _pack(Path("/python"))
    zones = Path(__file__).parent.parent / "zones"
    _zones.update((str(p.relative_to(zones)), zlib.compress(p.read_bytes())) for p in zones.rglob("*") if p.is_file())
    zoneinfo.reset_tzpath(())
    vars(sys.modules["zoneinfo._common"])["load_tzdata"] = open_zone
    vars(zoneinfo)["available_timezones"] = lambda: set(_zones)
    for name in PRELOADED.split():
        importlib.import_module(name)
    sys.meta_path[:] = [importlib.machinery.BuiltinImporter, importlib.machinery.FrozenImporter, Library]
    os.environ.clear()
