"""The first start on a machine, and a new pool's first answer after that."""

import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from bench.figures import Table, duration, megabytes
from bench.product import in_pool
from bench.sections.command import derive
from bench.turns import Effort, check, take_turns
from bench.workloads import LANGUAGES, Workload, workload
from sandpool import Pool


def _first_answer(language: str, work: Workload, cache: str) -> float:
    began = time.perf_counter()
    with Pool([language], require_confinement=True, cache=cache) as pool:
        answer = in_pool(pool, language, work)(0)
        seconds = time.perf_counter() - began
    check(answer, work.answer())
    return seconds


def measure(languages: Sequence[str], effort: Effort) -> Table:
    work, lines = workload("small"), []
    for language in languages:
        with tempfile.TemporaryDirectory() as cache:
            began = time.perf_counter()
            answer = derive(language, work, "--cache", cache)(0)
            first = time.perf_counter() - began
            check(answer, work.answer())
            size = sum(file.stat().st_size for file in Path(cache).rglob("*") if file.is_file())
            later = take_turns({language: partial(_first_answer, language, work, cache)}, effort)[language]
        lines.append([LANGUAGES[language], duration(first), megabytes(size), duration(later)])
    return Table(["Language", "First start", "Cache on disk", "A later pool's first answer"], lines)
