"""Gathers Python's packages: installed distributions and wheels, with what they depend on; modules; and folders.

Native modules are left out. Only importing a package shows whether it can do without them, so the guest decides that,
in guests/python/_sandpool/packages.py. It is given `folders`, which are added to `sys.path`; `names`, for its errors;
and `packages`, each after those that it depends on, in the form that `_Package.loading` gives.
"""

import importlib.metadata
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib.metadata import Distribution
from pathlib import Path
from types import MappingProxyType

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from sandpool.model.errors import RejectedError, invalid
from sandpool.model.files import file_and_folder, name_problem
from sandpool.model.limits import MIB
from sandpool.packages.bundle import Bundle
from sandpool.packages.folders import files_in

_ROOT = "/site-packages"
_MAX_BYTES = 512 * MIB
# The markers of a requirement are about the Python that runs it, which is the guest.
_GUEST = {
    "implementation_name": "cpython",
    "platform_machine": "wasm32",
    "platform_python_implementation": "CPython",
    "platform_system": "wasi",
    "python_full_version": "3.14.0",
    "python_version": "3.14",
    "sys_platform": "wasi",
}
_NATIVE = re.compile(r"\.(so(\.\d+)*|pyd|dylib|dll)$")
# The other files about a distribution may hold the host's paths, or the address that it was installed from.
_UNWANTED = re.compile(
    r"(^|/)(\.|__pycache__/)|\.(pyc|pth)$|\.(dist|egg)-info/(?!(METADATA|PKG-INFO|entry_points\.txt)$)"
)
# Modules with these names are programs, or need a test runner, so they are imported only if a script asks.
_PROGRAM = re.compile(r"_.*|setup|conftest|noxfile|tests?|test_.*|.*_test|docs?|examples?|scripts?|bin")
_RELATIVE_IMPORT = re.compile(rb"^\s*from \.", re.MULTILINE)


@dataclass
class _Package:
    label: str  # It names the package in an error.
    is_path: bool = False
    files: dict[str, bytes] = field(default_factory=dict)  # By their paths inside `_ROOT`.
    native: list[str] = field(default_factory=list)  # The paths of the files that were left out.
    folder: str = ""  # The folder inside `_ROOT`, if any, from which its modules are imported by their bare names.
    is_named: bool = True  # If false, it is here only because another depends on it.

    def _modules_of(self, paths: Iterable[str]) -> set[str]:
        found = (re.sub(r"(/__init__)?\.[^/]*$", "", path.removeprefix(self.folder)).split("/") for path in paths)
        return {".".join(parts) for parts in found if all(map(str.isidentifier, parts))}

    def _sources(self) -> set[str]:
        return self._modules_of(path for path in self.files if path.endswith(".py"))

    def modules(self) -> list[str]:
        """Returns its outermost modules. Those in a namespace package have dots in their names."""
        every = self._sources() | self._modules_of(self.native)
        outermost = sorted(name for name in every if not any(parent in every for parent in _parents(name)))
        public = [name for name in outermost if not any(map(_PROGRAM.fullmatch, name.split(".")))]
        return [name for name in public if "." not in name] or public or outermost

    def loading(self) -> dict[str, object]:
        """Its `modules` must import. Its `submodules` are imported too if they can be, so that no job pays for that."""
        sources, modules = self._sources(), self.modules()
        inner = (name.rpartition(".") for name in sorted(sources))
        submodules = [f"{top}.{name}" for top, _, name in inner if top in modules and not _PROGRAM.fullmatch(name)]
        if self.folder[:-1].isidentifier() and not any("-info/" in path for path in self.files):
            submodules += [f"{self.folder[:-1]}.{name}" for name in modules]
        # Cython and mypyc compile a module whose source is still beside it, and mypyc adds a library for those.
        native = sorted(name for name in self._modules_of(self.native) - sources if not name.endswith("__mypyc"))
        if not (self.is_named or native):
            modules = submodules = []
        fields = {"modules": modules, "submodules": submodules, "native": native}
        return {"name": self.label, "isPath": self.is_path, **fields}


def _parents(module: str) -> Iterator[str]:
    while module := module.rpartition(".")[0]:
        yield module


def _unusable(label: str, why: str) -> RejectedError:
    return invalid(f"the python package {label:.400} {why}", "package_unusable")


