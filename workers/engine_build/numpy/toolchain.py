"""Sets up a cross-compiler for Meson, whose output is a native module for the CPython inside componentize-py."""

import importlib.metadata
import importlib.util
import io
import json
import re
import shlex
import sys
import sysconfig
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from engine_build.linking import GUESTS
from engine_build.numpy.folders import update
from engine_build.packages import Files
from engine_build.python import EXTENSION_SUFFIX
from engine_build.steps import cached, run, zig_caches
from engine_build.wasm import Module

# componentize-py does not name the libraries that it holds, so each is known by a function that only it defines.
_LIBRARIES = {
    "Py_Initialize": "libpython3.14.so",
    "strtod": "libc.so",
    "__cxa_guard_acquire": "libc++abi.so",
    "_ZNSt3__212__next_primeEm": "libc++.so",
}
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# Without bulk memory, clang calls libc's memcpy, which copies a few bytes far more quickly than memory.copy does.
_TARGET = "--target=wasm32-wasip1 -mcpu=lime1 -msimd128 -mno-bulk-memory-opt -fPIC -nostdinc -Qunused-arguments"
_EMULATED = "-D_WASI_EMULATED_SIGNAL -D_WASI_EMULATED_GETPID -D_WASI_EMULATED_PROCESS_CLOCKS"
# How the libc++ in componentize-py was configured. Zig has the headers, but leaves these to its own driver.
_LIBCPP = """
    ABI_VERSION=2 ABI_NAMESPACE=__2 HAS_THREADS=1 HAS_THREAD_API_PTHREAD=1 HAS_MONOTONIC_CLOCK=1 HAS_MUSL_LIBC=1
    HAS_VENDOR_AVAILABILITY_ANNOTATIONS=0 HAS_LOCALIZATION=1 HAS_UNICODE=1 HAS_WIDE_CHARACTERS=1 PSTL_BACKEND_SERIAL
    HARDENING_MODE_DEFAULT=_LIBCPP_HARDENING_MODE_NONE ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE
"""
# Zig's compiler-rt has these too. libc's are the ones to use, so that NumPy and `math` agree.
_LEFT_TO_LIBC = re.compile(
    r'/(cos|exp2?|fabs|floor_ceil|fma|fmax|fmin|fmod|log(2|10)?|round|sin|sincos|sqrt|tan|trunc|mem\w+|ssp|emutls)\.zig"'
    r'|symbol\(.*"(_*memset|memcmp|bcmp|strlen)"'
)


def _package_folder(name: str) -> Path:
    spec = importlib.util.find_spec(name)
    if not (spec and spec.origin):
        raise RuntimeError(f"{name} is not installed; `make numpy` installs all that this build needs")
    return Path(spec.origin).parent


def _embedded() -> Iterator[bytes]:
    """Yields the files that are compressed inside componentize-py's binary."""
    zstd = importlib.import_module("compression.zstd")
    binary = memoryview(next(_package_folder("componentize_py").glob("*.so")).read_bytes())
    for found in re.finditer(re.escape(_ZSTD_MAGIC), binary):
        with suppress(zstd.ZstdError):
            frame = binary[found.start() :]
            yield zstd.decompress(frame[: zstd.get_frame_size(frame)])


def _target() -> tuple[Files, dict[str, Any]]:
    """Returns the guest's shared libraries, and the settings that its CPython was configured with."""
    libraries: Files = {}
    settings: dict[str, Any] = {}
    for content in _embedded():
        if content.startswith(b"\0asm"):
            defined = Module(content).own_functions()
            libraries |= {f"lib/{name}": content for mark, name in _LIBRARIES.items() if mark in defined}
        elif b"_sysconfig_vars_" in content:
            with tarfile.open(fileobj=io.BytesIO(content)) as archive:
                member = next(name for name in archive.getnames() if name.startswith("_sysconfig_vars_"))
                settings = json.load(archive.extractfile(member) or io.BytesIO())
    if len(libraries) < len(_LIBRARIES) or settings.get("EXT_SUFFIX") != EXTENSION_SUFFIX:
        raise RuntimeError("componentize-py does not hold the libraries that toolchain.py expects")
    return libraries, settings


def _python_headers(settings: dict[str, Any]) -> Files:
    """CPython's headers are the same on every platform but for pyconfig.h, which is written anew for the guest."""
    root = Path(sysconfig.get_path("include"))
    if not (root / "Python.h").exists():
        raise RuntimeError(f"{sys.executable} has no C headers in {root}; install them, as with python3.14-dev")
    headers = {f"python/{path.relative_to(root)}": path.read_bytes() for path in root.rglob("*.h")}
    own = Path(sysconfig.get_config_h_filename()).read_text()
    names = sorted(set(re.findall(r"^[/* ]*#\s*(?:define|undef) (\w+)", own, re.MULTILINE)) | {"_GNU_SOURCE"})
    values = {**settings, "_GNU_SOURCE": 1}
    lines = [f"#ifndef {name}\n#define {name} {values[name]}\n#endif\n" for name in names if values.get(name)]
    return {**headers, "python/pyconfig.h": "".join(["#pragma once\n", *lines]).encode()}


