"""Reads a stream block by block and keeps, in bounded memory, every line that might be worth showing."""

import codecs
import re
from collections import Counter, deque

from sandpool.capture.marks import ANY_MARK, ERROR, ERROR_STEMS, ERROR_WORDS, MARKS, Counts, Mark
from sandpool.rows.lines import Line

_LINE_CHARS = 2000
_EDGE_LINES = 40
_CONTEXT_LINES = 8
_MAX_MARKS_OF_A_KIND = 100
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")


class Sample:
    """The lines kept from one stream.

    `kept` holds them by number, without colours or line endings, and `marked` says which of them are failures or
    summaries.
    """

    def __init__(self) -> None:
        self.total = 0
        self.is_text = True
        self.kept: dict[int, str] = {}
        self.marked: dict[int, Mark] = {}
        self.counts: Counts = Counter()
        self._seen: Counter[Mark] = Counter()
        self._keep_to = _EDGE_LINES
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
        # Bound an unfinished line. The bound is well above _LINE_CHARS, to leave room for colour codes that are removed
        # later.
        self._unfinished = unfinished[: 8 * _LINE_CHARS]
        if ended:
            self._scan(finished if self.total else finished.removeprefix("\ufeff"))
        if last:
            self._keep_recent(_EDGE_LINES)

    def line(self, number: int, rank: float) -> Line:
        return Line(number, self.kept[number], rank, is_cut=len(self.kept[number]) > _LINE_CHARS)

    def _scan(self, text: str) -> None:
        lines = _COLOUR.sub("", text + "\n").replace("\r\n", "\n").split("\n")[:-1]
        if max(map(len, lines)) > _LINE_CHARS:
            lines = [line if len(line) <= _LINE_CHARS else line[:_LINE_CHARS] + "…" for line in lines]
        done = 0
        for index, mark in sorted(self._marks_in(lines).items()):
            if mark.counts:
                self.counts += mark.counts(lines[index])
            if self._seen[mark] < _MAX_MARKS_OF_A_KIND:
                self._seen[mark] += 1
                self._advance(lines[done : index + 1])
                done = index + 1
                self.marked[self.total] = mark
                self._keep_recent(_CONTEXT_LINES + 1)
                self._keep_to = max(self._keep_to, self.total + mark.reach + _CONTEXT_LINES)
        self._advance(lines[done:])

    def _marks_in(self, lines: list[str]) -> dict[int, Mark]:
        """Returns the mark of each line that has one, by index.

        It searches the lines as one text wherever it can, since most blocks hold nothing of interest.
        """
        text, marks = "\n" + "\n".join(lines), {}
        if self._seen[ERROR] < _MAX_MARKS_OF_A_KIND:
            lowered = text.lower()
            if stems := [stem for stem in ERROR_STEMS if stem in lowered]:
                lower = lowered.split("\n")[1:]
                suspects = {i for stem in stems for i, line in enumerate(lower) if stem in line}
                marks = {i: ERROR for i in suspects if ERROR_WORDS.search(lower[i])}
        index, at = 0, 0
        for found in ANY_MARK.finditer(text):
            index, at = index + text.count("\n", at, found.start()), found.start()
            marks[index] = MARKS[(found.lastindex or 0) - 1]
        return marks

    def _advance(self, lines: list[str]) -> None:
        """Advances past these lines, and keeps those that are at the head of the stream or close after a mark."""
        self.kept.update(enumerate(lines[: max(self._keep_to - self.total, 0)], self.total + 1))
        self._recent.extend(lines[-_EDGE_LINES:])
        self.total += len(lines)

    def _keep_recent(self, count: int) -> None:
        self.kept.update(zip(range(self.total, self.total - count, -1), reversed(self._recent), strict=False))
