"""Builds JavaScript's library: the modules and data that the engine loads only when a script first needs them.

Each folder of guests/javascript/library is a group, and the file of the same name here pins the packages that it uses.
Every .js file in a group becomes one module. The code that it imports from packages is bundled into it, whereas its
imports of our other files, and of Node's modules, stay as calls of `require`.
"""

import importlib
import json
import re
import struct
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from engine_build.linking import GUESTS
from engine_build.packages import Files, Package, fetch, node_command, unpack
from engine_build.steps import cached, run

ESBUILD = Package("npm", "esbuild-wasm@0.28.2", "61594de12ce998652be2aa0ab72dda54bfa49407fb37ee3464468a2aac306baa")
_SOURCES = GUESTS / "javascript/library"
_MAX_NAME_BYTES = 255
_ENTRY = struct.Struct("<4I")


class Group(NamedTuple):
    """What a group needs besides its own files.

    Attributes:
        packages: The npm packages that it uses, with all that they depend on.
        generate: Makes further entries, by name, from the files of each package. One whose name ends in .js is a
            CommonJS module, and any other is data.
        replace: Gives new contents for files of the packages, by NAME/PATH, which are bundled in their place.
    """

    packages: Sequence[Package] = ()
    generate: Callable[[dict[str, Files]], Files] = lambda packages: {}
    replace: Callable[[dict[str, Files]], Files] = lambda packages: {}


class Library(NamedTuple):
    entries: Files
    notices: dict[str, bytes]
    licenses: set[str]  # The SPDX names that its packages declare.


def _write(files: Files, folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _run_script(step: str, script: str, files: Files, packages: Sequence[Package] = ()) -> Files:
    """Runs a script from this folder under Node, beside these files and packages, and returns what it put in out/."""
    files = {script: Path(__file__).with_name(script).read_bytes(), **files}

    def make() -> bytes:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name).resolve()
            for package in packages:
                _write(unpack(fetch(package)), folder / "node_modules" / package.name)
            _write(files, folder)
            run([*node_command("node"), script], folder)
            made = (path for path in sorted((folder / "out").rglob("*")) if path.is_file())
            return pack({str(path.relative_to(folder / "out")): path.read_bytes() for path in made})

    return _unpacked(cached(step, [json.dumps([packages, list(files)]).encode(), *files.values()], make))


def _build_group(name: str, engine: bytes) -> Library:
    group: Group = importlib.import_module(f"{__name__}.{name}").GROUP
    ours = {f"in/{path.relative_to(_SOURCES)}": path.read_bytes() for path in sorted((_SOURCES / name).rglob("*.js"))}
    packages = {package.name: unpack(fetch(package)) for package in group.packages}
    ours |= {f"node_modules/{path}": content for path, content in group.replace(packages).items()}
    entries = _run_script(f"bundling {name}", "bundle.cjs", ours, [ESBUILD, *group.packages])
    entries |= group.generate(packages)
    modules = {f"in/{entry}": source for entry, source in entries.items() if entry.endswith(".js")}
    entries |= _run_script(f"compiling {name}", "compile.cjs", {"engine.wasm": engine, **modules})
    notices, licenses = {}, set()
    for package, files in packages.items():
        texts = [text for file, text in files.items() if file.lower().startswith(("license", "licence", "copying"))]
        if not texts:
            raise ValueError(f"{package} carries no licence")
        notices[package.removeprefix("@").replace("/", "-")] = b"\n".join(texts)
        licenses |= set(re.findall(r"[\w.+-]+", json.loads(files["package.json"])["license"])) - {"AND", "OR"}
    return Library(entries, notices, licenses)


def build(engine: bytes) -> Library:
    """`engine` is QuickJS before it is linked, which compiles the modules to its own bytecode."""
    library = Library({}, {}, set())
    for folder in sorted(_SOURCES.glob("*/")):
        group = _build_group(folder.name, engine)
        library.entries.update(group.entries)
        library.notices.update(group.notices)
        library.licenses.update(group.licenses)
    return library


def pack(entries: Files) -> bytes:
    """Lays out the entries for guests/javascript/library.c.

    First comes their count, then a table in the order of their names, and then the bytes that it points to. Each row of
    the table has the offset and the length of a name, and of its content. Every number has 32 bits.
    """
    table, data = [struct.pack("<I", len(entries))], []
    at = 4 + len(entries) * _ENTRY.size
    for name, content in sorted((name.encode(), content) for name, content in entries.items()):
        if len(name) > _MAX_NAME_BYTES:
            raise ValueError(f"the name {name!r} is too long")
        table.append(_ENTRY.pack(at, len(name), at + len(name), len(content)))
        data += [name, content]
        at += len(name) + len(content)
    return b"".join(table + data)


def _unpacked(packed: bytes) -> Files:
    rows = _ENTRY.iter_unpack(packed[4 : 4 + int.from_bytes(packed[:4], "little") * _ENTRY.size])
    return {packed[name : name + length].decode(): packed[at : at + size] for name, length, at, size in rows}
