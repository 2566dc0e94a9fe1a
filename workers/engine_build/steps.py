"""Runs the build's slow steps, says which is running, and keeps each one's result for the next build."""

import hashlib
import os
import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

_in_progress: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)


def cache_folder() -> Path:
    return Path(os.environ.get("SANDPOOL_BUILD_CACHE") or user_cache_path("sandpool-build"))


def zig_caches(folder: Path) -> dict[str, str]:
    """Zig builds its C library at first use, which takes half a minute, and keeps that in its global cache."""
    return {"ZIG_GLOBAL_CACHE_DIR": str(cache_folder().absolute() / "zig"), "ZIG_LOCAL_CACHE_DIR": str(folder / "zig")}


def say(step: str) -> None:
    """pip hides a build's output unless it fails, so this goes to the terminal itself when there is one."""
    line = f"sandpool: {step} ...\n"
    if not sys.stderr.isatty():
        with suppress(OSError), Path("/dev/tty").open("w") as terminal:
            terminal.write(line)
    sys.stderr.write(line)
    sys.stderr.flush()


def run(command: Sequence[str | Path], folder: Path | None = None, **variables: str) -> str:
    environment = {**os.environ, **variables}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace")
    if done.returncode:
        # Only the end is shown, since Node first prints the offending line, and Binaryen is one line of 10 MB.
        raise RuntimeError(f"{' '.join(map(str, command)):.2000} failed:\n{(done.stdout + done.stderr)[-6000:]}")
    return done.stdout


def cached(step: str, inputs: Sequence[bytes], make: Callable[[], bytes], *, quiet: bool = False) -> bytes:
    """What `make` gives, kept under a hash of everything that it depends on."""
    key = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in inputs)).hexdigest()[:32]
    path = cache_folder() / f"{step.replace(' ', '-').replace('/', '-')}-{key}"
    with _in_progress[path]:  # Engines are built side by side, and share some steps.
        kept = path.read_bytes() if path.exists() else b""
        if hashlib.sha256(kept[32:]).digest() == kept[:32]:
            return kept[32:]
        if not quiet:
            say(step)
        made = make()
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
            partial.write(hashlib.sha256(made).digest() + made)
        Path(partial.name).replace(path)
        return made
