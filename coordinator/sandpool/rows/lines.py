"""Offers a stream's lines to the builder, reading no more of it than a budget could show."""

from collections.abc import Iterator
from typing import NamedTuple

from sandpool.vault.text import count_lines

MIN_LINE_BYTES = 240  # A line may take this many bytes, however many others compete with it.
_HEAD_LINES_PER_TAIL_LINE = 2


class Line(NamedTuple):
    """A line without its ending. When not all fit, those of lower `rank` are shown.

    If `alike` is set, the line starts one of that many lines or failures that are alike, and stands for them all.
    """

    number: int
    text: str
    rank: float
    is_cut: bool = False
    alike: int = 0


def line_text(data: bytes, number: int) -> str:
    """Decodes a line. A byte order mark and the CR of a CRLF are dropped, since they are not part of its content."""
    return data.removesuffix(b"\r").decode("utf-8-sig" if number == 1 else "utf-8", errors="replace")


def _forwards(data: bytes) -> Iterator[tuple[int, int]]:
    start = 0
    while start < len(data):
        end = data.find(b"\n", start)
        yield start, (end := len(data) if end < 0 else end)
        start = end + 1


def _backwards(data: bytes) -> Iterator[tuple[int, int]]:
    end = len(data) - data.endswith(b"\n") if data else -1
    while end >= 0:
        start = data.rfind(b"\n", 0, end) + 1
        yield start, end
        end = start - 1


def _within_budget(data: bytes, spans: Iterator[tuple[int, int]], budget: int) -> Iterator[tuple[int, bytes]]:
    """Yields the index and bytes of each line in `spans`, until there are more than the budget could show."""
    spent = 0
    for i, (start, end) in enumerate(spans):
        if spent > budget:
            return
        spent += min(end - start, MIN_LINE_BYTES) + 1
        # Keep enough to exceed the budget even after a byte order mark and a CR are dropped, so that a line that is cut
        # here is never taken for a whole one.
        yield i, data[start : min(end, start + budget + 8)]


def head(data: bytes, budget: int, first: int = 1) -> list[Line]:
    return [Line(first + i, line_text(line, first + i), i) for i, line in _within_budget(data, _forwards(data), budget)]


def head_and_tail(data: bytes, budget: int) -> list[Line]:
    last = count_lines(data)
    return head(data, budget) + [
        Line(last - i, line_text(line, last - i), i * _HEAD_LINES_PER_TAIL_LINE)
        for i, line in _within_budget(data, _backwards(data), budget)
    ]
