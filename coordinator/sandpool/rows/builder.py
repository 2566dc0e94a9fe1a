"""Fits rows to a byte budget, and says what it left out."""

from collections.abc import Iterable
from dataclasses import dataclass

from sandpool.model.row_budget import DEFAULT_ROW_BYTES, check_budget
from sandpool.rows.escaping import clip, escape, row, size
from sandpool.rows.lines import MIN_LINE_BYTES, Line

DEFAULT_SHARE = 8  # When not all lines fit, one may take an eighth of the room.
_MIN_NOTE_BYTES = 48
_LINE_MARKUP = len(">|\n")


@dataclass(slots=True)
class _Fixed:
    text: str

    def render(self) -> str:
        return self.text


@dataclass(slots=True)
class _Note:
    prefix: str
    text: str
    max_bytes: int = _MIN_NOTE_BYTES

    def render(self) -> str:
        return self.prefix + clip(self.text, self.max_bytes, keep_end=True) + "\n"


class Quote:
    """The lines of one stream that could be shown, and those that have been chosen so far."""

    def __init__(self, stream: str, lines: Iterable[Line], total: int, share: int) -> None:
        self.stream, self.total, self.share = stream, total, share
        # If a line is offered twice, its better rank wins, because that one is inserted last.
        self.offered = {line.number: line for line in sorted(lines, key=lambda line: -line.rank)}
        self.shown: dict[int, str] = {}
        self.cut = 0
        self._last_of: dict[int, int] = {}  # Maps the first line of each run of adjacent lines to its last.
        self._first_of: dict[int, int] = {}  # Maps the last line of each run to its first.

    def _heading(self, first: int, last: int) -> str:
        alike = self.offered[first].alike
        return (row("alike", alike) if alike else "") + row("p", f"{self.stream}:{first}-{last}")

    def omission(self, left_out: int, cut: int) -> str:
        parts = [f"{left_out} of {self.total} lines"] * bool(left_out) + [f"{cut} cut short"] * bool(cut)
        return row("omit", self.stream, ", ".join(parts)) if parts else ""

    def take(self, line: Line, room: int, width: int) -> int | None:
        """Chooses `line`, cut to `width` bytes, and returns how many bytes that adds, or None if they exceed `room`."""
        number = line.number
        # A line that has a count starts a run of its own, since the count stands in the heading.
        first = number if line.alike else self._first_of.get(number - 1, number)
        last = self._last_of[number + 1] if number + 1 in self.shown and not self.offered[number + 1].alike else number
        joined = [run for run in ((first, number - 1), (number + 1, last)) if run[0] <= run[1]]
        markup = _LINE_MARKUP + size(self._heading(first, last)) - sum(size(self._heading(*run)) for run in joined)
        whole = escape(line.text[: width + 1])
        # The first line chosen from a stream is cut to fit the room. A later one is left out if it does not fit.
        text = clip(whole, width if self.shown else min(width, room - markup))
        if (cost := markup + size(text)) > room:
            return None
        for start, end in joined:
            del self._last_of[start], self._first_of[end]
        self._last_of[first], self._first_of[last] = last, first
        self.shown[number] = text
        self.cut += line.is_cut or text != whole
        return cost

    def clear(self) -> None:
        self.shown, self.cut, self._last_of, self._first_of = {}, 0, {}, {}

    def render(self) -> str:
        runs = (
            self._heading(first, last) + "".join(f">|{self.shown[n]}\n" for n in range(first, last + 1))
            for first, last in sorted(self._last_of.items())
        )
        return "".join(runs) + self.omission(self.total - len(self.shown), self.cut)


class Rows:
    """Rows appear in the order they were added, with recovery rows last.

    The budget goes first to what must never be lost (kept rows, the start and end of each note, omission and
    recovery rows), then to the rest of the notes, then to quoted lines by rank. Only the first can exceed it.
    """

    def __init__(self, max_bytes: int = DEFAULT_ROW_BYTES) -> None:
        self.max_bytes = check_budget(max_bytes)
        self._parts: list[_Fixed | _Note | Quote] = []
        self._recovery: dict[str, str] = {}

    def keep(self, *fields: object) -> None:
        """Adds a short row that is always shown whole."""
        self._parts.append(_Fixed(row(*fields)))

    def note(self, *fields: str) -> None:
        """Adds a row that is always shown, but whose last field may be shortened in the middle."""
        *leading, text = fields
        if len(text) > 2 * (enough := self.max_bytes + _MIN_NOTE_BYTES):
            text = text[:enough] + text[-enough:]
        self._parts.append(_Note(row(*leading, "")[:-1], escape(text)))

    def quote(self, stream: str, lines: Iterable[Line], total: int, *, share: int = DEFAULT_SHARE) -> None:
        """Offers some of a stream's `total` lines. When not all fit, one line gets 1/`share` of the room at most."""
        if total:
            self._parts.append(Quote(stream, lines, total, min(share, total)))

    def recover(self, output_id: str, recoverability: str, stream: str, first: int, last: int) -> None:
        """Adds the row that says how to get an output back, or that it was not kept. Each output gets only one."""
        where = ("vault", output_id, stream, f"{first}-{max(first, last)}")
        self._recovery.setdefault(
            output_id, row("rec", *(where if recoverability == "exact" else (recoverability, output_id)))
        )

    def render(self) -> str:
        quotes = [part for part in self._parts if isinstance(part, Quote)]
        notes = [part for part in self._parts if isinstance(part, _Note)]
        recovery = "".join(self._recovery.values())
        for note in notes:
            note.max_bytes = self.max_bytes + _MIN_NOTE_BYTES
        if not _fill(quotes, self._room(recovery), whole=True):
            for note in notes:
                note.max_bytes = _MIN_NOTE_BYTES
            # Room is held back for the longest omission row that each stream could need.
            held = sum(size(quote.omission(quote.total, quote.total)) for quote in quotes)
            spare = max(self._room(recovery) - held, 0) // (2 if quotes else 1)
            for i, note in enumerate(sorted(notes, key=lambda note: size(note.text))):
                extra = min(max(size(note.text) - note.max_bytes, 0), spare // (len(notes) - i))
                note.max_bytes, spare = note.max_bytes + extra, spare - extra
            _fill(quotes, self._room(recovery) - held, whole=False)
        return "".join(part.render() for part in self._parts) + recovery

    def _room(self, recovery: str) -> int:
        fixed = "".join(part.render() for part in self._parts if not isinstance(part, Quote))
        return self.max_bytes - size(fixed + recovery)


def _fill(quotes: list[Quote], room: int, *, whole: bool) -> bool:
    """Chooses the lines that fit in `room`, and returns whether nothing was left out or cut.

    Lines are taken by rank or, with `whole`, in order and at full width.
    """
    for quote in quotes:
        quote.clear()
    widths = {quote: room if whole else max(room // quote.share, MIN_LINE_BYTES) for quote in quotes}
    offers = [(line, quote) for quote in quotes for line in quote.offered.values()]
    for line, quote in sorted(offers, key=lambda offer: (0 if whole else offer[0].rank, offer[0].number)):
        if quote in widths:
            if (cost := quote.take(line, room, widths[quote])) is None:
                del widths[quote]  # Take no more from this stream, so that a worse line never replaces a better one.
            room -= cost or 0
    return room >= 0 and all(len(quote.shown) == quote.total and not quote.cut for quote in quotes)
