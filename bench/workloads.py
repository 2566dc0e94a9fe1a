"""The scripts of jobs.toml, their seeded sources, and the answers that they must give."""

import io
import json
import random
import tomllib
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache
from itertools import count, islice
from pathlib import Path
from typing import Any, Self

LANGUAGES = {"javascript": "JavaScript", "jq": "jq", "python": "Python"}
LARGE_JOBS = ("line filter", "regular expression", "JSON grouping", "large output")
MORE_JQ_JOBS = ("sort_by", "to_entries", "gsub", "tostring", "reduce", "@csv")
MEGABYTE = 1_000_000
_JOBS = tomllib.loads(Path(__file__).with_name("jobs.toml").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Workload:
    scripts: dict[str, str]
    text: str
    jq_flags: tuple[str, ...]
    prints: bool

    def code(self, language: str, number: int = 0) -> str:
        return self.scripts[language].replace("NUMBER", str(number))

    def calling(self, tool: str) -> Self:
        return replace(self, scripts={name: code.replace("PRICE", tool) for name, code in self.scripts.items()})

    def answer(self) -> Any:
        """From the host's own Python, so that contenders cannot agree on a wrong one."""
        names = {"text": self.text}
        if self.prints:
            with redirect_stdout(io.StringIO()) as printed:
                exec(self.code("python"), names)
            return printed.getvalue()
        statements, _, last = self.code("python").rpartition("\n")
        exec(statements, names)
        return eval(last, names)


def workload(name: str, text: str | None = None) -> Workload:
    job = _JOBS[name]
    scripts = {language: job[language] for language in LANGUAGES if language in job}
    text = _source(job["source"]) if text is None else text
    return Workload(scripts, text, tuple(job.get("jq_flags", ())), job.get("prints", False))


@cache
def _source(name: str) -> str:
    if name == "log":
        return "".join(_fill(_log_lines(), MEGABYTE))
    return "[" + ",".join(_fill(_orders(), {"orders": MEGABYTE, "few orders": 1000}[name])) + "]"


def order_lines(total: int) -> bytes:
    """This many orders, as JSON lines."""
    return "".join(f"{order}\n" for order in islice(_orders(), total)).encode()


def _fill(pieces: Iterator[str], size: int) -> Iterator[str]:
    for piece in pieces:
        if (size := size - len(piece)) < 0:
            return
        yield piece


def _log_lines() -> Iterator[str]:
    chance, moment = random.Random(1), datetime(2025, 1, 1)
    while True:
        moment += timedelta(seconds=chance.randrange(5))
        level, status = chance.choices([("INFO", 200), ("INFO", 304), ("WARN", 404), ("ERROR", 503)], [14, 3, 2, 1])[0]
        path = f"/{chance.choice(['orders', 'users', 'search', 'assets'])}/{chance.randrange(100_000)}"
        yield f"{moment.isoformat()}Z {level} GET {path} status={status} took={chance.randrange(1, 900)}ms\n"


def _orders() -> Iterator[str]:
    chance = random.Random(2)
    for number in count(1):
        order = {
            "id": number,
            "customer": f"customer-{chance.randrange(2000)}",
            "region": chance.choice(["north", "south", "east", "west", "centre"]),
            "quantity": chance.randrange(1, 10),
            "cents": chance.randrange(100, 5000),
            "paid": chance.random() < 0.7,
        }
        yield json.dumps(order, separators=(",", ":"))
