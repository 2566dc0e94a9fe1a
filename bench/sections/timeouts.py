"""How late a timeout is answered, and what it costs the next job."""

import math
import time
from collections.abc import Iterator, Sequence
from statistics import median

from bench.figures import Table, duration, rounded
from bench.product import in_pool, warm_pool
from bench.turns import Effort, check
from bench.workloads import LANGUAGES, workload
from sandpool import Limits, Pool

_TIMEOUT_MS = 250
_REST_SECONDS = 0.02


def _samples(pool: Pool, language: str, count: int) -> Iterator[tuple[float, float, float]]:
    """For each timeout: its time, that of the job straight after it, and that of a job on a rested worker."""
    work, endless = workload("small"), workload("endless", "0")
    run, expected = in_pool(pool, language, work), work.answer()

    def small_job() -> float:
        began = time.perf_counter()
        check(run(0), expected)
        return time.perf_counter() - began

    small_job()
    for _ in range(count):
        time.sleep(_REST_SECONDS)
        usual = small_job()
        time.sleep(_REST_SECONDS)
        began = time.perf_counter()
        result = pool.run(language, endless.code(language), input=endless.text, limits=Limits(timeout_ms=_TIMEOUT_MS))
        answered = time.perf_counter() - began
        check(result.status, "timed_out")
        yield answered, small_job(), usual


def _line(work: str, seconds: float, against: str, base: float) -> list[str]:
    over_ms = (seconds - base) * 1e3
    return [work, duration(seconds), against, duration(base), rounded(seconds / base), f"{over_ms:.2f} ms"]


def measure(languages: Sequence[str], effort: Effort) -> Table:
    lines, deadline = [], _TIMEOUT_MS / 1e3
    for language in languages:
        with warm_pool([language], workers=1) as pool:  # with more, the next job could go to another slot's worker
            answered, following, usual = zip(*_samples(pool, language, effort.timeouts), strict=True)
        title, p99 = LANGUAGES[language], sorted(answered)[math.ceil(0.99 * len(answered)) - 1]
        lines += [
            _line(f"{title}, median of {len(answered)}", median(answered), "the deadline", deadline),
            _line(f"{title}, p99", p99, "the deadline", deadline),
            _line(f"{title}, the next job", median(following), "a usual job", median(usual)),
        ]
    return Table(["Timeout", "Time", "Against", "Its time", "Ratio", "Over by"], lines)
