"""What every socket of the pool needs, so that it neither harms the owner's process nor is kept open by it."""

import os
import socket
import weakref
from contextlib import suppress
from typing import Protocol

# A flag for every send. Without it, a peer that has died would raise SIGPIPE, which the owner may not be ignoring.
NO_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)


class _Closable(Protocol):
    def close(self) -> None: ...


_open: "weakref.WeakSet[_Closable]" = weakref.WeakSet()


def close_in_forks(resource: _Closable) -> None:
    """Keeps it out of any process that the owner forks. A worker ends only when the last copy of its pipe closes."""
    _open.add(resource)


def _close_all() -> None:
    for resource in list(_open):
        with suppress(OSError, BufferError):
            resource.close()


os.register_at_fork(after_in_child=_close_all)
