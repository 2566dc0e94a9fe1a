"""Gathers jq's packages: modules, and folders that are searched as those of `-L` are.

The guest is given three things. `folders` is the search path. `names` is a text for the error about a missing module.
`checked` has the files that must parse, each with true if the owner named it, since it must then be a module and not
a whole filter.
"""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from sandpool.model.errors import RejectedError, invalid
from sandpool.model.files import name_problem
from sandpool.packages.bundle import Bundle
from sandpool.packages.folders import files_in

_ROOT = "/packages/jq"
_SUFFIXES = (".jq", ".json")
_MAX_LISTED_CHARACTERS = 400


def gather(entries: Sequence[str | Path]) -> Bundle:
    """Raises RejectedError, which names the entry, if one cannot be used."""
    files: dict[str, bytes] = {}
    folders: dict[Path, str] = {}  # Modules from one folder stay side by side, so that they find each other.
    checked: dict[str, bool] = {}
    names: list[str] = []
    for entry in entries:
        path = Path(entry).absolute()
        try:
            is_folder = path.is_dir()
            contents = _read_folder(path) if is_folder else _read_module(path)
        except (OSError, ValueError) as error:
            raise _unusable(path, f"cannot be read: {error}") from None
        folder = folders.setdefault(path if is_folder else path.parent, f"{_ROOT}/{len(folders)}")
        for name, content in contents.items():
            if problem := name_problem(name):
                raise _unusable(path, f"has a file whose name, {name!r:.200}, {problem}")
            files[f"{folder}/{name}"] = content
            names.append(_import_name(name))
            # Subfolders may hold tests and drafts, so a file there is parsed only when it is imported, as in jq.
            if name.endswith(".jq") and "/" not in name:
                checked[f"{folder}/{name}"] = not is_folder
    names = list(dict.fromkeys(names))
    listed = textwrap.shorten(", ".join(names), _MAX_LISTED_CHARACTERS)
    return Bundle(files, {"folders": list(folders.values()), "names": listed, "checked": checked}, names)


def _unusable(path: Path, why: str) -> RejectedError:
    return invalid(f"the jq package {str(path)!r:.300} {why}", "package_unusable")


def _read_module(path: Path) -> dict[str, bytes]:
    if not path.exists():
        raise _unusable(path, "does not exist")
    if not (path.is_file() and path.suffix in _SUFFIXES):
        raise _unusable(path, "must be a .jq file, a .json file or a folder")
    return {path.name: path.read_bytes()}


def _read_folder(path: Path) -> dict[str, bytes]:
    contents = {name: file.read_bytes() for name, file in files_in(path) if file.suffix in _SUFFIXES}
    if not contents:
        raise _unusable(path, "holds no .jq or .json file")
    return contents


def _import_name(file: str) -> str:
    """jq finds the module `a` as a.jq, a/jq/main.jq or a/a.jq."""
    stem, _, suffix = file.rpartition(".")
    parts = stem.removesuffix("/jq/main").split("/")
    name = "/".join(parts[:-1] if len(parts) > 1 and parts[-1] == parts[-2] else parts)
    return name if suffix == "jq" else f"{name} (data)"
