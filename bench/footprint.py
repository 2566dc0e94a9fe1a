"""Measures memory, on Linux."""

import multiprocessing
import re
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import psutil

T = TypeVar("T")


def in_new_process(function: Callable[..., T], *arguments: Any) -> T:
    """Where no earlier work has left threads, or freed memory that would hide growth."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def _peak(pid: int) -> int:
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) * 1024
    return 0  # it has ended


def peak_growth(work: Callable[[], T]) -> tuple[T, int]:
    """What `work` gives, and how far it raised the peak resident size of this process and of each one under it."""
    pids = [psutil.Process().pid, *(child.pid for child in psutil.Process().children(recursive=True))]
    for pid in pids:
        with suppress(PermissionError):  # a worker may forbid it; its peak so far is close to its size
            Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets the peak
    before = {pid: _peak(pid) for pid in pids}
    peaks, done = dict(before), threading.Event()

    def look() -> None:
        for pid in pids:
            peaks[pid] = max(peaks[pid], _peak(pid))

    def watch() -> None:  # a worker that grew a lot is retired as it answers, and its peak goes with it
        while not done.wait(0.002):
            look()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        given = work()
    finally:
        done.set()
        watcher.join()
    look()
    return given, sum(peaks.values()) - sum(before.values())
