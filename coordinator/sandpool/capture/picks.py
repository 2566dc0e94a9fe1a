"""Chooses and ranks the lines that matter: one of each kind of failure before a second of any, or else an outline.

Several queues of lines compete for the budget: failures, ordinary lines, the two ends and so on. A line's rank is the
number of bytes up to it in its queue, divided by the queue's weight. So the queues share the budget by their weights,
and what a short queue leaves goes to the others.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise, zip_longest
from typing import NamedTuple

from sandpool.capture.entries import Entry, Part
from sandpool.capture.kinds import MAX_REPEATS, Kind
from sandpool.capture.outline import Outline, evenly, outline
from sandpool.capture.sample import FULLY_READ_LINES, LINE_CHARS, Sample
from sandpool.capture.summaries import summary
from sandpool.capture.traits import Level, Role, traits_of
from sandpool.model.row_budget import DEFAULT_ROW_BYTES
from sandpool.rows.lines import MIN_LINE_BYTES, Line

_SHOWN_WHOLE = 15  # An output of at most this many lines is shown whole, even if it is a test run.
_ROW_BYTES = 12  # This is about what the markup of a line costs.
_EDGE_LINES = 20
_DETAILS_FIRST = 6
_MANY, _OF_A_FLOOD = 24, 3  # A kind with more than `_MANY` entries gets only this many further ones.
_FEW_KINDS = 40
_FRAME_BYTES = 200  # The rows around the quoted lines take about this much.
_UNSAID = (Role.BLANK, Role.NOISE, Role.LIBRARY, Role.PASS, Role.POINTER, Role.SOURCE, Role.SECTION)
_TOTAL = re.compile(
    r"\b\d+ (?:pass|fail|error|problem|warning|test|example)|\b(?:[Tt]ests|[Ff]ail\w*)[\w ]{0,6}[:=] ?\d"
)


class Picks(NamedTuple):
    """The lines chosen from a command's output.

    Attributes:
        parser: "test-output" if a test runner's summary was recognized, and otherwise "generic".
        summary: The counts of a test run, such as "2 failed, 5 passed".
        lines: The lines to show, by stream and in order.
        kept: Every line that is at hand, by stream and number, with which to fill gaps between those.
    """

    parser: str
    summary: str
    lines: dict[str, list[Line]]
    kept: dict[str, dict[int, str]]


def _in_turn(*queues: Iterable[int]) -> Iterator[int]:
    return (number for numbers in zip_longest(*queues) for number in numbers if number)


def _numbers(entries: Iterable[Entry], part: Part, most: int | None = None) -> Iterator[int]:
    return (number for entry in entries for number, _ in islice(entry.lines(part), most))


def _by_interest(kinds: list[Kind]) -> list[Kind]:
    """Puts the gravest kinds first, and of those the earliest three, the commonest three, and then the rarest."""
    ordered: list[Kind] = []
    for level in sorted(Level, reverse=True):
        peers = [kind for kind in kinds if kind.first.level is level]
        rarest = sorted(evenly(peers[3:]), key=lambda kind: kind.count)
        ordered += [*peers[:3], *rarest[:-4:-1], *rarest[:-3]]
    return ordered


def _further(kinds: list[Kind]) -> Iterator[Entry]:
    """Yields the entries after the first of each kind, a round at a time, and each kind's odd ones first."""

    def queue(kind: Kind) -> list[Entry]:
        shown = [variant.entries[: None if variant.count <= MAX_REPEATS else 2] for _, variant in kind.by_oddness()]
        further = [entry for entries in zip_longest(*shown) for entry in entries if entry and entry is not kind.first]
        # Each diagnostic is a place to mend, but a flood of other failures usually has one cause.
        is_flood = kind.count > _MANY and (kind.first.is_test or not kind.first.is_diagnostic)
        return further[: _OF_A_FLOOD if is_flood else _MANY]

    queues = [queue(kind) for kind in sorted(kinds, key=lambda kind: kind.count) if kind.count > 1]
    return (entry for entries in zip_longest(*queues) for entry in entries if entry)


