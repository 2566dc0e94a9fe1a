"""A small job that uses the owner's packages, beside the same job in a pool that has none."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bench.figures import Table, cost_cells
from bench.npm import DAYJS, LODASH, installed
from bench.product import in_pool, warm_pool
from bench.turns import Effort, race
from bench.workloads import LANGUAGES, workload

_NAMES = {"javascript": "lodash and dayjs", "python": "PyYAML and dateutil"}


def _lines(language: str, entries: Sequence[str | Path], effort: Effort) -> list[list[str]]:
    plain, imports = workload("without packages"), workload("importing packages", "").code(language)
    uses = {"imported": plain, "imported and called": workload("calling packages")}
    jobs = {use: replace(work, scripts={language: f"{imports}\n{work.code(language)}"}) for use, work in uses.items()}
    with warm_pool([language]) as bare, warm_pool([language], packages={language: entries}) as stocked:
        runs = {use: in_pool(stocked, language, work) for use, work in jobs.items()}
        times = race({"without": in_pool(bare, language, plain), **runs}, plain.answer(), effort)
    title = f"{LANGUAGES[language]}, {_NAMES[language]}"
    return [[f"{title} {use}", *cost_cells(times[use], times["without"])] for use in runs]


def measure(languages: Sequence[str], effort: Effort) -> Table:
    lines = []
    if "javascript" in languages:
        with tempfile.TemporaryDirectory() as folder:
            lines += _lines("javascript", [installed(package, Path(folder)) for package in (LODASH, DAYJS)], effort)
    if "python" in languages:
        lines += _lines("python", ["pyyaml", "python-dateutil"], effort)
    return Table(["Work", "With packages", "Without", "Ratio"], lines)
