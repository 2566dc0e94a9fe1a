"""The clocks that `time` has on Linux, and `tzset`. Processor time itself is kept by glue.wat."""

import errno
import logging
import os
import re
import time
from collections.abc import Callable
from typing import Any

from wit_world import elapsed

# Linux's numbers for the clocks. The engine's own are addresses.
_CLOCKS: dict[str, tuple[int, Callable[[], int]]] = {
    "CLOCK_REALTIME": (0, time.time_ns),
    "CLOCK_MONOTONIC": (1, time.monotonic_ns),
    "CLOCK_PROCESS_CPUTIME_ID": (2, time.process_time_ns),
    "CLOCK_THREAD_CPUTIME_ID": (3, time.process_time_ns),
    "CLOCK_MONOTONIC_RAW": (4, time.monotonic_ns),
    "CLOCK_BOOTTIME": (7, time.monotonic_ns),
}
_READERS = dict(_CLOCKS.values())
_UTC_NAME = r":?(Etc/)?(UTC|UCT|GMT|Universal|Zulu|Greenwich)([-+]?0+)?|"
_native_clock_info = time.get_clock_info


def clock_gettime_ns(clock: int, /) -> int:
    if clock not in _READERS:
        raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
    return _READERS[clock]()


def clock_gettime(clock: int, /) -> float:
    return clock_gettime_ns(clock) / 1e9


def clock_getres(clock: int, /) -> float:
    clock_gettime_ns(clock)  # This raises if there is no such clock.
    return 1e-9


def get_clock_info(name: Any, /) -> Any:
    return _native_clock_info("process_time" if name == "thread_time" else name)


def tzset() -> None:
    """Refuses any `TZ` but UTC, since the engine's C library has no other zone."""
    zone = os.environ.get("TZ", "")
    if not re.fullmatch(_UTC_NAME, zone):
        raise NotImplementedError(
            f"local time is always UTC here, so TZ cannot be {zone!r}; "
            "pass a zoneinfo.ZoneInfo to datetime.now, datetime.fromtimestamp or astimezone"
        )


class _JobStart:
    """Stands for the time at which `logging` was imported, which would otherwise be when the engine was built."""

    def __rsub__(self, now: int) -> int:
        nanoseconds: int = elapsed()
        return nanoseconds


def install() -> None:
    names = vars(time)
    names.update({name: number for name, (number, _) in _CLOCKS.items()})
    names.update(thread_time=time.process_time, thread_time_ns=time.process_time_ns)
    # A static method, like a built-in, does not bind when it is stored in a class.
    for function in (clock_gettime, clock_gettime_ns, clock_getres, get_clock_info, tzset):
        names[function.__name__] = staticmethod(function)
    vars(logging)["_startTime"] = _JobStart()
