"""Counts the bytes that a pool's sessions hold, against `max_session_bytes`.

What a session holds is in chains of links that never change, so a fork shares them by pointing at the same last link.
A link is charged once, when it is made, and is refunded when the last session that has it lets go.
"""

import threading
from collections import deque
from typing import Generic, TypeVar

from sandpool.model.errors import ScriptError
from sandpool.model.failure import execution_failure

T = TypeVar("T")


class Link(Generic[T]):
    """One item, after all those that came before it.

    Attributes:
        total: The bytes of this link and all before it.
        largest: The bytes of the largest of those.
    """

    __slots__ = ("_refunds", "_size", "before", "item", "largest", "total")

    def __init__(self, before: "Link[T] | None", item: T, size: int, refunds: deque[int]) -> None:
        self.before, self.item, self._size, self._refunds = before, item, size, refunds
        self.total: int = size + (before.total if before else 0)
        self.largest: int = max(size, before.largest if before else 0)

    def __del__(self) -> None:
        # This may run anywhere, even while the account's lock is held, so it only leaves a note.
        self._refunds.append(self._size)


def items(last: Link[T] | None) -> list[T]:
    """Returns the items of a chain, oldest first."""
    found = []
    while last:
        found.append(last.item)
        last = last.before
    return found[::-1]


class Account:
    """Thread-safe."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes, self._used = max_bytes, 0
        self._refunds: deque[int] = deque()
        self.renew_lock()

    def renew_lock(self) -> None:
        """Call this in the child after a fork, since another thread may have held the lock."""
        self._lock = threading.Lock()

    def _settle(self) -> int:
        while self._refunds:
            self._used -= self._refunds.popleft()
        return self._used

    @property
    def used(self) -> int:
        with self._lock:
            return self._settle()

    @property
    def room(self) -> int:
        return self.max_bytes - self.used

    def link(self, before: Link[T] | None, item: T, size: int, credit: int = 0) -> Link[T]:
        """Adds to a chain. Raises ScriptError if there is no room, counting `credit` bytes as about to be freed."""
        with self._lock:
            if self._settle() + size - credit > self.max_bytes:
                raise over_session_limit(self.max_bytes)
            self._used += size
            return Link(before, item, size, self._refunds)


def over_session_limit(max_bytes: int) -> ScriptError:
    advice = "release one, or the pool's owner can raise that with --max-session-bytes"
    message = f"this would take the pool's sessions and prepared scripts past maxSessionBytes ({max_bytes}); {advice}"
    return ScriptError(execution_failure("session_limit", message))
