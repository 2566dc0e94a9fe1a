"""The memory and CPU of a pool that has nothing to do."""

import threading
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from bench.figures import Table, megabytes
from bench.footprint import in_new_process
from bench.product import in_pool, warm_pool
from bench.turns import Effort, check
from bench.workloads import LANGUAGES, workload

_SETTLING_SECONDS = 0.5


def _cpu_nanoseconds(processes: Sequence[psutil.Process]) -> dict[Path, int]:
    """For every thread but the one that asks. psutil counts in ticks of 10 ms, which would hide a poll."""
    threads = [thread for process in processes for thread in Path(f"/proc/{process.pid}/task").iterdir()]
    others = [thread for thread in threads if int(thread.name) != threading.get_native_id()]
    return {thread: int((thread / "schedstat").read_text().split()[0]) for thread in others}


def _line(language: str, seconds: float) -> list[str]:
    work, me = workload("small"), psutil.Process()
    with warm_pool([language], workers=1) as pool:
        for _ in range(20):
            check(in_pool(pool, language, work)(0), work.answer())
        time.sleep(_SETTLING_SECONDS)
        used = max(pool.status()["pool"]["processes"], key=lambda worker: worker["jobs"])
        worker, children = psutil.Process(used["pid"]).memory_full_info(), me.children(recursive=True)
        whole = sum(child.memory_full_info().pss for child in children)
        time.sleep(_SETTLING_SECONDS)
        before = _cpu_nanoseconds([me, *children])
        time.sleep(seconds)
        spent = sum(now - before.get(thread, 0) for thread, now in _cpu_nanoseconds([me, *children]).items())
    sizes = map(megabytes, (worker.uss, worker.rss, whole))
    return [LANGUAGES[language], *sizes, f"{spent / 1e3:,.0f} µs in {seconds:g} s"]


def measure(languages: Sequence[str], effort: Effort) -> Table:
    lines = [in_new_process(_line, language, effort.idle_seconds) for language in languages]
    return Table(["Language", "Worker's own", "Worker's resident", "Whole pool", "Idle CPU"], lines)
