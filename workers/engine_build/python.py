"""CPython, started by componentize-py and then flattened from a component into one core module.

As a core module, its memory can be restored page by page and its input copied straight in. That makes a small job
about ten times cheaper than a new component instance does, and leaves it with the same few imports as the others.
"""

import importlib.metadata
import importlib.resources
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from engine_build.compiling import GLUE_BYTES, Program, compile_program
from engine_build.linking import GUESTS, Built, assemble, link, notices, with_resettable_heap
from engine_build.packages import Files
from engine_build.steps import cached, run
from engine_build.wasm import FUNCTION, Import, Module, core_modules
from sandpool_workers.wire.buffer import WASM_PAGE

EXTENSION_SUFFIX = ".cpython-314-wasm32-wasi.so"
_INTERPRETER = "libpython3.14.so"
_BINDINGS = "libcomponentize_py_bindings.so"
_ALLOCATOR = ("malloc", "calloc", "realloc", "free")
_FILES_STACK_BYTES = 32 << 10
_HASH_SEED_DATA_BYTES = 32


class Addition(NamedTuple):
    """What makes another engine of this one. Its native modules are linked in, with the interpreter's allocator."""

    name: str
    files: Files  # They are put beside the package `_sandpool`.
    parts: dict[str, Module]
    replacing: Callable[[str, str], str | None]  # Given a library and a function, the part that replaces it, if any.


_NOTHING = Addition("CPython", {}, {}, lambda library, function: None)


def _guest_files() -> dict[str, bytes]:
    guest = GUESTS / "python"
    files = {str(p.relative_to(guest)): p.read_bytes() for p in (guest / "guest.wit", *guest.glob("_sandpool/*.py"))}
    hash_seed = assemble("CPython's hash seed", (guest / "hash_seed.wat").read_text())
    files[f"hash_seed{EXTENSION_SUFFIX}"] = hash_seed.as_shared_library(_HASH_SEED_DATA_BYTES)
    tzdata = importlib.resources.files("tzdata")
    for zone in tzdata.joinpath("zones").read_text().split():
        files[f"zones/{zone}"] = tzdata.joinpath("zoneinfo", *zone.split("/")).read_bytes()
    return dict(sorted(files.items()))


def _component(addition: Addition) -> bytes:
    files = _guest_files() | addition.files

    def make() -> bytes:
        with tempfile.TemporaryDirectory() as name:
            for relative, content in files.items():
                (path := Path(name, relative)).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            command = [sys.executable, "-c", "import componentize_py; componentize_py.script()"]
            arguments = "-d guest.wit -w guest componentize -p . _sandpool.app -o out.wasm"
            run([*command, *arguments.split()], Path(name))
            return Path(name, "out.wasm").read_bytes()

    version = importlib.metadata.version("componentize-py")
    return cached(f"starting {addition.name}", [repr((version, list(files))).encode(), *files.values()], make)


def build(addition: Addition = _NOTHING) -> Built:
    named = core_modules(_component(addition))
    # `main` holds the started interpreter's memory and every address; `__init` fills the function table.
    libraries = {name: module for name, module in named.items() if name.endswith(".so")}
    libraries["libc.so"] = with_resettable_heap("libc", bytes(libraries["libc.so"]))
    parts = {"engine": named["main"], **libraries, "__init": named["__init"]}
    glue = assemble("CPython glue", (GUESTS / "python/glue.wat").read_text())
    replaced = {export.name for export in glue.exports()}
    base = named["main"].add_memory(GLUE_BYTES // WASM_PAGE) * WASM_PAGE
    posix = compile_program("CPython's file system", Program("python", {}, [], {}, [], _FILES_STACK_BYTES, base))
    file_calls = set(posix.own_functions())
    libm = assemble("CPython libm", (GUESTS / "python/libm.wat").read_text())
    corrected = {export.name for export in libm.exports()}
    addresses = {export.name for export in named["main"].exports()}
    defined_by = {function: name for name, module in libraries.items() for function in module.own_functions()}

    parts["posix"] = posix
    for name, part in parts.items():

        def source_of(entry: Import, name: str = name) -> tuple[str, str]:
            if entry.module.startswith("wasi:clocks/"):
                return "wasi", f"{entry.module.removeprefix('wasi:clocks/').partition('@')[0]}.{entry.name}"
            if entry.module.startswith("wasi"):
                return "wasi", entry.name if entry.name.startswith("get-") else "denied"
            if entry.kind == FUNCTION and entry.name in corrected:
                # This covers `__init` too, so that a call through a function pointer gets the correction.
                return "libm", entry.name
            if entry.kind == FUNCTION and entry.name in _ALLOCATOR and name in (_INTERPRETER, "__init"):
                return "posix", f"small_{entry.name}"
            if entry.kind == FUNCTION and name.endswith(EXTENSION_SUFFIX):
                if replacing := addition.replacing(name, entry.name):
                    return replacing, entry.name
                if entry.name in _ALLOCATOR:
                    return "posix", f"small_{entry.name}"
                if entry.name in file_calls:
                    return "posix", entry.name
            # Only SQLite calls `read` through a function pointer, and sqlite.c says why it needs one of its own.
            if entry.kind == FUNCTION and entry.name == "read" and name == "__init":
                return "posix", "sqlite_read"
            # SQLite calls these through function pointers, and the bindings call some that guest.wit declares.
            if entry.kind == FUNCTION and entry.name in file_calls and name in (_INTERPRETER, "__init", _BINDINGS):
                return "posix", entry.name
            if entry.module != "env" and not entry.module.startswith("GOT."):
                return entry.module, entry.name
            if entry.kind != FUNCTION:
                own = f"{name}:{entry.name.removeprefix('__') if entry.name.endswith('_base') else entry.name}"
                return "engine", own if own in addresses else entry.name
            if name == _INTERPRETER and entry.name in replaced:
                return "glue", entry.name
            if name == "posix" and entry.name not in defined_by:
                # The compiler calls helpers of its own for some arithmetic, and each would become a trap.
                raise ValueError(f"the C files call {entry.name}, which none of CPython's libraries defines")
            return defined_by.get(entry.name, "undefined"), entry.name

        part.rewire(source_of)
    parts |= {"libm": libm, **addition.parts}
    licenses = notices("cpython", "cpython-incorporated", "musl", "wasi-libc", "rust-crates", "unicode")
    licenses |= notices("expat", "hacl", "libmpdec", "mimalloc", "sqlite", "zlib")
    for package in ("componentize-py", "tzdata"):
        texts = [f.read_binary() for f in importlib.metadata.files(package) or () if f.name.startswith("LICENSE")]
        licenses[package] = b"\n".join(texts)
    expression = (
        "PSF-2.0 AND Apache-2.0 AND MIT AND BSD-2-Clause AND BSD-3-Clause AND CC0-1.0 AND ISC AND Unicode-3.0 AND Zlib"
    )
    return Built("cpython", "3.14.0", expression, link(addition.name, glue, parts), licenses)
