"""Fetches, patches and cross-compiles NumPy and pandas, each with its own Meson build."""

import hashlib
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from engine_build.compiling import PATCHES
from engine_build.numpy.folders import update
from engine_build.packages import Files, Package, fetch, unpack
from engine_build.steps import run, say

NUMPY = Package("pypi", "numpy==2.5.5", "5cddc243c75114ba845f01b1f87aca1572dbf7b6c2d88636ed3e1d2bccd7f1bf")
PANDAS = Package("pypi", "pandas==3.1.2", "66c6613dbc2b5e47c1e716d8b74e78849e19ec8ef61b60d4752e725bf61e758b")
DATEUTIL = Package("pypi", "python-dateutil==4.0.0", "d7295ff14fdc0f92f662100bfb6c551d160ca090f2939f1ec5b9794265c03f06")

_OPTIONS = "--prefix=/ --wrap-mode=nodownload -Dbuildtype=plain -Doptimization=2 -Db_ndebug=true"
_NUMPY_OPTIONS = "-Dblas=none -Dlapack=none " + " ".join(
    f"-Ddisable-{part}=true" for part in ("optimization", "threading", "highway", "svml", "intel-sort")
)
_LEFT_OUT = re.compile(r"(^|/)(tests|_pyinstaller)/|/_simd\.|/conftest\.py$|\.(pyi|a)$")
_PROGRESS = re.compile(r"\[(\d+)/(\d+)\] ")


def sdist(package: Package) -> Files:
    return unpack(fetch(package, backend=None if package is DATEUTIL else Path(__file__).parent / "metadata_only"))


def _patched(package: Package) -> Files:
    source = sdist(package)
    patches = sorted(PATCHES.glob(f"{package.name}/*.patch"))
    touched = {name for path in patches for name in re.findall(r"(?m)^\+\+\+ (\S+)", path.read_text())}
    with tempfile.TemporaryDirectory() as scratch:
        update(Path(scratch), {name: source[name] for name in touched})
        for path in patches:
            run([sys.executable, "-m", "patch_ng", path], Path(scratch))
        return source | {name: Path(scratch, name).read_bytes() for name in touched}


def _ninja(name: str, build: Path, targets: list[str], variables: dict[str, str]) -> None:
    """Runs Ninja, and says how far it has come at each tenth of its steps. All its output goes to a file."""
    command = ["ninja", "-C", str(build), f"-j{os.cpu_count()}", "-k0", *targets]
    environment, log, tenths = {**os.environ, **variables}, build / "ninja.txt", -1
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, errors="replace", env=environment) as ninja,
        log.open("w", buffering=1) as file,
    ):
        for line in ninja.stdout or ():
            file.write(line)
            if (step := _PROGRESS.match(line)) and tenths != (tenths := 10 * int(step[1]) // int(step[2])):
                say(f"compiling {name}, step {step[1]} of {step[2]}")
    if ninja.returncode:
        errors = [line for line in log.read_text().splitlines() if "error" in line.lower() and len(line) < 400]
        raise RuntimeError("\n".join([f"{name} did not compile; {log} has the whole output", *errors[:20]]))


def _install_plan(build: Path) -> dict[str, Path]:
    """Where each file or folder that `meson install` would copy comes from, by its path in site-packages."""
    plan = json.loads((build / "meson-info/intro-install_plan.json").read_bytes())
    places = ((entry["destination"], Path(source)) for group in plan.values() for source, entry in group.items())
    return {to.partition("}/")[2]: path for to, path in places if to.startswith("{py_") and not _LEFT_OUT.search(to)}


def _drop_stale(build: Path, toolchain: Path, options: str) -> None:
    """Removes what was made with other options, tools or libraries, since Ninja does not know of those."""

    def has_changed(name: str, *inputs: bytes) -> bool:
        stamp, digest = build.with_suffix(f".{name}"), hashlib.sha256(b"".join(inputs)).hexdigest()
        before = stamp.read_text() if stamp.exists() else digest
        stamp.write_text(digest)
        return before != digest

    versions = " ".join(map(importlib.metadata.version, ("ziglang", "cython")))
    flags = (toolchain / "c++.flags").read_bytes()
    if has_changed("compiled", options.encode(), versions.encode(), flags) and build.exists():
        shutil.rmtree(build)
    if has_changed("linked", *(path.read_bytes() for path in sorted(toolchain.glob("lib/*")))):
        for library in list(build.rglob("*.so")):
            library.unlink()


def _compile(package: Package, work: Path, options: str, **variables: str) -> Files:
    source, build = work / package.name, work / f"{package.name}-build"
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    update(source, _patched(package))
    _drop_stale(build, work / "toolchain", f"{package} {_OPTIONS} {options}")
    if not (build / "build.ninja").exists():
        say(f"configuring {package.name}")
        # NumPy's build needs a module that only its own copy of Meson has, and that copy serves for pandas too.
        meson = [sys.executable, f"{work}/numpy/vendored-meson/meson/meson.py", "setup", str(build), str(source)]
        run([*meson, f"--cross-file={work}/toolchain/cross.ini", *f"{_OPTIONS} {options}".split()], work, **variables)
    made = [str(path.relative_to(build)) for path in _install_plan(build).values() if path.is_relative_to(build)]
    listed = run(["ninja", "-t", "targets", "all"], build, **variables)
    known = {line.partition(": ")[0] for line in listed.splitlines()}
    _ninja(package.name, build, [target for target in made if target in known], variables)
    files: dict[str, Path] = {}
    for to, path in _install_plan(build).items():
        files |= {f"{to}/{p.relative_to(path)}": p for p in path.rglob("*")} if path.is_dir() else {to: path}
    return {to: path.read_bytes() for to, path in files.items() if path.is_file() and not _LEFT_OUT.search(to)}


def compile_numpy(work: Path) -> Files:
    return _compile(NUMPY, work, _NUMPY_OPTIONS)


def compile_pandas(work: Path, numpy: Files) -> Files:
    # pandas' build imports NumPy to find its headers. Ours cannot be imported here, so it finds only this much of it.
    headers = {name: content for name, content in numpy.items() if name.endswith((".h", ".pxd"))}
    finder = b"def get_include():\n    return __path__[0] + '/_core/include'\n"
    update(work / "headers", {**headers, "numpy/__init__.py": finder})
    files = _compile(PANDAS, work, "", PYTHONPATH=str(work / "headers"))
    templates = {Path(name).name: text.decode() for name, text in sorted(files.items()) if name.endswith(".tpl")}
    return files | {"pandas/io/formats/_templates.py": f"TEMPLATES = {templates!r}\n".encode()}