class _Gatherer:
    def __init__(self, built_in: Mapping[str, str]) -> None:
        self._built_in = built_in
        self.packages: list[_Package] = []
        self._wheels: dict[str, zipfile.Path] = {}  # Each wheel's folder of metadata, by its distribution's name.
        self._distributions: dict[str, _Package] = {}
        self._followed: set[tuple[str, str]] = set()  # Each distribution and extra whose requirements have been added.
        self._size = 0

    def _fill(self, package: _Package, files: Iterable[tuple[str, Path | zipfile.Path]]) -> None:
        wanted = []
        for name, file in files:
            if _UNWANTED.search(name) or not file.is_file():
                continue
            if problem := name_problem(name):
                raise _unusable(package.label, f"has a file whose name, {name!r:.200}, {problem}")
            if _NATIVE.search(name):
                package.native.append(name)
                continue
            self._size += file.stat().st_size if isinstance(file, Path) else file.root.getinfo(file.at).file_size
            if self._size > _MAX_BYTES:
                raise _unusable(package.label, f"is too large: all packages together may take {_MAX_BYTES // MIB} MiB")
            wanted.append((name, file))
        package.files = {name: file.read_bytes() for name, file in wanted}

    def add_source(self, path: Path) -> None:
        """Adds a module or a folder."""
        package = _Package(repr(str(path)), is_path=True)
        name = Path(os.path.normpath(path)).name
        if path.is_dir():
            self._fill(package, ((f"{name}/{inner}", file) for inner, file in files_in(path)))
            beside = [data for file, data in package.files.items() if file.count("/") == 1 and file.endswith(".py")]
            if f"{name}/__init__.py" not in package.files and not any(map(_RELATIVE_IMPORT.search, beside)):
                package.folder = f"{name}/"
        elif not path.exists():
            raise _unusable(package.label, "does not exist")
        elif path.suffix == ".py" or _NATIVE.search(name):
            self._fill(package, [(name, path)])
        else:
            raise _unusable(package.label, "must be a .py file, a folder or a wheel")
        if not package.modules():
            raise _unusable(package.label, "has no module that can be imported; a name must be a Python identifier")
        self.packages.append(package)

    def open_wheel(self, path: Path, archive: zipfile.ZipFile) -> Requirement:
        """Makes a wheel the source of its distribution, in place of any that is installed."""
        for name in archive.namelist():
            if re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
                metadata = zipfile.Path(archive, name.removesuffix("METADATA"))
                requirement = Requirement(importlib.metadata.PathDistribution(metadata).name or "")
                if self._wheels.setdefault(canonicalize_name(requirement.name), metadata) is not metadata:
                    raise _unusable(repr(str(path)), f"is a second wheel of {requirement.name}; name only one")
                return requirement
        raise _unusable(repr(str(path)), "is not a wheel: it has no METADATA")

    def _check_built_in(self, wanted: Requirement, key: str) -> None:
        version = self._built_in[key]
        if key in self._wheels or not wanted.specifier.contains(version):
            raise _unusable(wanted.name, f"is inside the engine as version {version}, and no other can take its place")
        if wanted.extras:
            raise _unusable(str(wanted), "cannot have extras; name each package that you want, such as openpyxl")

    def add_distribution(self, wanted: Requirement, needed_by: str = "") -> None:
        key = canonicalize_name(wanted.name)
        label = f"{wanted.name}, which {needed_by} depends on," if needed_by else wanted.name
        if key in self._built_in:
            if not needed_by:
                self._check_built_in(wanted, key)
            return
        if key in ("numpy", "pandas"):
            raise _unusable(label, f'is native code, which only its own engine holds; add "{key}" to the packages')
        wheel = self._wheels.get(key)
        found = importlib.metadata.PathDistribution(wheel) if wheel else _installed(wanted, label)
        if not (needed_by or wanted.specifier.contains(found.version, prereleases=True)):
            raise _unusable(label, f"is installed as version {found.version}, which is not {wanted.specifier}")
        is_new = key not in self._distributions
        package = self._distributions.setdefault(key, _Package(label, is_named=False))
        for extra in ("", *sorted(wanted.extras)):
            if (key, extra) not in self._followed:
                self._followed.add((key, extra))
                for requirement in _requirements(found, extra):
                    self.add_distribution(requirement, needed_by or wanted.name)
        if is_new:
            self._fill(package, _wheel_files(wheel) if wheel else _installed_files(found))
            self.packages.append(package)
        if not needed_by:
            package.is_named = True
        # A distribution may be no more than a list of others, as bs4 is.
        if not package.modules() and (_is_editable(found) or not found.requires):
            raise _unusable(label, "has no modules of its own; if it is an editable install, give its folder's path")
        if not (package.modules() or needed_by):
            for requirement in _requirements(found, ""):
                if listed := self._distributions.get(canonicalize_name(requirement.name)):
                    listed.is_named = True


