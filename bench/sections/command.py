"""A warm `sandpool derive`, as a whole process."""

import sys
from collections.abc import Sequence
from pathlib import Path

import orjson

from bench.figures import Table, cost_cells
from bench.product import command, output_of, script
from bench.turns import Effort, Run, looping, take_turns
from bench.workloads import LANGUAGES, Workload, workload

_BASE = '`python -c "import wasmtime"`'


def derive(language: str, work: Workload, *options: str | Path) -> Run:
    arguments = command("derive", f"--{language}", script(language, work), *options)
    return lambda _: orjson.loads(output_of(arguments, work.text.encode()))


def measure(languages: Sequence[str], effort: Effort) -> Table:
    work = workload("small")
    turns = {language: looping(derive(language, work), work.answer(), effort) for language in languages}
    turns[_BASE] = looping(lambda _: output_of([sys.executable, "-c", "import wasmtime"]), b"", effort)
    times = take_turns(turns, effort)
    lines = [[LANGUAGES[language], *cost_cells(times[language], times[_BASE])] for language in languages]
    return Table(["Language", "`sandpool derive`", _BASE, "Ratio"], lines)
