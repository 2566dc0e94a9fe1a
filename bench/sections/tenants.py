"""What one tenant's flood does to another's jobs, and how true the CPU time in a result is."""

import math
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from bench.figures import Table, duration, rounded
from bench.product import warm_pool
from bench.turns import Effort, check
from sandpool import Limits, Pool

_LIMITS = Limits(timeout_ms=1000)
_ENDLESS = "for (;;);"
_COUNT = "let n = 0; for (let i = 0; i < args.turns; i++) n += i"
_FLOOD_JOBS, _PAUSE_SECONDS = 40, 0.01
_MEASURED = {
    "spin": "const end = Date.now() + 300; while (Date.now() < end);",
    "sleep": "await new Promise((wake) => setTimeout(wake, 300))",
    "tool wait": "await tools.nap()",
}


@contextmanager
def _flooding(pool: Pool, tenant: str, code: str, cpu_ms: Counter[str], **args: int) -> Iterator[None]:
    """Keeps forty of the tenant's jobs in the pool, and adds up their CPU time."""
    room, stop, futures = threading.Semaphore(_FLOOD_JOBS), threading.Event(), []

    def ended(future) -> None:
        if not future.cancelled():
            cpu_ms[tenant] += future.result().usage.cpu_ms
        room.release()

    def flood() -> None:
        while not stop.is_set():
            if room.acquire(timeout=0.05):
                futures.append(pool.submit("js", code, args=args, tenant=tenant, limits=_LIMITS))
                futures[-1].add_done_callback(ended)

    (thread := threading.Thread(target=flood)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        for future in reversed(futures):
            future.cancel()


def _quiet_latencies(pool: Pool, flooders: int, seconds: float) -> list[float]:
    latencies = []
    with ExitStack() as floods:
        for number in range(flooders):
            floods.enter_context(_flooding(pool, f"flooder {number}", _ENDLESS, Counter()))
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            time.sleep(_PAUSE_SECONDS)
            began = time.perf_counter()
            check(pool.run("js", "6 * 7", tenant="quiet", limits=_LIMITS).value, 42)
            latencies.append(time.perf_counter() - began)
    return sorted(latencies)


def _quiet_lines(pool: Pool, seconds: float) -> Iterator[list[str]]:
    alone = _quiet_latencies(pool, 0, seconds / 2)
    for flooders in (1, 4):
        beside = _quiet_latencies(pool, flooders, seconds)
        for name, share in (("median", 0.5), ("p99", 0.99)):
            ours, base = (each[math.ceil(share * len(each)) - 1] for each in (beside, alone))
            work = f"a quiet tenant's job beside {flooders} flooding, {name} of {len(beside)}"
            yield [work, duration(ours), "with no flood", duration(base), rounded(ours / base)]


def _share_line(pool: Pool, seconds: float) -> list[str]:
    sample = 1_000_000
    turns = int(sample * 5 / pool.run("js", _COUNT, args={"turns": sample}).usage.cpu_ms)
    cpu_ms = Counter[str]()
    with (
        _flooding(pool, "short", _COUNT, cpu_ms, turns=turns),
        _flooding(pool, "long", _COUNT, cpu_ms, turns=10 * turns),
    ):
        time.sleep(seconds)
        long, short = cpu_ms["long"] / 1e3, cpu_ms["short"] / 1e3
    return [
        "CPU time of a flood of 50 ms jobs",
        duration(long),
        "that of 5 ms jobs beside it",
        duration(short),
        rounded(long / short),
    ]


def _kernels_count(pool: Pool) -> dict[int, float]:
    pids = [worker["pid"] for worker in pool.status()["pool"]["processes"]]
    return {pid: int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9 for pid in pids}


def _cpu_line(pool: Pool, name: str) -> list[str]:
    ours, kernels = [], []
    time.sleep(0.5)  # The last of the floods' workers end meanwhile.
    pool.run("js", "1", tenant="a")
    for _ in range(3):
        before = _kernels_count(pool)
        result = pool.run("js", _MEASURED[name], tenant="a", tools={"nap": lambda: time.sleep(0.3)}).check()
        time.sleep(_PAUSE_SECONDS)
        ours.append(result.usage.cpu_ms / 1e3)
        kernels.append(max(count - before[pid] for pid, count in _kernels_count(pool).items() if pid in before))
    reported, counted = median(ours), median(kernels)
    return [
        f"`cpu_ms` of a 300 ms {name}",
        duration(reported),
        "the kernel's count",
        duration(counted),
        rounded(reported / counted),
    ]


def _many_tenants_line(jobs: int) -> list[str]:
    def seconds_each(tenants: int) -> float:
        with warm_pool(["javascript"], workers=2, max_queue=4 * jobs) as pool:
            began = time.perf_counter()
            futures = [pool.submit("js", "6 * 7", tenant=str(number % tenants)) for number in range(jobs)]
            check({future.result().value for future in futures}, {42})
            return (time.perf_counter() - began) / jobs

    many, few = seconds_each(jobs), seconds_each(10)
    return [
        f"a job among {jobs:,} queued, each of its own tenant",
        duration(many),
        "of 10 tenants",
        duration(few),
        rounded(many / few),
    ]


def measure(languages: Sequence[str], effort: Effort) -> Table:
    lines, seconds = [], effort.timeouts / 12
    if "javascript" in languages:
        with warm_pool(["javascript"], workers=2) as pool:
            lines += [
                *_quiet_lines(pool, seconds),
                _share_line(pool, seconds),
                *(_cpu_line(pool, name) for name in _MEASURED),
            ]
        lines.append(_many_tenants_line(10_000))
    return Table(["Work", "Time", "Against", "Its time", "Ratio"], lines)