def _requirements(distribution: Distribution, extra: str) -> Iterator[Requirement]:
    """Yields what it needs in the guest. What it needs only there may not have been installed, and is then skipped."""
    for requirement in map(Requirement, distribution.requires or ()):
        marker = requirement.marker
        if marker and not marker.evaluate({**_GUEST, "extra": extra}):
            continue
        if not marker or marker.evaluate({"extra": extra}) or any(Distribution.discover(name=requirement.name)):
            yield requirement


def _installed(wanted: Requirement, label: str) -> Distribution:
    try:
        return importlib.metadata.distribution(wanted.name)
    except importlib.metadata.PackageNotFoundError:
        if owners := importlib.metadata.packages_distributions().get(wanted.name):
            advice = f"that is a module of the distribution {owners[0]!r}, so name that"
        else:
            advice = f"install it, or give a path, such as ./{wanted.name}"
        raise _unusable(label, f"is not installed beside sandpool; {advice}") from None


def _is_editable(distribution: Distribution) -> bool:
    return bool(re.search(r'"editable":\s*true', distribution.read_text("direct_url.json") or ""))


def _installed_files(distribution: Distribution) -> Iterator[tuple[str, Path]]:
    base = Path(str(distribution.locate_file("")))
    if distribution.read_text("RECORD") or distribution.read_text("installed-files.txt"):
        names = [str(file) for file in distribution.files or () if not file.is_absolute()]
        yield from ((name, base / name) for name in names if not name.startswith("__editable__"))
        return
    # A system's package manager may keep no list of the files, but only one of the modules.
    for module in (distribution.read_text("top_level.txt") or "").split():
        for path in sorted((*base.glob(f"{module}.*"), *base.glob(f"{module}/**/*"))):
            yield str(path.relative_to(base)), path


def _wheel_files(metadata: zipfile.Path) -> Iterator[tuple[str, zipfile.Path]]:
    for member in metadata.root.namelist():
        name = re.sub(r"^[^/]+\.data/(pure|plat)lib/", "", member)
        if not re.match(r"[^/]+\.data/", name):
            yield name, zipfile.Path(metadata.root, member)


def gather(entries: Sequence[str | Path], built_in: Mapping[str, str] = MappingProxyType({})) -> Bundle:
    """Raises RejectedError, which names the entry, if one cannot be used.

    `built_in` has the version of each distribution that is inside the engine, and so is not gathered.
    """
    gatherer, wanted = _Gatherer(built_in), []
    with ExitStack() as archives:
        for entry in dict.fromkeys(entries):
            with _reading(repr(str(entry))):
                if isinstance(entry, str) and not re.search(r"/|\.(py|whl)$|^\.", entry):
                    wanted.append(Requirement(entry))
                elif (path := Path(entry).absolute()).suffix == ".whl":
                    wanted.append(gatherer.open_wheel(path, archives.enter_context(zipfile.ZipFile(path))))
                else:
                    gatherer.add_source(path)
        for requirement in wanted:
            with _reading(requirement.name):
                gatherer.add_distribution(requirement)
    # The owner's own modules come last, so that they are not blamed for a distribution that they import.
    return _bundle(sorted(gatherer.packages, key=lambda package: package.is_path), built_in)


@contextmanager
def _reading(label: str) -> Iterator[None]:
    try:
        yield
    except RejectedError:  # It is a ValueError too.
        raise
    except InvalidRequirement as error:
        raise _unusable(label, f"is not, or does not have, a valid name: {str(error).splitlines()[0]:.200}") from None
    except (OSError, ValueError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
        raise _unusable(label, f"cannot be read: {error}") from None


def _bundle(packages: list[_Package], built_in: Mapping[str, str]) -> Bundle:
    files: dict[str, bytes] = {}
    inside = [name.removeprefix("python-") for name in built_in]  # These are the names of their modules.
    owners = dict.fromkeys(inside, _Package("the engine"))
    for package in packages:
        for name in package.modules():
            other = owners.setdefault(name, package)
            if other is not package and (package.is_path or other.is_path):
                raise _unusable(package.label, f"has a module {name}, and so has {other.label.rstrip(',')}; rename one")
        for name, content in package.files.items():
            if files.setdefault(f"{_ROOT}/{name}", content) != content and package.is_path:
                raise _unusable(package.label, f"has a file {name}, and so has another package; rename one")
    if clash := file_and_folder(files):
        raise invalid(f"two python packages both have {clash.removeprefix(f'{_ROOT}/')}", "package_unusable")
    names = inside + [name for package in packages if package.is_named for name in package.modules()]
    folders = [_ROOT, *(f"{_ROOT}/{package.folder[:-1]}" for package in packages if package.folder)]
    return Bundle(files, {"folders": folders, "names": names, "packages": [each.loading() for each in packages]}, names)
