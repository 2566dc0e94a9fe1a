"""Chooses and ranks the lines that matter: a test run's summary and failures, or else errors, head and tail."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from sandpool.capture.marks import (
    ASIDE,
    ERROR,
    GO_MESSAGE,
    LIBRARY_FRAME,
    NOISE,
    PYTEST_BANNER,
    PYTEST_VERDICT,
    SOURCE_CONTEXT,
    Counts,
    Mark,
    listed,
    named_first,
)
from sandpool.capture.sample import Sample
from sandpool.rows.lines import Line

_SHOWN_WHOLE = 15  # An output of at most this many lines is shown whole.
_HEAD, _TAIL = 3, 5
_PLAIN_EDGE = 20  # When nothing stands out, this many lines are shown from each end.
_OUTCOMES_FIRST = ("failed", "error", "package failed", "passed", "package ok")
_Ranks = Iterator[tuple[int, float]]


class Picks(NamedTuple):
    """The lines chosen from a command's output.

    Attributes:
        parser: "test-output" if a test runner's summary was recognized, and otherwise "generic".
        summary: The counts of a test run, such as "2 failed, 5 passed".
        lines: The lines to show to a person, by stream.
        essential: The fewer lines to show to a model, for which each line has a cost.
    """

    parser: str
    summary: str
    lines: dict[str, list[Line]]
    essential: dict[str, list[Line]]


def _summary(counts: Counts) -> str:
    def phrase(outcome: str) -> str:
        plural = counts[outcome] > 1 and outcome.startswith(("error", "package"))
        first, *rest = outcome.split()
        return " ".join([str(counts[outcome]), first + "s" * plural, *rest])

    return ", ".join(phrase(outcome) for outcome in dict.fromkeys((*_OUTCOMES_FIRST, *counts)) if counts[outcome])


def _body(sample: Sample, title: int, mark: Mark) -> list[int]:
    body: list[int] = []
    if sample.kept[title].startswith("--- FAIL: "):
        number = title - 1
        while GO_MESSAGE.match(sample.kept.get(number, "")):
            body.insert(0, number)
            number -= 1
    for number in range(title + 1, title + 1 + mark.reach):
        line = sample.kept.get(number)
        if line is None or not re.match(mark.body, line) or sample.marked.get(number, ERROR) is not ERROR:
            break
        if not NOISE.match(line) and (mark is ERROR or not SOURCE_CONTEXT.match(line)):
            body.append(number)
    return body


def _marked(sample: Sample, with_errors: bool) -> _Ranks:
    """Yields the number and rank of each marked line, and of the lines that belong to it.

    Summaries rank first. Titles and details then alternate, so that many failures are named and the first ones are
    explained.
    """
    seen: set[tuple[str, ...]] = set()
    ordinals: Counter[str] = Counter()
    for number, mark in sample.marked.items():
        # Skip a passing test that is only counted. Also skip generic errors if they are not wanted, since the word
        # "error" may be just part of a test's name.
        if (mark.role == "detail" and mark.counts) or (mark is ERROR and not with_errors):
            continue
        body = _body(sample, number, mark)
        failure = tuple(sample.kept[line] for line in (number, *body))
        if mark.role == "title" and failure in seen:
            continue  # Some runners list each failure again at the end.
        seen.add(failure)
        ordinals[mark.role] += 1
        yield number, ordinals[mark.role] - (mark.role == "summary")
        for position, line in enumerate(body):
            # Favour both ends of the body, since a traceback's last line says what went wrong.
            yield line, 3 * ordinals[mark.role] + min(position, 2 * (len(body) - 1 - position) + 1)


def _edges(sample: Sample, head: int, tail: int) -> _Ranks:
    """Yields the number and rank of the first `head` lines and the last `tail` lines."""
    yield from ((1 + i, 2 + 3 * i) for i in range(min(head, sample.total)))
    yield from ((sample.total - i, 1 + 2 * i) for i in range(min(tail, sample.total)))


def _lines(sample: Sample, *ranks: Iterable[tuple[int, float]]) -> list[Line]:
    """Returns the ranked lines in order. A line that was ranked more than once gets its best rank."""
    best = dict(sorted(chain(*ranks), key=lambda ranked: -ranked[1]))
    return [sample.line(number, rank) for number, rank in sorted(best.items())]


def _essential(sample: Sample, lines: list[Line]) -> list[Line]:
    """Drops the lines that repeat the summary row or another line, and those that carry no information."""
    has_verdicts = PYTEST_VERDICT in sample.marked.values()

    def is_redundant(line: Line) -> bool:
        mark, above = sample.marked.get(line.number, ERROR), sample.kept.get(line.number - 1, "")
        is_repeat = mark.counts in (listed, named_first) or (mark is PYTEST_BANNER and has_verdicts)
        in_library = LIBRARY_FRAME.match(line.text) or (LIBRARY_FRAME.match(above) and line.text.startswith("    "))
        return bool(is_repeat or in_library or ASIDE.match(line.text) or NOISE.match(line.text))

    return [line for line in lines if not is_redundant(line)]


def close_gaps(sample: Sample, lines: list[Line], max_lines: int, max_chars: int) -> list[Line]:
    """Returns `lines` with each small gap between two of them filled in by the lines that were skipped."""
    closed = lines[:1]
    for before, after in pairwise(lines):
        gap = range(before.number + 1, after.number)
        is_near = len(gap) <= max_lines and all(number in sample.kept for number in gap)
        if is_near and sum(len(sample.kept[number]) for number in gap) <= max_chars:
            closed += [sample.line(number, max(before.rank, after.rank) + 0.5) for number in gap]
        closed.append(after)
    return closed


def pick(samples: dict[str, Sample], failed: bool) -> Picks:
    """Chooses the lines to show from each stream. `failed` says whether the command exited with an error."""
    marks = [mark for sample in samples.values() for mark in sample.marked.values()]
    is_test_run = any(mark.role == "summary" for mark in marks)
    # A command can fail for a reason that its tests do not explain, such as a linter that ran after them.
    explained = is_test_run and (not failed or any(mark.role == "title" and mark is not ERROR for mark in marks))
    is_short = sum(sample.total for sample in samples.values()) <= _SHOWN_WHOLE
    lines, essential = {}, {}
    for name, sample in samples.items():
        marked = list(_marked(sample, with_errors=not explained))
        if is_short or not (is_test_run or (failed and marks)):
            lines[name] = essential[name] = _lines(sample, marked, _edges(sample, _PLAIN_EDGE, _PLAIN_EDGE))
        else:
            lines[name] = _lines(sample, marked, () if explained else _edges(sample, _HEAD, _TAIL))
            essential[name] = _essential(sample, _lines(sample, marked, () if explained else _edges(sample, 1, 2)))
    summary = _summary(sum((sample.counts for sample in samples.values()), Counter())) if is_test_run else ""
    return Picks(
        "test-output" if is_test_run else "generic", summary, lines, essential if any(essential.values()) else lines
    )
