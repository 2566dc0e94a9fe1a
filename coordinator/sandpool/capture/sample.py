"""Reads a stream block by block and keeps, in bounded memory, every line that might be worth showing."""

import codecs
import re
from collections import Counter, deque

from sandpool.capture.entries import Splitter
from sandpool.capture.kinds import Kinds
from sandpool.capture.summaries import Counts, tallies_in
from sandpool.capture.traits import FAILED_REQUEST, STEMS, SUSPECT_START

LINE_CHARS = 2000
# Past this many lines, only those that may be failures are sorted into kinds, which is many times quicker.
FULLY_READ_LINES = 50_000
_EDGE_LINES = 40
_PAGE_LINES = 64
_PAGES_CHARS = 1 << 20
_LINE_OVERHEAD_CHARS = 64
_MAX_SUMMARIES = 100
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")


class Sample:
    """What is kept of one stream. Lines are numbered from 1, and have no colours or line endings.

    Attributes:
        kinds: Its entries, grouped and counted.
        summaries: The lines that sum up a test run, by number.
        counts: The numbers of tests that passed, failed and so on.
    """

    def __init__(self) -> None:
        self.total = 0
        self.is_text = True
        self.kinds = Kinds()
        self.summaries: dict[int, str] = {}
        self.counts: Counts = Counter()
        self._splitter = Splitter(self.kinds.add)
        self._last_read = 0
        self._pages: dict[int, list[str]] = {}  # Every `_stride`th page of lines, by the number of the page.
        self._stride, self._pages_chars = 1, 0
        self._recent: deque[str] = deque(maxlen=_EDGE_LINES)
        self._unfinished = ""
        self._lenient = codecs.getincrementaldecoder("utf-8")("replace")
        self._strict = codecs.getincrementaldecoder("utf-8")()

    def feed(self, block: bytes, *, last: bool = False) -> None:
        try:
            self.is_text = self.is_text and "\0" not in self._strict.decode(block, last)
        except UnicodeDecodeError:
            self.is_text = False
        text = self._unfinished + self._lenient.decode(block, last)
        finished, ended, unfinished = (text + "\n" * bool(last and text)).rpartition("\n")
        # Bound an unfinished line. The bound is well above LINE_CHARS, to leave room for colour codes that are removed
        # later.
        self._unfinished = unfinished[: 8 * LINE_CHARS]
        if ended:
            self._scan(finished if self.total else finished.removeprefix("\ufeff"))
        if last:
            self._splitter.finish()

    def spread(self) -> dict[int, str]:
        """Returns lines by number: all of a short stream, and of a long one its ends and evenly spaced stretches."""
        pages = self._pages.items()
        lines = {page * _PAGE_LINES + i: text for page, texts in pages for i, text in enumerate(texts, 1)}
        return lines | dict(enumerate(self._recent, self.total - len(self._recent) + 1))

    def _scan(self, text: str) -> None:
        lines = _COLOUR.sub("", text + "\n").replace("\r\n", "\n").split("\n")[:-1]
        if max(map(len, lines)) > LINE_CHARS:
            lines = [line if len(line) <= LINE_CHARS else line[:LINE_CHARS] + "…" for line in lines]
        summaries = set()
        for index, tally in tallies_in(lines):
            self.counts.update(tally.counts(lines[index]))
            if tally.is_summary and len(self.summaries) < _MAX_SUMMARIES:
                self.summaries[self.total + index + 1] = lines[index]
                summaries.add(index)
        self._split(lines, summaries)
        self._keep_pages(lines)
        self._recent.extend(lines[-_EDGE_LINES:])
        self.total += len(lines)

    def _split(self, lines: list[str], summaries: set[int]) -> None:
        splitter = self._splitter
        suspects = _suspects(lines) if self.total + len(lines) > FULLY_READ_LINES else set()
        if self.total >= FULLY_READ_LINES and not suspects and not splitter.is_in_failure:
            return
        for index, line in enumerate(lines):
            number = self.total + index + 1
            if (
                number <= FULLY_READ_LINES
                or index in suspects
                or (self._last_read == number - 1 and splitter.is_in_failure)
            ):
                if self._last_read < number - 1:  # The line before a failure may be its start, so that is read too.
                    splitter.finish()
                    splitter.read(number - 1, lines[index - 1] if index else self._recent[-1])
                splitter.read(number, line, stands_alone=index in summaries)
                self._last_read = number

    def _keep_pages(self, lines: list[str]) -> None:
        for page in range(self.total // _PAGE_LINES, (self.total + len(lines) - 1) // _PAGE_LINES + 1):
            if page % self._stride:
                continue
            start = page * _PAGE_LINES - self.total
            part = lines[max(start, 0) : start + _PAGE_LINES]
            self._pages.setdefault(page, []).extend(part)
            self._pages_chars += _chars(part)
            if self._pages_chars > _PAGES_CHARS and len(self._pages[page]) == _PAGE_LINES:
                self._stride *= 2
                self._pages = {kept: texts for kept, texts in self._pages.items() if kept % self._stride == 0}
                self._pages_chars = sum(map(_chars, self._pages.values()))


def _chars(lines: list[str]) -> int:
    return sum(map(len, lines)) + _LINE_OVERHEAD_CHARS * len(lines)


def _suspects(lines: list[str]) -> set[int]:
    """Returns the indexes of the lines that may be failures. Most blocks have no stem at all, which is quick to see."""
    text = "\n".join(lines)
    lowered = text.lower()
    suspects = {index for index, found in enumerate(map(SUSPECT_START.match, lines)) if found}
    if stems := [stem for stem in STEMS if stem in lowered]:
        lower = lowered.split("\n")
        suspects.update(index for stem in stems for index, line in enumerate(lower) if stem in line)
    if FAILED_REQUEST.search(text):
        suspects.update(index for index, line in enumerate(lines) if FAILED_REQUEST.search(line))
    return suspects
