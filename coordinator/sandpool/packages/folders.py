"""Lists the files that a package's folder gives to scripts."""

import os
from collections.abc import Iterator
from pathlib import Path


def files_in(folder: Path) -> Iterator[tuple[str, Path]]:
    """Yields each regular file, with its name inside the folder.

    Any script can read these, so dot files are left out, and so is a link to one or to anything outside the folder.
    """
    real = folder.resolve()
    return ((file.relative_to(real).as_posix(), file) for file in _walk(real, (real,)))


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """`above` has the real path of each folder from the package's own down to this one."""
    for path in sorted(folder.iterdir()):
        real = Path(os.path.realpath(path))
        if path.name.startswith(".") or not real.is_relative_to(above[0]) or real in above:
            continue
        if any(part.startswith(".") for part in real.relative_to(above[0]).parts):
            continue
        if real.is_dir():
            yield from _walk(path, (*above, real))
        elif real.is_file():
            yield path
