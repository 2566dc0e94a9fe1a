"""Locks on empty files in the vault's folder. The kernel releases them however their process ends."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_open_descriptors: set[int] = set()


@contextmanager
def open_lock_file(path: Path) -> Iterator[int]:
    """Open the file, creating it if need be, and yield its descriptor. Leaving the block releases any lock on it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    _open_descriptors.add(descriptor)
    try:
        yield descriptor
    finally:
        _open_descriptors.discard(descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing alone would not release it while a new child has a copy.
        os.close(descriptor)


def try_lock(descriptor: int) -> bool:
    """Take the lock and return True, or return False if another thread or process has it."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _close_in_child() -> None:
    """Close the descriptors that a forked child inherits, which would keep a dead parent's locks held."""
    while _open_descriptors:
        os.close(_open_descriptors.pop())


os.register_at_fork(after_in_child=_close_in_child)
