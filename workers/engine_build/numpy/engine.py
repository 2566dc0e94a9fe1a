"""Puts NumPy, pandas and dateutil into CPython, imported, and links it all as one engine."""

import email
import importlib.metadata
import os
import sys
from pathlib import Path

from engine_build import python
from engine_build.linking import GUESTS, Built, assemble, notices
from engine_build.numpy import toolchain
from engine_build.numpy.libraries import DATEUTIL, NUMPY, PANDAS, compile_numpy, compile_pandas, sdist
from engine_build.packages import Files

VERSIONS = {package.name: package.spec.partition("==")[2] for package in (NUMPY, PANDAS, DATEUTIL)}
_CONFIG = "addition/numpy/__config__.py"
_MORE_LICENSES = ("0BSD", "BSL-1.0", "Apache-2.0 WITH LLVM-exception")


def _notices() -> Files:
    """Each sdist lists the licences of all the code in it. libc++ and compiler-rt have theirs in Zig's package."""
    found = notices("zig")
    for package in (NUMPY, PANDAS, DATEUTIL):
        files = sdist(package)
        listed = email.message_from_bytes(files["PKG-INFO"]).get_all("License-File", [])
        names = sorted({*listed, *(name for name in files if name.startswith("LICENSES/"))})
        found[package.name] = b"\n\n".join(f"==== {name} ====\n\n".encode() + files[name] for name in names)
    llvm = next(file for file in importlib.metadata.files("ziglang") or () if file.match("libcxx/LICENSE.TXT"))
    return found | {"libc++": llvm.read_binary()}


def build(work: Path) -> Built:
    toolchain.install(work / "toolchain")
    numpy = compile_numpy(work)
    dateutil = {name.removeprefix("src/"): text for name, text in sdist(DATEUTIL).items() if name.startswith("src/")}
    guest = GUESTS / "numpy"
    ours = {str(path.relative_to(guest)): path.read_bytes() for path in guest.glob("_sandpool_numpy/*.py")}
    every = sorted((numpy | compile_pandas(work, numpy) | dateutil | ours).items())
    files = {f"addition/{name}": content for name, content in every if name.endswith((".py", ".so"))}
    # NumPy notes where it was built, which would show scripts the builder's folders.
    for folder in (work, sys.prefix, sys.base_prefix):
        files[_CONFIG] = files[_CONFIG].replace(os.fsencode(folder), b"...")
    allocator = assemble("pandas' allocator", (guest / "sure_allocator.wat").read_text())
    replaced = {export.name for export in allocator.exports()}

    def replacing(library: str, function: str) -> str | None:
        return "allocator" if "/pandas/" in library and function in replaced else None

    plain = python.build(python.Addition("NumPy", files, {"allocator": allocator}, replacing))
    version = f"{plain.version}+numpy.{VERSIONS['numpy']}.pandas.{VERSIONS['pandas']}"
    expression = " AND ".join([plain.license, *_MORE_LICENSES])
    return Built("cpython-numpy", version, expression, plain.binary, plain.notices | _notices())
