"""Time and memory at ten times the input, the output or the queued jobs."""

import time
from collections.abc import Sequence
from typing import Any

from bench.figures import Table, cost_cells, megabytes
from bench.footprint import in_new_process, peak_growth
from bench.product import answer, in_pool, job, warm_pool
from bench.turns import Effort, Run, check, looping, take_turns
from bench.workloads import LANGUAGES, MEGABYTE, workload
from sandpool import Limits, Pool

_TIMES = 10
_LINE_BYTES = 100  # of the job called "counted output"


def _pool(language: str, effort: Effort) -> Pool:
    limits = Limits(max_output_bytes=_TIMES * MEGABYTE, timeout_ms=60_000)
    return warm_pool([language], workers=1, limits=limits, max_queue=_TIMES * effort.queued_jobs)


def _case(pool: Pool, language: str, what: str, times: int, effort: Effort) -> tuple[Run, Any]:
    """The work at `times` the usual size, and its answer."""
    if what == "input":
        work = workload("line filter", workload("line filter").text * times)
    elif what == "output":
        work = workload("counted output", str(times * MEGABYTE // _LINE_BYTES))
    else:
        work, count = workload("small"), times * effort.queued_jobs

        def queue_all(_: int) -> list[Any]:
            futures = [pool.submit(job(language, work)) for _ in range(count)]
            return [answer(future.result(), work) for future in futures]

        return queue_all, [work.answer()] * count
    return in_pool(pool, language, work), work.answer()


def _memory(language: str, what: str, times: int, effort: Effort) -> int:
    with _pool(language, effort) as pool:
        run, expected = _case(pool, language, what, times, effort)
        in_pool(pool, language, workload("small"))(0)
        time.sleep(0.1)  # for the spare worker to finish starting
        given, growth = peak_growth(lambda: run(0))
    check(given, expected)
    return growth


def measure(languages: Sequence[str], effort: Effort) -> Table:
    cases = [(language, what, "1 MB") for what in ("input", "output") for language in languages]
    cases.append((languages[0], "queued jobs", f"{effort.queued_jobs:,}"))
    sizes, lines = {"larger": _TIMES, "usual": 1}, []
    effort = effort._replace(rounds=3)  # a turn at the larger size takes seconds
    for language, what, usual in cases:
        with _pool(language, effort) as pool:
            turns = {name: looping(*_case(pool, language, what, size, effort), effort) for name, size in sizes.items()}
            times = take_turns(turns, effort)
        memory = [in_new_process(_memory, language, what, size, effort) for size in sizes.values()]
        label = f"{LANGUAGES[language]}, {what} ({usual})"
        lines.append([label, "time", *cost_cells(times["larger"], times["usual"])])
        lines.append([label, "memory", *cost_cells(*memory, megabytes)])
    return Table(["Work (usual size)", "Cost", f"At {_TIMES} times", "Usual", "Ratio"], lines)
