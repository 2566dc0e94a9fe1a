"""The hardware and versions behind a run."""

import os
import platform
import re
import tomllib
from datetime import date
from importlib.metadata import version
from pathlib import Path

import psutil

from bench import native_jq
from bench.figures import Table
from bench.product import warm_pool
from bench.turns import FULL, Effort


def describe(effort: Effort) -> Table:
    """Call it first: the load that it reports should not be the run's own."""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores, memory = len(os.sched_getaffinity(0)), psutil.virtual_memory().total / (1 << 30)
    with warm_pool([]) as pool:
        engines = ", ".join(f"{engine['id']} {engine['version']}" for engine in pool.status()["registeredAdapters"])
    kind = "`make bench`" if effort == FULL else "`python -m bench --quick`, so the figures are rough"
    packages = ", ".join(f"{name} {version(name)}" for name in ("quickjs-rs", "pydantic-monty"))
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    lines = [
        ["Run", f"{date.today()}, {kind}"],
        ["Rounds", f"{effort.rounds}, with turns of at least {effort.turn_seconds * 1e3:g} ms"],
        ["Hardware", f"{model[1] if model else platform.machine()}, {cores} cores, {memory:.0f} GiB"],
        ["Load before the run", f"{os.getloadavg()[0]:.1f}"],
        ["System", f"Linux {platform.release().partition('-')[0]}, Python {platform.python_version()}"],
        ["sandpool", f"{project['version']}, on wasmtime {version('wasmtime')}"],
        ["Engines", engines],
        ["Peers", f"{packages}, jq {native_jq.version(native_jq.native_jq())}"],
    ]
    return Table(["", ""], lines)