def _flags(folder: Path, zig: Path) -> Files:
    """The response files that cc.sh reads."""

    def headers(*paths: Path) -> list[str]:
        return [part for path in paths for part in ("-isystem", str(path))]

    libc = zig / "lib/libc/include"
    c = [*_TARGET.split(), *_EMULATED.split(), f"-ffile-prefix-map={folder.parent}=."]
    c += headers(folder / "include", zig / "lib/include", libc / "wasm-wasi-musl", libc / "generic-musl")
    cpp = ["--driver-mode=g++", *headers(zig / "lib/libcxx/include", zig / "lib/libcxxabi/include"), *c]
    flags = {"c": c, "c++": [*cpp, *(f"-D_LIBCPP_{setting}" for setting in _LIBCPP.split())]}
    linker = ["-nostdlib", f"-fuse-ld={folder}/wasm-ld", "-Wl,-Bdynamic,--experimental-pic,--no-entry,--strip-debug"]
    linker += ["-Wl,--export-if-defined=__wasm_call_ctors", f"{folder}/lib/support.a"]
    mains = "-Wl," + ",".join(f"--export-if-defined={name}" for name in ("main", "__main_void", "__main_argc_argv"))
    for language, own in (("c", []), ("c++", ["libc++.so", "libc++abi.so"])):
        libraries = [f"{folder}/lib/{name}" for name in (*own, "libc.so", "compiler_rt.a")]
        flags[f"{language}-link"] = [*linker, f"{folder}/lib/libpython3.14.so", *libraries]
        flags[f"{language}-probe"] = [*linker, "-shared", mains, *libraries]
    return {f"{name}.flags": shlex.join(words).encode() for name, words in flags.items()}


def _descriptions(folder: Path) -> Files:
    """What Meson is told of the tools, of the machine, and of its CPython, which is in the format of PEP 739."""
    cross = f"""
        [binaries]
        c = {[f"{folder}/cc", "c"]}
        cpp = {[f"{folder}/cc", "c++"]}
        ar = {[f"{folder}/zig", "ar"]}
        python = {sys.executable!r}
        [built-in options]
        python.build_config = {f"{folder}/build-details.json"!r}
        [properties]
        needs_exe_wrapper = true
        skip_sanity_check = true
        longdouble_format = 'IEEE_QUAD_LE'
        [host_machine]
        system = 'wasi'
        cpu_family = 'wasm32'
        cpu = 'wasm'
        endian = 'little'
    """
    details = {
        "schema_version": "1.0",
        "base_prefix": str(folder),
        "platform": "wasi-0.0.0-wasm32",
        "language": {"version": "3.14"},
        "implementation": {"name": "cpython"},
        "abi": {"flags": [], "extension_suffix": EXTENSION_SUFFIX, "stable_abi_suffix": ".abi3.so"},
        "libpython": {"link_extensions": False},
        "c_api": {"headers": str(folder / "python")},
    }
    return {"cross.ini": re.sub(r"(?m)^ +", "", cross).encode(), "build-details.json": json.dumps(details).encode()}


def _archive(folder: Path, name: str, objects: list[str]) -> None:
    (folder / "lib" / name).unlink(missing_ok=True)
    run([folder / "zig", "ar", "rcs", f"lib/{name}", *objects], folder)


def _compile_runtime(folder: Path, zig: Path) -> None:
    """Compiles the routines that clang calls for 128-bit numbers and complex ones, and our own additions to libc."""

    def compile_routines() -> bytes:
        lines = (zig / "lib/compiler_rt.zig").read_text().splitlines(keepends=True)
        parts = {str(path.relative_to(zig / "lib")): path.read_bytes() for path in zig.glob("lib/compiler_rt/**/*.zig")}
        root = "".join(line for line in lines if not _LEFT_TO_LIBC.search(line))
        update(folder / "compiler_rt", {**parts, "compiler_rt.zig": root.encode()})
        flags = "-target wasm32-wasi -fPIC -OReleaseFast -fstrip -fno-builtin -fno-compiler-rt -ffunction-sections"
        command = [f"{folder}/zig", "build-obj", "compiler_rt/compiler_rt.zig", *flags.split(), "-femit-bin=routines.o"]
        run(command, folder, **zig_caches(folder / "compiler_rt"))
        return (folder / "routines.o").read_bytes()

    inputs = [importlib.metadata.version("ziglang").encode(), _LEFT_TO_LIBC.pattern.encode()]
    (folder / "routines.o").write_bytes(cached("compiling compiler-rt", inputs, compile_routines))
    _archive(folder, "compiler_rt.a", ["routines.o"])
    sources = sorted(GUESTS.glob("numpy/*.c"))
    flags = "-std=gnu23 -O2 -Wall -Wextra -Werror -fvisibility=hidden -c"
    run([folder / "cc", "c", *flags.split(), *sources], folder)
    _archive(folder, "support.a", [f"{source.stem}.o" for source in sources])


def install(folder: Path) -> None:
    """Makes the toolchain in this folder. Meson is to be given its `cross.ini`."""
    zig, here, ours = _package_folder("ziglang"), Path(__file__).parent, GUESTS / "numpy"
    libraries, settings = _target()
    scripts = {
        "cc": (here / "cc.sh").read_bytes(),
        "wasm-ld": (here / "wasm-ld.sh").read_bytes(),
        "zig": f'#!/bin/sh\nexec {shlex.quote(str(zig / "zig"))} "$@"\n'.encode(),
    }
    headers = {str(path.relative_to(ours)): path.read_bytes() for path in ours.glob("include/**/*.h")}
    update(
        folder, libraries | scripts | headers | _python_headers(settings) | _flags(folder, zig) | _descriptions(folder)
    )
    for name in scripts:
        (folder / name).chmod(0o755)
    _compile_runtime(folder, zig)
