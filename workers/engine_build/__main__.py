"""Builds every engine, or those named, into sandpool_workers/binaries, with a manifest of their hashes."""

import importlib
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

LANGUAGES = ("python", "javascript", "jq")  # the slowest first
BINARIES = Path(__file__).parent.parent / "sandpool_workers/binaries"


def _install(path: Path, content: bytes) -> None:
    """Atomically, since a pool may be starting from this checkout."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_bytes(content)
    partial.replace(path)


def build(language: str) -> None:
    built = importlib.import_module(f"engine_build.{language}").build()
    for name, text in built.notices.items():
        _install(BINARIES / "licenses" / language / f"{name}.txt", text)
    _install(BINARIES / f"{language}.wasm", built.binary)
    _install(BINARIES / f"{language}.json", json.dumps(built.record(), indent=2).encode())


if __name__ == "__main__":
    with ThreadPoolExecutor() as threads:
        list(threads.map(build, sys.argv[1:] or LANGUAGES))
