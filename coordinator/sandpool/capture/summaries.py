"""Reads the counts of a test run from its output. To support another test runner's summary, add it here."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

Counts = Counter[str]
_OUTCOMES = "failed|passed|skipped|errors?|xfailed|xpassed|deselected|ignored|todo|cancelled"
_OUTCOMES_FIRST = ("failed", "error", "package failed", "passed", "package ok")
_SYNONYMS = {"pass": "passed", "fail": "failed", "skip": "skipped", "errors": "error"}


class Tally(NamedTuple):
    """A kind of line that counts tests.

    Attributes:
        start: The pattern that such a line starts with. It must not match a line break.
        counts: Reads the numbers of passed and failed tests from the line.
        is_summary: Whether the line sums up a run. Otherwise it is the verdict on one test.
    """

    start: str
    counts: Callable[[str], Counts]
    is_summary: bool = True


def _listed(line: str) -> Counts:
    """Reads counts that are written as in "2 failed, 5 passed"."""
    found = re.findall(rf"\b([0-9]{{1,12}}) ({_OUTCOMES})\b", line)
    return Counter({_SYNONYMS.get(outcome, outcome): int(count) for count, outcome in found})


def _named_first(line: str) -> Counts:
    """Reads a count that is written as in "# pass 5"."""
    _, outcome, count = line.split()
    return Counter({_SYNONYMS.get(outcome, outcome): int(count)})


def _one(outcome: str) -> Callable[[str], Counts]:
    return lambda _: Counter([outcome])


_TALLIES = (
    Tally(r"(?:=+ )?(?:\d+ \w+(?:, \d+ \w+)*|no tests ran) in \d+\.\d\ds\b", _listed),  # pytest
    Tally(rf" *[Tt]ests:? +\d+ (?:{_OUTCOMES})\b", _listed),  # Jest, and runners that print like it
    Tally(r"Test Suites: +\d+ failed", lambda _: Counter()),
    Tally(r"[#ℹ] (?:pass|fail|skipped|cancelled|todo) [1-9][0-9]{0,11}$", _named_first),  # node --test
    Tally(r"test result: \w+\. \d+ passed;", _listed),  # cargo test
    # go test prints no totals, so its verdicts are counted one by one.
    Tally(r"--- FAIL: ", _one("failed"), is_summary=False),
    Tally(r"--- PASS: ", _one("passed"), is_summary=False),
    Tally(r"--- SKIP: ", _one("skipped"), is_summary=False),
    Tally(r"FAIL\t", _one("package failed")),
    Tally(r"ok  \t", _one("package ok")),
)
# This matches the line break before a line, which is much quicker to search for than the start of a line.
_ANY_TALLY = re.compile("\n(?:" + "|".join(f"({tally.start})" for tally in _TALLIES) + ")", re.MULTILINE)


def tallies_in(lines: list[str]) -> Iterator[tuple[int, Tally]]:
    """Yields the index of each line that counts tests, and how it counts them."""
    text, index, at = "\n" + "\n".join(lines), 0, 0
    for found in _ANY_TALLY.finditer(text):
        index, at = index + text.count("\n", at, found.start()), found.start()
        yield index, _TALLIES[(found.lastindex or 0) - 1]


def summary(counts: Counts) -> str:
    """Returns the counts as in "2 failed, 5 passed"."""

    def phrase(outcome: str) -> str:
        plural = counts[outcome] > 1 and outcome.startswith(("error", "package"))
        first, *rest = outcome.split()
        return " ".join([str(counts[outcome]), first + "s" * plural, *rest])

    return ", ".join(phrase(outcome) for outcome in dict.fromkeys((*_OUTCOMES_FIRST, *counts)) if counts[outcome])
