"""Counts the bytes that a pool's sessions hold, against `max_session_bytes`.

What a session holds is in chains of links that never change, so a fork shares them by pointing at the same last link.
A link is charged once, when it is made, and is refunded when the last session that has it lets go.
"""

import weakref
from collections import deque
from typing import Generic, TypeVar

from sandpool.model.errors import ScriptError
from sandpool.model.failure import execution_failure
from sandpool.model.locks import new_lock

T = TypeVar("T")


class Link(Generic[T]):
    """One item, after all those that came before it.

    Attributes:
        total: The bytes of this link and all before it.
        largest: The bytes of the largest of those.
    """

    __slots__ = ("_account", "_size", "before", "item", "largest", "total")

    def __init__(self, before: "Link[T] | None", item: T, size: int, account: "Account") -> None:
        self.before, self.item, self._size, self._account = before, item, size, account
        self.total: int = size + (before.total if before else 0)
        self.largest: int = max(size, before.largest if before else 0)

    def __del__(self) -> None:
        self._account.refund(self._size)


def items(last: Link[T] | None) -> list[T]:
    """Returns the items of a chain, oldest first."""
    found = []
    while last:
        found.append(last.item)
        last = last.before
    return found[::-1]


class Account:
    """The whole pool's account, or a tenant's part of it. It is thread-safe.

    Args:
        max_bytes_per_tenant: With None, a tenant may hold as much as it leaves free.
    """

    def __init__(self, max_bytes: int, max_bytes_per_tenant: int | None = None) -> None:
        self.max_bytes, self._max_bytes_per_tenant = max_bytes, max_bytes_per_tenant
        self.tenant: str | None = None
        self._whole: Account | None = None  # For a tenant's account, the pool's.
        self._used = 0
        self._refunds: deque[int] = deque()
        # Each is forgotten with the last session and the last link that it has.
        self._tenants: weakref.WeakValueDictionary[str, Account] = weakref.WeakValueDictionary()
        self.renew_lock()

    def renew_lock(self) -> None:
        """Call this in the child after a fork, since another thread may have held the lock."""
        self._lock = new_lock()

    def of(self, tenant: str | None) -> "Account":
        if tenant is None:
            return self
        with self._lock:
            if (account := self._tenants.get(tenant)) is None:
                account = self._tenants[tenant] = Account(self.max_bytes, self._max_bytes_per_tenant)
                account.tenant, account._whole = tenant, self
            return account

    def refund(self, size: int) -> None:
        """This may run anywhere, even while the account's lock is held, so it only leaves a note."""
        self._refunds.append(size)
        if self._whole:
            self._whole.refund(size)

    def _settle(self) -> int:
        while self._refunds:
            self._used -= self._refunds.popleft()
        return self._used

    def _rooms(self) -> tuple[int, int]:
        """What is free in the pool, and what more this account may take of that. It needs the pool's lock."""
        free = self.max_bytes - (self._whole or self)._settle()
        if self._whole is None:
            return free, free
        if self._max_bytes_per_tenant is None:
            return free, (free - self._settle()) // 2
        return free, min(free, self._max_bytes_per_tenant - self._settle())

    @property
    def used(self) -> int:
        with (self._whole or self)._lock:
            return self._settle()

    @property
    def room(self) -> int:
        with (self._whole or self)._lock:
            return self._rooms()[1]

    def link(self, before: Link[T] | None, item: T, size: int, credit: int = 0) -> Link[T]:
        """Adds to a chain. Raises ScriptError if there is no room, counting `credit` bytes as about to be freed."""
        with (self._whole or self)._lock:
            if size - credit <= self._rooms()[1]:
                self._used += size
                if self._whole:
                    self._whole._used += size
                return Link(before, item, size, self)
        raise self.over_limit()

    def over_limit(self) -> ScriptError:
        """The error for something that does not fit in `room`, which names whichever limit is the nearer."""
        with (self._whole or self)._lock:
            free, room = self._rooms()
        whose, flag = f"the tenant {self.tenant!r}", "--max-session-bytes-per-tenant"
        if room == free:
            whose, limit, flag = "the pool", f"maxSessionBytes ({self.max_bytes})", "--max-session-bytes"
        elif self._max_bytes_per_tenant is None:
            limit = f"its share of maxSessionBytes ({self.max_bytes}), which is as much as it leaves free"
        else:
            limit = f"maxSessionBytesPerTenant ({self._max_bytes_per_tenant})"
        advice = f"release one, or the pool's owner can raise that with {flag}"
        message = f"this would take the sessions and prepared scripts of {whose} past {limit}; {advice}"
        return ScriptError(execution_failure("session_limit", message))
