"""A process that the caller forks must not hold the pool's pipes: workers end when the last copy of one closes."""

import os
import weakref
from contextlib import suppress
from typing import Protocol


class _Closable(Protocol):
    def close(self) -> None: ...


_open: "weakref.WeakSet[_Closable]" = weakref.WeakSet()


def close_in_forks(resource: _Closable) -> None:
    _open.add(resource)


def _close_all() -> None:
    for resource in list(_open):
        with suppress(OSError, BufferError):
            resource.close()


os.register_at_fork(after_in_child=_close_all)
