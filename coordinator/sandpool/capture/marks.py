"""Patterns for the failures and summaries in a command's output. To support another test runner, add it here."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Literal, NamedTuple

Counts = Counter[str]
_OUTCOMES = "failed|passed|skipped|errors?|xfailed|xpassed|deselected|ignored|todo|cancelled"
_SYNONYMS = {"pass": "passed", "fail": "failed", "skip": "skipped", "errors": "error"}


class Mark(NamedTuple):
    """A kind of line that is worth showing.

    Attributes:
        start: The pattern that such a line starts with.
        role: Whether the line sums up a test run, names a failure, or gives a detail.
        reach: How many of the following lines may belong to it.
        body: The pattern that those lines match. The first one that does not ends the block.
        counts: Reads the numbers of passed and failed tests from the line.
    """

    start: str
    role: Literal["summary", "title", "detail"]
    reach: int = 0
    body: str = ""
    counts: Callable[[str], Counts] | None = None


def listed(line: str) -> Counts:
    """Reads counts that are written as in "2 failed, 5 passed"."""
    found = re.findall(rf"\b([0-9]{{1,12}}) ({_OUTCOMES})\b", line)
    return Counter({_SYNONYMS.get(outcome, outcome): int(count) for count, outcome in found})


def named_first(line: str) -> Counts:
    """Reads a count that is written as in "# pass 5"."""
    _, outcome, count = line.split()
    return Counter({_SYNONYMS.get(outcome, outcome): int(count)})


def _one(outcome: str) -> Callable[[str], Counts]:
    return lambda _: Counter([outcome])


PYTEST_VERDICT = Mark(r"(?:FAILED|ERROR) \S+\.py\b", "title")
PYTEST_BANNER = Mark(r"_{3,} \S.* _{3,}$", "detail")
# Each pattern is matched at the start of a line, and must not match a line break. The first that matches wins.
MARKS = (
    # pytest
    Mark(r"(?:=+ )?(?:\d+ \w+(?:, \d+ \w+)*|no tests ran) in \d+\.\d\ds\b", "summary", counts=listed),
    PYTEST_VERDICT,
    PYTEST_BANNER,
    Mark(r"[E>]   +\S", "detail"),
    Mark(r"\S+\.py:\d+: \w+$|(?!/|\.\./|\S*site-packages/)\S+\.py:\d+: in \S", "detail"),
    # Jest, and runners that print like it
    Mark(rf" *[Tt]ests:? +\d+ (?:{_OUTCOMES})\b", "summary", counts=listed),
    Mark(r"Test Suites: +\d+ failed", "summary"),
    Mark(r" {2}● (?!Console$)", "title", 40, r" {3}|$"),
    # node --test, as TAP and as spec
    Mark(r"[#ℹ] (?:pass|fail|skipped|cancelled|todo) [1-9][0-9]{0,11}$", "summary", counts=named_first),
    Mark(r" *not ok \d+(?!.*# TODO)", "title", 40, r"(?! *\.\.\.$)\s|$"),
    Mark(r" *✖ (?!failing tests:)", "title", 40, r"(?! *[✔▶﹣])\s|$"),
    # go test, which prints no totals, so its verdicts are counted one by one
    Mark(r"--- FAIL: ", "title", 20, r" +(?!---)\S", counts=_one("failed")),
    Mark(r" +--- FAIL: ", "title", 20, r" +(?!---)\S"),
    Mark(r"--- PASS: ", "detail", counts=_one("passed")),
    Mark(r"--- SKIP: ", "detail", counts=_one("skipped")),
    Mark(r"FAIL\t", "summary", counts=_one("package failed")),
    Mark(r"ok  \t", "summary", counts=_one("package ok")),
    Mark(r"panic: ", "title", 30, r"(?!FAIL|exit status)"),
    Mark(r"\S+\.go:\d+:\d+: ", "title"),
    # cargo test
    Mark(r"test result: \w+\. \d+ passed;", "summary", counts=listed),
    Mark(r"---- .+ stdout ----$", "title", 30, r"(?!stack backtrace:|failures:|note: run with)"),
)
# This matches the line break before a line, which is much quicker to search for than the start of a line.
ANY_MARK = re.compile("\n(?:" + "|".join(f"({mark.start})" for mark in MARKS) + ")", re.MULTILINE)
# With -v, go prints a test's messages before its verdict.
GO_MESSAGE = re.compile(r" +\S+\.go:\d+: | {8}")

# Errors in the output of any other command. The stems and words are matched against lower-case text. The indented lines
# after an error belong to it.
ERROR = Mark("", "title", 60, r"\s|\d+ +\||\w[\w.]*(?:Error|Exception|Interrupt)\b")
ERROR_STEMS = ("error", "exception", "fail", "fatal", "panic", "traceback", "conflict", "denied", "undefined", "found")
ERROR_WORDS = re.compile(
    r"(?:error|exception):|(?<![\w/.-])(?<!\b0 )(?:error|exception|fail(?:ed|ure)?|fatal|panic(?:ked)?|traceback"
    r"|conflict|permission denied|undefined reference|not found)(?![\w/-]|\.\w|[=:] ?0\b)"
)

# Lines within a failure that say nothing about it.
NOISE = re.compile(
    r"[\s|^~{}-]*$"  # blank, or only underlining
    r"|.*\((?:node:|[^()]{0,200}node_modules/)"  # frames of node and of packages
    r"| *(?:duration_ms|type|failureType|generatedMessage|operator|code|stack): | *error: \|-$"  # node's bookkeeping
    r"|goroutine \d+ |(?:created by )?testing\.|panic\(|\t(?:\S*/src/)?(?:testing|runtime)/"  # frames of go itself
)
# Lines that help a person find their way, but add no fact. A frame's source line goes with it.
LIBRARY_FRAME = re.compile(r' +File "(?:<frozen |[^"]*/(?:lib/python3[^/]*|site-packages)/)')
ASIDE = re.compile(
    r"E +(?:Omitting \d+ identical|Use -v+ to get)"  # pytest's advice
    r"|For more information about |Some errors have detailed "  # rustc's
    r"| +\| [-+^~| ]*\S{0,12}$"  # a compiler's pointers and one-word labels
)
# The lines of source that Jest prints around the line that failed.
SOURCE_CONTEXT = re.compile(r" {6}\d+ \|")