class _Ranking:
    """The ranks given so far to the lines of one stream."""

    def __init__(self, sample: Sample) -> None:
        self.sample, self.spread, self.kinds = sample, sample.spread(), sample.kinds.merged()
        entries = [entry for kind in self.kinds for variant in kind.variants.values() for entry in variant.entries]
        self.texts = self.spread | sample.summaries
        self.texts.update(line for entry in entries for part in Part for line in entry.lines(part))
        self._in_failures = {n for one in entries if one.level for part in Part for n, _ in one.lines(part)}
        self.ranks: dict[int, float] = {}
        self.alike: dict[int, int] = {}

    def queue(self, numbers: Iterable[int], weight: float, start: float = 0) -> float:
        """Ranks these lines in order, and returns the last rank. A line that is in several queues gets its best."""
        rank = start
        for number in numbers:
            if self.ranks.get(number, rank + 1) > rank:
                rank += (min(len(self.texts[number]), 2 * MIN_LINE_BYTES) + _ROW_BYTES) / weight
                self.ranks[number] = min(rank, self.ranks.get(number, rank))
        return rank

    def of_levels(self, *levels: Level) -> list[Kind]:
        """Returns the kinds of these levels, best first, and notes their counts for showing."""
        kinds = _by_interest([kind for kind in self.kinds if kind.first.level in levels])
        for kind in kinds:
            number = kind.first.head[0]
            if kind.first.level is not Level.PLAIN:
                self.alike[number] = kind.count * (kind.count > 1)
            elif kind.count > 2 and self.sample.total <= FULLY_READ_LINES and number not in self._in_failures:
                self.alike[number] = kind.count
        return kinds

    def edges(self, head: int, tail: int) -> Iterator[int]:
        numbers = [number for number, text in self.spread.items() if traits_of(text).role not in _UNSAID]
        return _in_turn(numbers[: -tail - 1 : -1], numbers[:head])

    def lines(self) -> list[Line]:
        return [
            Line(number, self.texts[number], rank, len(self.texts[number]) > LINE_CHARS, self.alike.get(number, 0))
            for number, rank in sorted(self.ranks.items())
        ]


def _ordinary(ranking: _Ranking) -> Iterator[int]:
    """Yields one line of each ordinary kind, and then the lines of a kind that have a word which few others have."""
    kinds = [kind for kind in ranking.of_levels(Level.PLAIN) if kind.first.traits.role is Role.TEXT]
    yield from _numbers((kind.first for kind in kinds), Part.GIST)
    for kind in kinds:
        odd = [variant.entries[0] for oddness, variant in kind.by_oddness() if oddness * kind.count > 4 * _MANY]
        yield from _numbers(odd[:_OF_A_FLOOD] if kind.count > _MANY else _further([kind]), Part.GIST)


def _totals(ranking: _Ranking) -> list[int]:
    """Returns the lines that sum up the run, the last one first."""
    heads = (kind.first.head for kind in ranking.kinds if kind.count == 1)
    return sorted([*ranking.sample.summaries, *(number for number, text in heads if _TOTAL.search(text))], reverse=True)


def _rank_kinds(ranking: _Ranking, kinds: list[Kind], weight: float) -> float:
    """Ranks the first failure of each kind: the gist of all of them, then their facts, and then their details."""
    firsts = [kind.first for kind in kinds]
    # A runner that explains its failures also lists their bare names, which add little.
    is_explained = any(entry.is_test and not entry.is_alone for entry in firsts)
    names = [entry for entry in firsts if is_explained and entry.is_test and entry.is_alone]
    firsts = [entry for entry in firsts if not (is_explained and entry.is_test and entry.is_alone)]
    numbers = chain(
        _numbers(firsts[:1], Part.GIST),
        _numbers(firsts[:1], Part.FACT),
        _numbers(firsts, Part.GIST),
        _numbers(firsts, Part.FACT),
        _numbers(names, Part.GIST, 1),
    )
    return ranking.queue(numbers, weight)


def _rank_more(ranking: _Ranking, kinds: list[Kind], weight: float, start: float) -> None:
    """Ranks further failures of the same kinds, beside the details of the first ones."""
    firsts = [kind.first for kind in kinds]
    # The few failures of a small kind may well have different causes, so they get more room than a large kind's.
    for group, share in (([kind for kind in kinds if kind.count <= MAX_REPEATS], 2), (kinds, 0.5)):
        further = (chain(_numbers([one], Part.GIST), _numbers([one], Part.FACT, 2)) for one in _further(group))
        ranking.queue(chain.from_iterable(further), weight * share, start)
    details = chain(_numbers(firsts, Part.DETAIL, _DETAILS_FIRST), _numbers(firsts, Part.DETAIL))
    end = ranking.queue(details, weight / 2, start)
    ranking.queue(_numbers(firsts, Part.REST), weight / 8, end)


def _rank_failure(rankings: list[_Ranking], is_test_run: bool) -> None:
    """Ranks the output of a test run, or one that is about failure."""
    ends, found = [], []
    for ranking in rankings:
        ranking.queue(_totals(ranking)[:5], 3)
        ranking.queue(ranking.edges(0, 2) if is_test_run else ranking.edges(1, 4), 2)
        found.append(kinds := ranking.of_levels(Level.ERROR, Level.PLACED, Level.MENTION, Level.WARNING))
        ends.append(_rank_kinds(ranking, kinds, 12))
    for ranking, kinds in zip(rankings, found, strict=True):
        ranking.queue(_ordinary(ranking), 3, max(ends))
        _rank_more(ranking, kinds, 8, max(ends))
        # A few words of failure in a long diff or report do not make the rest of it worthless.
        if not is_test_run and sum(kind.count for kind in kinds) <= _OF_A_FLOOD and len(ranking.kinds) > _FEW_KINDS:
            ranking.queue(outline(ranking.spread).order, 3, max(ends))


