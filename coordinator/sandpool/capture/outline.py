"""Finds the structure of ordinary output: its repeating heads, and the line under each that says the most."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, zip_longest
from typing import NamedTuple, TypeVar

from sandpool.capture.shapes import NUMBER, PLACEHOLDERS, lead
from sandpool.capture.traits import Role, Traits, traits_of

_Item = TypeVar("_Item")
_MIN_LINES_OF_A_RECORD = 2.5
_FOLDER_OR_FILE = re.compile(r"[^\s:]+(?=:\d)|\S*/")


class Outline(NamedTuple):
    """`heads` has the numbers of the outermost repeating heads. `order` has every line worth showing, best first."""

    heads: list[int]
    order: list[int]


def evenly(items: Sequence[_Item]) -> Iterator[_Item]:
    """Yields both ends, then the middle, and so on, so that however few are taken, they are spread over all."""
    yield from items[:1]
    yield from items[1:][-1:]
    spans = [(0, len(items) - 1)]
    for start, end in spans:  # The list grows as it is read, so this goes breadth first.
        if end - start > 1:
            middle = (start + end) // 2
            yield items[middle]
            spans += (start, middle), (middle, end)


def _is_set_off(number: int, lines: dict[int, Traits]) -> bool:
    return number - 1 not in lines or number + 1 not in lines or lines[number + 1].indent > lines[number].indent


def _repeating_heads(lines: dict[int, Traits], texts: dict[int, str]) -> list[list[int]]:
    """Returns each series of lines that start alike and divide the output into records, the outermost first."""
    series: defaultdict[tuple[int, str], list[int]] = defaultdict(list)
    numbers = list(lines)
    for index, number in enumerate(numbers):
        series[lines[number].indent, lead(texts[number])].append(index)

    def divides(indexes: list[int]) -> bool:
        apart = sum(numbers[b] - numbers[a] > 1 for a, b in pairwise(indexes))
        # Two lines that start alike may be chance, unless the output starts with one of them.
        is_series = len(indexes) > 2 or (len(indexes) == 2 and indexes[0] == 0)
        is_varied = len({texts[numbers[index]] for index in indexes}) > len(indexes) / 2
        covers = indexes[0] < len(numbers) / 3 and (indexes[0] == 0 or indexes[-1] > len(numbers) / 2)
        is_sparse = len(indexes) * _MIN_LINES_OF_A_RECORD <= numbers[-1] and apart >= (len(indexes) - 1) * 0.6
        # A head opens the output, follows a gap, or has lines indented under it.
        set_off = sum(_is_set_off(numbers[index], lines) for index in indexes)
        return is_series and is_varied and covers and is_sparse and (indexes[0] < 3 or set_off >= len(indexes) * 0.6)

    levels: list[list[int]] = []
    for _, indexes in sorted(series.items(), key=lambda item: (item[0][0], item[1][0])):
        # A series that is no longer than the last one is only another field of the same records.
        if len(levels) < 2 and divides(indexes) and (not levels or len(indexes) > 1.3 * len(levels[-1])):
            levels.append([numbers[index] for index in indexes])
    return levels


def _records(heads: list[int], lines: dict[int, Traits]) -> list[list[int]]:
    """Returns the numbers of the lines under each head."""
    records: list[list[int]] = [[]]
    starts = set(heads)
    for number in lines:
        if number in starts:
            records.append([])
        else:
            records[-1].append(number)
    return records[1:]


def _dullness(records: list[list[int]], lines: dict[int, Traits], texts: dict[int, str]) -> dict[int, float]:
    """Scores each line of these records. The lowest is prose that opens a paragraph, such as a commit's subject."""
    copies = Counter(texts.values())
    holders = Counter(shape for record in records for shape in {lines[number].shape for number in record})

    def score(number: int, is_last: bool) -> float:
        traits = lines[number]
        is_field = holders[traits.shape] > max(len(records) / 2, 1)
        is_wordy = sum(word not in PLACEHOLDERS for word in traits.shape) > 1
        opens_paragraph = is_wordy and texts.get(number - 1) == ""
        dull = 3 * (copies[texts[number]] > 2) + 2 * is_field + (not is_wordy) + 1.5 * bool(traits.indent)
        # A field that ends every record usually sums it up.
        return dull - 2 * opens_paragraph - 2.25 * (is_last and is_field)

    return {number: score(number, number == record[-1]) for record in records for number in record}


def _by_records(levels: list[list[int]], lines: dict[int, Traits], texts: dict[int, str]) -> Iterator[int]:
    heads, inner = levels[0], levels[1] if len(levels) > 1 else []
    records = _records(heads, {number: lines[number] for number in sorted(lines.keys() - inner)})
    dullness = _dullness(records, lines, texts)
    pairs = list(
        evenly([(head, sorted(under, key=dullness.__getitem__)) for head, under in zip(heads, records, strict=True)])
    )
    for head, under in pairs:
        yield head
        if lines[head].shape[1:2] in ((NUMBER,), ()):  # A head such as "commit 3f2a" says nothing by itself.
            yield from under[:1]
    yield from (under[0] for _, under in pairs if under)
    # The records take turns, but one that has only dull lines left gives way. Every third line is an inner head.
    turns = [(turn + 8 * dullness[number], number) for _, under in pairs for turn, number in enumerate(under)]
    rest = (number for _, number in sorted(turns, key=lambda one: one[0]))
    yield from (number for numbers in zip_longest(evenly(inner), rest, rest) for number in numbers if number)


def _by_folders(texts: dict[int, str], numbers: list[int]) -> Iterator[int]:
    """In a list of paths or of matches, the first line of each folder or file serves as its head."""
    firsts: dict[str, int] = {}
    for number in numbers:
        if found := _FOLDER_OR_FILE.match(texts[number]):
            firsts.setdefault(found[0], number)
    yield from evenly(list(firsts.values()))
    yield from evenly(numbers)


def outline(texts: dict[int, str]) -> Outline:
    """`texts` has the lines of a stream by number and in order, or stretches from all over a long one."""
    lines = {number: traits for number, text in texts.items() if (traits := traits_of(text)).role is not Role.BLANK}
    if levels := _repeating_heads(lines, texts):
        return Outline(levels[0], list(_by_records(levels, lines, texts)))
    return Outline([], list(_by_folders(texts, list(lines))))
