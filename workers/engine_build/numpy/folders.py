"""Keeps folders from one build to the next, so that Ninja compiles again only what a change has touched."""

import json
from pathlib import Path

from engine_build.packages import Files

_LISTING = ".listing.json"


def update(folder: Path, files: Files) -> None:
    """Writes those files that differ from what is there, and removes those that only the last update had."""
    listing = folder / _LISTING
    for name in set(json.loads(listing.read_bytes()) if listing.exists() else ()) - set(files):
        (folder / name).unlink(missing_ok=True)
    for name, content in {**files, _LISTING: json.dumps(list(files)).encode()}.items():
        if not (path := folder / name).exists() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            if content.startswith(b"#!"):
                path.chmod(0o755)