def _rank_plain(ranking: _Ranking, found: Outline, failed: bool) -> None:
    """Ranks the output of a command that succeeded, or that failed without a line which says so."""
    grave, mild = ranking.of_levels(Level.ERROR, Level.WARNING), ranking.of_levels(Level.PLACED, Level.MENTION)
    end = _rank_kinds(ranking, grave, 8)
    if found.heads:
        ranking.queue(ranking.edges(1, 2), 8)
        ranking.queue(found.order, 12)
        _rank_kinds(ranking, mild, 8 if failed else 0.5)
        ranking.queue(_ordinary(ranking), 6 if len(ranking.kinds) <= _FEW_KINDS else 0.5)
        # Records have fields that repeat, and counts of those would be only clutter.
        ranking.alike = {kind.first.head[0]: kind.count for kind in grave if kind.count > 1}
        if len(ranking.spread) == ranking.sample.total:
            ranking.alike[found.heads[0]] = len(found.heads)
    else:
        ranking.queue(ranking.edges(5, 5), 8)
        ranking.queue(ranking.edges(_EDGE_LINES, _EDGE_LINES // 2), 3)
        end = max(end, _rank_kinds(ranking, mild, 8 if failed else 2), ranking.queue(_ordinary(ranking), 4))
        if sum(kind.count for kind in grave) <= _MANY:  # Otherwise it is a log, and a sample would show only repeats.
            ranking.queue(found.order, 4, end if grave else 0)
    _rank_more(ranking, grave, 4 if not found.heads else 2, end)


def _is_about_failure(ranking: _Ranking, failed: bool) -> bool:
    """Whether a stream says why the command failed, or is largely errors and warnings although it succeeded."""
    grave = sum(kind.count for kind in ranking.kinds if kind.first.level in (Level.ERROR, Level.WARNING))
    is_largely_grave = grave > _MANY and grave > ranking.sample.total / 10
    return is_largely_grave or (failed and any(kind.first.level >= Level.PLACED for kind in ranking.kinds))


def pick(samples: dict[str, Sample], failed: bool, max_bytes: int = DEFAULT_ROW_BYTES) -> Picks:
    """Chooses the lines to show from each stream. `failed` says whether the command exited with an error."""
    rankings = {name: _Ranking(sample) for name, sample in samples.items()}
    every = list(rankings.values())
    is_test_run = any(sample.summaries for sample in samples.values())
    if is_test_run or any(_is_about_failure(ranking, failed) for ranking in every):
        _rank_failure(every, is_test_run)
    else:
        for ranking in every:
            _rank_plain(ranking, outline(ranking.spread), failed)
    total = sum(sample.total for sample in samples.values())
    size = sum(len(text.encode()) + len(">|\n") for ranking in every for text in ranking.spread.values())
    is_all_kept = total == sum(len(ranking.spread) for ranking in every)
    is_whole = total <= _SHOWN_WHOLE or (is_all_kept and size + _FRAME_BYTES <= max_bytes and not is_test_run)
    # The usual budget is not filled for its own sake, but whoever asks for a larger one wants to see more.
    if is_whole or max_bytes > DEFAULT_ROW_BYTES:
        last = max((rank for ranking in every for rank in ranking.ranks.values()), default=0)
        for ranking in every:
            ranking.queue(sorted(ranking.texts), 1, last)
            if is_whole:
                ranking.alike.clear()
    return Picks(
        "test-output" if is_test_run else "generic",
        summary(sum((sample.counts for sample in samples.values()), Counter())) if is_test_run else "",
        {name: ranking.lines() for name, ranking in rankings.items()},
        {name: ranking.texts for name, ranking in rankings.items()},
    )


def close_gaps(kept: dict[int, str], lines: list[Line], max_lines: int, max_chars: int, delay: float = 0) -> list[Line]:
    """Returns `lines` with each small gap between two of them filled in by the lines that were skipped.

    Those rank as the worse of their neighbours does, plus `delay`.
    """
    closed = lines[:1]
    for before, after in pairwise(lines):
        gap = range(before.number + 1, after.number)
        is_near = len(gap) <= max_lines and all(number in kept for number in gap)
        if is_near and sum(len(kept[number]) for number in gap) <= max_chars:
            rank = max(before.rank, after.rank) + delay
            closed += [Line(number, kept[number], rank, len(kept[number]) > LINE_CHARS) for number in gap]
        closed.append(after)
    return closed
