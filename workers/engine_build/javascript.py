"""QuickJS-NG, with the prelude that gives a script its API, and the library that the prelude loads on demand."""

from engine_build import library
from engine_build.compiling import Program, compile_program
from engine_build.linking import GUESTS, Built, assemble, link_compiled, notices
from engine_build.packages import Package, fetch, unpack
from engine_build.wasm import Module

VERSION = "0.17.0"
# The sdist of QuickJS-NG's Python binding holds the engine's source.
PACKAGE = Package("pypi", "quickjs-ng==0.17.0.2", "43d2e48272208721a7aaea8e3f02d4b9318f12ef20cc4f5421b59d9a470706ef")
_FOLDER = "upstream-quickjs/"
_UNITS = ("quickjs.c", "dtoa.c", "libregexp.c", "libunicode.c")

# These files of guests/javascript become the body of one function, in this order. It runs once, in the setup.
_PRELUDE = (
    "format.js",
    "library.js",
    "locales.js",
    "encoding.js",
    "clone.js",
    "tools.js",
    "api.js",
    "console.js",
    "globals.js",
    "require.js",
    "script.js",
    "errors.js",
    "cells.js",
    "prepared.js",
    "run.js",
)
_STACK_BYTES = 1 << 20
# These cover the engine and its C library. The build adds those that the library's packages declare.
_LICENSES = ("MIT", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "CC0-1.0", "ISC", "Unicode-3.0")


def program() -> Program:
    files = unpack(fetch(PACKAGE))
    source = {name.removeprefix(_FOLDER): content for name, content in files.items() if name.startswith(_FOLDER)}
    flags = ["-isystem", "source", "-funsigned-char", f"-DSTACK_BYTES={_STACK_BYTES}"]
    # Inlining a function that has a frame makes the interpreter's own frame larger, and so recursion less deep.
    flags += ["-finline-max-stacksize=0"]
    return Program("javascript", source, _UNITS, {}, flags, _STACK_BYTES)


def build() -> Built:
    engine = compile_program("QuickJS", program())
    entries, texts, declared = library.build(bytes(engine))
    entries["prelude"] = b"\n".join((GUESTS / "javascript" / name).read_bytes() for name in _PRELUDE)
    holder = assemble("the library", (GUESTS / "javascript/library.wat").read_text())
    # The library goes in last, so that a change to JavaScript neither compiles nor links the engine again.
    linked = Module(link_compiled("QuickJS", engine, library=holder))
    linked.replace_data(b"the library goes here", library.pack(entries))
    # pako is a port of zlib, whose notice its own licence file leaves out.
    texts |= notices("quickjs-ng", "musl", "wasi-libc", "zig", "zlib")
    expression = " AND ".join([*_LICENSES, *sorted(declared.difference(_LICENSES))])
    return Built("quickjs-wasi", VERSION, expression, bytes(linked), texts)
