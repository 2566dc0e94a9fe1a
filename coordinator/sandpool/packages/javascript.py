"""Gathers JavaScript's packages into one `node_modules` folder, laid out as npm would have it.

The guest is given `names`, which it loads, and `native`, the optional dependencies that were left out for their native
code, which it names if loading fails.
"""

import codecs
import re
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import msgspec

from sandpool.model.errors import RejectedError, invalid
from sandpool.model.files import file_and_folder, name_problem
from sandpool.model.limits import MIB
from sandpool.packages.bundle import Bundle

_ROOT = PurePosixPath("/")
_MODULE_SUFFIXES = (".js", ".json", ".ts", ".mjs", ".cjs", ".mts", ".cts")
_UNUSED_SUFFIXES = (".d.ts", ".d.mts", ".d.cts", ".js.map", ".mjs.map", ".cjs.map", ".ts.map")
_NAME = re.compile(r"(@[^/.\0][^/\0]*/)?[^/.@\0][^/\0]*")
_MAX_BYTES = 512 * MIB  # The coordinator holds every file for as long as the pool lasts.


class _Manifest(msgspec.Struct, rename="camel"):
    """The fields of a package.json that say what to gather."""

    name: str = ""
    dependencies: dict[str, object] = {}
    optional_dependencies: dict[str, object] = {}
    peer_dependencies: dict[str, object] = {}


class _Package(NamedTuple):
    folder: Path  # Its real path on the host.
    place: PurePosixPath  # Where a script finds it.
    label: str  # What a message calls it.


def gather(entries: Sequence[str | Path]) -> Bundle:
    """Raises RejectedError, which names the package, if one cannot be used."""
    tree = _Tree()
    try:
        names = [tree.add_entry(Path(entry).absolute()) for entry in entries]
        tree.add_dependencies()
    except OSError as error:
        raise invalid(f"a JavaScript package cannot be read: {error}", "package_unusable") from None
    if clash := file_and_folder(tree.files):
        raise _unusable(repr(clash), "is both a file and a folder")
    names = list(dict.fromkeys(names))
    return Bundle(tree.files, {"names": names, "native": sorted(tree.native)}, names)


def _unusable(label: str, why: str) -> RejectedError:
    return invalid(f"the JavaScript package {label:.400} {why}", "package_unusable")


