"""Patches an engine's C source, and compiles it with our glue into one module, using the clang inside `ziglang`."""

import hashlib
import importlib.metadata
import os
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from engine_build.linking import GUESTS
from engine_build.packages import Files
from engine_build.steps import cached, run, zig_caches
from engine_build.wasm import Module
from sandpool_workers.wire import buffer
from sandpool_workers.wire import files as file_limits

PATCHES = Path(__file__).parent / "patches"

_TARGET = "-target wasm32-wasi -mcpu=lime1+simd128 -O3 -g0"
_COMMON_FLAGS = "-DNDEBUG -D_GNU_SOURCE -D_WASI_EMULATED_SIGNAL -Dacosh(x)=checked_acosh(x) -Iguests -Igenerated"
_OUR_FLAGS = "-std=gnu23 -Wall -Wextra -Werror"
_UPSTREAM_FLAGS = "-w"
GLUE_BYTES = 2 * buffer.WASM_PAGE  # The room for the data and the stack of a program that has a `base`.


class Program(NamedTuple):
    """What to compile. The build's folder has `source/`, `generated/` and `guests/`, and flags may name them."""

    language: str  # It names the engine's folder in guests/ and in patches/.
    source: Files  # The engine's own, before it is patched.
    units: Sequence[str]  # Those of its files that are compiled. All of our own C files are.
    generated: Files
    flags: Sequence[str]
    stack_bytes: int
    # This is set for glue that joins an engine which came compiled. It shares that engine's memory and C library, and
    # keeps its own data and stack from this address on.
    base: int | None = None


def _constants_header() -> bytes:
    groups = {"PART": buffer.Part, "CHANNEL": buffer.Channel, "FLAG": buffer.Flag}
    constants = {f"{prefix}_{member.name}": member.value for prefix in groups for member in groups[prefix]}
    constants |= {name: value for name, value in vars(file_limits).items() if name.startswith("MAX_")}
    constants["FILE_LIST_ROOM"] = buffer.FILE_LIST_ROOM
    return "".join(f"#define {name} {value}\n" for name, value in constants.items()).encode()


def _files(program: Program) -> Files:
    folders = ("files", program.language, *(["libc"] if program.base is None else []))
    ours = [GUESTS / "host.h", *(path for folder in folders for path in (GUESTS / folder).glob("*.[ch]"))]
    generated = {"constants.h": _constants_header(), **program.generated}
    return {
        **{f"source/{name}": content for name, content in program.source.items()},
        **{f"generated/{name}": content for name, content in generated.items()},
        **{f"guests/{path.relative_to(GUESTS)}": path.read_bytes() for path in sorted(ours)},
        **{f"patches/{path.name}": path.read_bytes() for path in sorted(PATCHES.glob(f"{program.language}/*.patch"))},
    }


def lay_out(program: Program, folder: Path) -> None:
    """Writes everything that is compiled into this folder, with the patches applied in the order of their names."""
    for name, content in _files(program).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    for path in sorted(folder.glob("patches/*.patch")):
        # This needs a process of its own, since patch_ng works in the current folder and engines are built in threads.
        run([sys.executable, "-m", "patch_ng", path], folder / "source")


def _zig(arguments: Sequence[str], folder: Path, output: str) -> bytes:
    run([sys.executable, "-m", "ziglang", *arguments, "-o", output], folder, **zig_caches(folder))
    return (folder / output).read_bytes()


def compile_program(step: str, program: Program) -> Module:
    files = _files(program)
    units = {f"source/{name}": _UPSTREAM_FLAGS for name in program.units}
    for name in files:
        if name.startswith("guests/") and name.endswith(".c"):
            # Without this flag, clang would turn the body of a function such as calloc into a call of itself.
            units[name] = _OUR_FLAGS + " -fno-builtin" * name.startswith("guests/libc/")
    cc = f"cc {_TARGET}{' -flto' * (program.base is None)}"
    flags = [*cc.split(), *_COMMON_FLAGS.split(), *program.flags]
    if program.base is None:
        # Zig puts the stack first in memory, so that running off its end traps, and cannot write over anything.
        link_flags = f"{cc} -mexec-model=reactor -Wl,-z,stack-size={program.stack_bytes} -Wl,--export=__stack_pointer"
    else:
        link_flags = "wasm-ld --no-entry --import-memory --import-undefined --no-stack-first"
        link_flags += f" --global-base={program.base} -z stack-size={program.stack_bytes}"
        link_flags += f" --initial-memory={program.base + GLUE_BYTES}"

    compiler = repr((importlib.metadata.version("ziglang"), flags)).encode()

    def make() -> bytes:
        with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(os.cpu_count()) as threads:
            lay_out(program, folder := Path(name))
            # Each unit is cached by itself, so that a change to one file does not compile all the others again.
            includable = sorted(name for name in files if name not in units and not name.startswith("patches/"))
            headers = hashlib.sha256(b"".join((folder / name).read_bytes() for name in includable)).digest()

            def compile_unit(unit: str) -> None:
                inputs = [compiler, headers, f"{unit} {units[unit]}".encode(), (folder / unit).read_bytes()]
                make = partial(_zig, [*flags, *units[unit].split(), "-c", unit], folder, f"{unit}.o")
                (folder / f"{unit}.o").write_bytes(cached("object", inputs, make, quiet=True))

            list(threads.map(compile_unit, units))
            return _zig([*link_flags.split(), *(f"{unit}.o" for unit in units)], folder, "engine.wasm")

    settings = repr((units, link_flags, list(files))).encode()
    return Module(cached(f"compiling {step}", [compiler, settings, *files.values()], make))
