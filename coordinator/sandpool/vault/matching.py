"""Finds a phrase in one chunk's lines, in any case, and says how well each matches."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from sandpool.model.errors import invalid
from sandpool.vault.arguments import encode_utf8
from sandpool.vault.chunks import MAX_QUERY_CHARS, Chunk

CUT = "…"  # This marks where a hit leaves out part of its line.
_MAX_WHOLE_LINE_CHARS = 400
_CONTEXT_CHARS = 120


class Found(NamedTuple):
    """A matching line.

    A lower `rank` is better. A whole word ranks above part of one, and then the query's own case above another.
    """

    rank: int
    line: int
    text: str


def _as_word(text: str) -> re.Pattern[str]:
    """Return a pattern that matches `text` only where it is not part of a longer word."""
    # The look-behind follows the literal, which lets the engine skip ahead to it.
    before = rf"(?<!\w.{{{len(text)}}})" if re.match(r"\w", text) else ""
    after = r"(?!\w)" if re.match(r"\w", text[-1]) else ""
    return re.compile(re.escape(text) + before + after)


class Phrase:
    """A search query that has been checked, and prepared for matching."""

    def __init__(self, query: str) -> None:
        if not isinstance(query, str) or not query:
            raise invalid("the query must be some text to look for")
        self._query, self._folded = query, query[: MAX_QUERY_CHARS + 1].casefold()
        if len(self._folded) > MAX_QUERY_CHARS:
            raise invalid(f"the query is longer than {MAX_QUERY_CHARS} characters; search for a part of it")
        if "\n" in query:
            raise invalid("the query spans lines, and a match cannot; search for one of them")
        encode_utf8("the query", query)
        self._word = _as_word(self._folded)

    def lines_in(self, chunk: Chunk) -> Iterator[Found]:
        """Yield each line of the chunk that contains the phrase."""
        text = chunk.text
        if self._folded not in (folded := text.casefold()):
            return
        lines = text.split("\n")
        for i, folded_line in enumerate(folded.split("\n")):
            if (at := folded_line.find(self._folded)) < 0:
                continue
            word = self._word.search(folded_line)
            shown = self._window(
                lines[i],
                word.start() if word else at,
                cut_before=i == 0 and chunk.mid_line,
                cut_after=i == len(lines) - 1 and len(chunk.data) > chunk.size,
            )
            if i == 0 and chunk.start == 0:
                shown = shown.removeprefix("\ufeff")
            yield Found(2 * (word is None) + (self._query not in lines[i]), chunk.line + i, shown)

    def _window(self, line: str, folded_at: int, *, cut_before: bool, cut_after: bool) -> str:
        """Return the line as a hit shows it: whole if it is short, and otherwise the part around the match."""
        line = line.removesuffix("\r")
        start, end = 0, len(line)
        if end > _MAX_WHOLE_LINE_CHARS:
            # Folding can lengthen text ("ß" becomes "ss"), so the offset is mapped back.
            at = bisect_left(range(end), folded_at, key=lambda n: len(line[:n].casefold()))
            start, end = max(0, at - _CONTEXT_CHARS), at + len(self._folded) + _CONTEXT_CHARS
        return CUT * (cut_before or start > 0) + line[start:end] + CUT * (cut_after or end < len(line))
