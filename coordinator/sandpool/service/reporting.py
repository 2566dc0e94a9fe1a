"""Tells the owner of every result: in the totals, and through `on_result`."""

import threading
from collections.abc import Callable
from typing import get_args

import msgspec

from sandpool.model.failure import Status
from sandpool.model.locks import new_lock
from sandpool.model.log import LOGGER
from sandpool.result import Result

OnResult = Callable[[Result], object]


class Totals(msgspec.Struct, rename="camel", frozen=True):
    """What a pool has done since it began. docs/tenants.md describes each field."""

    jobs: dict[str, int]
    kills: int
    lost_workers: int
    cpu_ms: float
    tool_wait_ms: float
    peak_memory_bytes: int


class Reporter:
    """Thread-safe.

    Attributes:
        may_block: Whether `report` runs the owner's code.
    """

    def __init__(self, on_result: OnResult | None) -> None:
        self._on_result, self.may_block = on_result, on_result is not None
        self._lock = new_lock()
        self._jobs: dict[str, int] = dict.fromkeys(get_args(Status), 0)
        self._cpu_ms = self._tool_wait_ms = 0.0
        self._peak_memory_bytes = 0

    def report(self, result: Result) -> Result:
        """Call this once for each result, before its caller has it. Returns the result."""
        usage = result.usage
        with self._lock:
            self._jobs[result.status] += 1
            self._cpu_ms += usage.cpu_ms
            self._tool_wait_ms += usage.tool_wait_ms
            if usage.peak_memory_bytes > self._peak_memory_bytes:
                self._peak_memory_bytes = usage.peak_memory_bytes
        if self._on_result is not None:
            try:
                self._on_result(result)
            except BaseException as error:  # Even after sys.exit(), the result must reach its caller.
                if isinstance(error, KeyboardInterrupt) and threading.current_thread() is threading.main_thread():
                    raise
                # Its message could quote the result, so only its type is logged.
                LOGGER.error("on_result raised %s", type(error).__name__)
        return result

    def totals(self, kills: int, lost_workers: int) -> Totals:
        with self._lock:
            times = round(self._cpu_ms, 3), round(self._tool_wait_ms, 3)
            return Totals(dict(self._jobs), kills, lost_workers, *times, self._peak_memory_bytes)
