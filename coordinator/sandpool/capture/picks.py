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

_SHOWN_WHOLE = 15  # lines
_HEAD, _TAIL = 3, 5
_PLAIN_EDGE = 20  # lines at each end, when nothing stands out
_OUTCOMES_FIRST = ("failed", "error", "package failed", "passed", "package ok")
_Ranks = Iterator[tuple[int, float]]


class Picks(NamedTuple):
    """`lines` are for a person. `telling` are those of them that a model, which pays for each, still needs."""

    parser: str
    summary: str
    lines: dict[str, list[Line]]
    telling: dict[str, list[Line]]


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
    """Summaries first. Titles and details then alternate, so that many failures are named and the first explained."""
    seen: set[tuple[str, ...]] = set()
    ordinals: Counter[str] = Counter()
    for number, mark in sample.marked.items():
        # A passing test that is only counted, or the word "error" in a test's name, is no news.
        if (mark.role == "detail" and mark.counts) or (mark is ERROR and not with_errors):
            continue
        body = _body(sample, number, mark)
        failure = tuple(sample.kept[line] for line in (number, *body))
        if mark.role == "title" and failure in seen:
            continue  # some runners list each failure again at the end
        seen.add(failure)
        ordinals[mark.role] += 1
        yield number, ordinals[mark.role] - (mark.role == "summary")
        for position, line in enumerate(body):
            # A traceback's last line is its point.
            yield line, 3 * ordinals[mark.role] + min(position, 2 * (len(body) - 1 - position) + 1)


def _edges(sample: Sample, head: int, tail: int) -> _Ranks:
    yield from ((1 + i, 2 + 3 * i) for i in range(min(head, sample.total)))
    yield from ((sample.total - i, 1 + 2 * i) for i in range(min(tail, sample.total)))


def _lines(sample: Sample, *ranks: Iterable[tuple[int, float]]) -> list[Line]:
    best = dict(sorted(chain(*ranks), key=lambda ranked: -ranked[1]))
    return [sample.line(number, rank) for number, rank in sorted(best.items())]


def _telling(sample: Sample, lines: list[Line]) -> list[Line]:
    """Drops what is said elsewhere, by the summary row or by another line, and what says nothing."""
    has_verdicts = PYTEST_VERDICT in sample.marked.values()

    def is_idle(line: Line) -> bool:
        mark, above = sample.marked.get(line.number, ERROR), sample.kept.get(line.number - 1, "")
        is_repeat = mark.counts in (listed, named_first) or (mark is PYTEST_BANNER and has_verdicts)
        in_library = LIBRARY_FRAME.match(line.text) or (LIBRARY_FRAME.match(above) and line.text.startswith("    "))
        return bool(is_repeat or in_library or ASIDE.match(line.text) or NOISE.match(line.text))

    return [line for line in lines if not is_idle(line)]


def close_gaps(sample: Sample, lines: list[Line], most_lines: int, most_chars: int) -> list[Line]:
    """`lines`, with the lines between two of them wherever those are few and short."""
    closed = lines[:1]
    for before, after in pairwise(lines):
        gap = range(before.number + 1, after.number)
        is_near = len(gap) <= most_lines and all(number in sample.kept for number in gap)
        if is_near and sum(len(sample.kept[number]) for number in gap) <= most_chars:
            closed += [sample.line(number, max(before.rank, after.rank) + 0.5) for number in gap]
        closed.append(after)
    return closed


def pick(samples: dict[str, Sample], failed: bool) -> Picks:
    marks = [mark for sample in samples.values() for mark in sample.marked.values()]
    is_test_run = any(mark.role == "summary" for mark in marks)
    # A command can fail for a reason that its tests do not explain, such as a linter that ran after them.
    explained = is_test_run and (not failed or any(mark.role == "title" and mark is not ERROR for mark in marks))
    is_short = sum(sample.total for sample in samples.values()) <= _SHOWN_WHOLE
    lines, telling = {}, {}
    for name, sample in samples.items():
        marked = list(_marked(sample, with_errors=not explained))
        if is_short or not (is_test_run or (failed and marks)):
            lines[name] = telling[name] = _lines(sample, marked, _edges(sample, _PLAIN_EDGE, _PLAIN_EDGE))
        else:
            lines[name] = _lines(sample, marked, () if explained else _edges(sample, _HEAD, _TAIL))
            telling[name] = _telling(sample, _lines(sample, marked, () if explained else _edges(sample, 1, 2)))
    summary = _summary(sum((sample.counts for sample in samples.values()), Counter())) if is_test_run else ""
    return Picks(
        "test-output" if is_test_run else "generic", summary, lines, telling if any(telling.values()) else lines
    )