class _Tree:
    """The files gathered so far, and the packages whose dependencies have yet to be."""

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        self.native: set[str] = set()
        self._sources: dict[PurePosixPath, Path] = {}  # The real path of what is at each place.
        self._waiting: deque[_Package] = deque()
        self._size = 0

    def add_entry(self, path: Path) -> str:
        """Adds what the owner named, and returns the name by which a script imports it."""
        label = repr(str(path))
        if not path.exists():
            raise _unusable(label, "does not exist; give the path of a file or a folder, such as node_modules/lodash")
        is_folder, real = path.is_dir(), path.resolve()
        if is_folder and path.name == "node_modules":
            raise _unusable(
                label, "is a folder of packages; name each that scripts may use, such as node_modules/lodash"
            )
        if path.suffix == ".node" and not is_folder:
            raise _unusable(label, "is native code, which cannot run in the sandbox")
        if not (is_folder or (path.is_file() and path.suffix in _MODULE_SUFFIXES)):
            raise _unusable(label, f"must be a folder, or a file that ends in one of {', '.join(_MODULE_SUFFIXES)}")
        name = _package_name(path, label) if is_folder else path.stem
        if not _NAME.fullmatch(name):
            raise _unusable(label, f"has the name {name!r:.100}, which cannot be imported")
        place = _ROOT / "node_modules" / name
        if place not in self._sources and is_folder:
            self._add_package(_Package(real, place, repr(name)))
        elif place not in self._sources:
            self._sources[place] = real
            self._add_file(f"{place}{path.suffix}", real, label)
        elif self._sources[place] != real:
            raise _unusable(label, f"has the same name, {name!r:.100}, as {str(self._sources[place])!r:.300}")
        return name

    def add_dependencies(self) -> None:
        """Goes breadth first, so that what is put inside a package cannot hide anything from those below it."""
        while self._waiting:
            package = self._waiting.popleft()
            manifest = _read_manifest(package.folder, package.label)
            for name in manifest.dependencies | manifest.optional_dependencies | manifest.peer_dependencies:
                is_needed = name in manifest.dependencies and name not in manifest.optional_dependencies
                self._add_dependency(package, name, is_needed)

    def _add_dependency(self, package: _Package, name: str, is_needed: bool) -> None:
        if not _NAME.fullmatch(name):
            raise _unusable(package.label, f"depends on {name!r:.100}, which is not the name of a package")
        installed = (above / "node_modules" / name for above in (package.folder, *package.folder.parents))
        folder = next((path.resolve() for path in installed if path.is_dir()), None)
        places = (above / "node_modules" / name for above in (package.place, *package.place.parents))
        visible = next((self._sources[place] for place in places if place in self._sources), None)
        if folder is None and visible is None and is_needed:
            raise _unusable(package.label, f"depends on {name!r:.100}, which is not installed; run npm install")
        if folder is None or folder == visible:
            return
        if not is_needed and _native_file(_files_in(folder)):
            self.native.add(name)
            return
        # It goes at the top, where all can share it, unless another version is in the way.
        place = (package.place if visible else _ROOT) / "node_modules" / name
        self._add_package(_Package(folder, place, f"{name!r}, which {package.place.name!r} depends on,"))

    def _add_package(self, package: _Package) -> None:
        files = _files_in(package.folder)
        if native := _native_file(files):
            raise _unusable(package.label, f"needs native code ({native:.200}), which cannot run in the sandbox")
        if not files:
            raise _unusable(package.label, "has no files")
        self._sources[package.place] = package.folder
        self._waiting.append(package)
        for name, path in files.items():
            self._add_file(f"{package.place}/{name}", path, package.label)

    def _add_file(self, place: str, path: Path, label: str) -> None:
        if problem := name_problem(place.removeprefix("/")):
            raise _unusable(label, f"has a file whose path, {place!r:.200}, {problem}")
        self._size += path.stat().st_size
        if self._size > _MAX_BYTES:
            raise _unusable(label, f"takes the packages past {_MAX_BYTES // MIB} MiB in all")
        self.files[place] = path.read_bytes()


def _read_manifest(folder: Path, label: str) -> _Manifest:
    if not (path := folder / "package.json").is_file():
        return _Manifest()
    try:
        fields = msgspec.json.decode(path.read_bytes().removeprefix(codecs.BOM_UTF8), type=dict[str, object])
        # Some old packages write an empty list, or null, for no dependencies.
        return msgspec.convert({key: value for key, value in fields.items() if value}, _Manifest)
    except (ValueError, RecursionError) as error:
        raise _unusable(label, f"has a package.json that cannot be used: {error}") from None


def _package_name(folder: Path, label: str) -> str:
    """An installed package is known by its folder, which differs from its own name if it has an alias."""
    if folder.parent.name == "node_modules":
        return folder.name
    if folder.parent.name.startswith("@") and folder.parent.parent.name == "node_modules":
        return f"{folder.parent.name}/{folder.name}"
    return _read_manifest(folder, label).name or folder.resolve().name


def _files_in(folder: Path) -> dict[str, Path]:
    """Returns a package's own files by their relative paths. `folder` is a real path."""
    return {path.relative_to(folder).as_posix(): path for path in _walk(folder, folder)}


def _walk(folder: Path, top: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name.endswith(_UNUSED_SUFFIXES) or path == top / "node_modules":
            continue
        if path.is_symlink():
            # Any script can read what is gathered, so a link must not bring in a dot file or one from elsewhere.
            real = path.resolve() if path.is_file() else None
            if real and real.is_relative_to(top) and not any(part[0] == "." for part in real.relative_to(top).parts):
                yield path
        elif path.is_dir():
            yield from _walk(path, top)
        elif path.is_file():
            yield path


def _native_file(files: dict[str, Path]) -> str | None:
    return next((name for name in files if name.endswith(".node") or name == "binding.gyp"), None)
