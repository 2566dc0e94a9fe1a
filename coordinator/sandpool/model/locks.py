"""Locks that Ctrl-C cannot leave held. Use these for any `with` that the main thread may run.

CPython 3.14 can raise KeyboardInterrupt just after a `with` has taken its lock, and before it is sure to release it
(python/cpython#148874). Cleaning up after that interrupt would then wait for the lock for ever. Other versions have
no such gap, and get the standard locks.
"""

import _thread
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager

NewLock = Callable[[], AbstractContextManager[object]]


class _GaplessLock(_thread.RLock):  # type: ignore[misc]  # It is marked as final, but can be subclassed.
    """Python looks for signals after a call of a C function, but not after a return from one of its own.

    It is reentrant because only such a lock knows its owner. `__exit__` stays in C, where it cannot be interrupted.
    """

    __slots__ = ()

    def __enter__(self) -> bool:  # type: ignore[override]
        try:
            return self.acquire()
        except BaseException:
            if self._is_owned():  # type: ignore[attr-defined]
                self.release()
            raise


_HAS_GAP = sys.version_info[:2] == (3, 14)
new_lock: NewLock = _GaplessLock if _HAS_GAP else threading.Lock
new_reentrant_lock: NewLock = _GaplessLock if _HAS_GAP else threading.RLock
