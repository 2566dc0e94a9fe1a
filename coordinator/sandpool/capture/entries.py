"""Splits a stream into entries: each is one ordinary line, or a failure with the lines that belong to it."""

import re
from collections.abc import Callable
from enum import IntEnum

from sandpool.capture.shapes import Shape, lead, shape, without_numbers
from sandpool.capture.traits import Level, Role, Traits, traits_of

Numbered = tuple[int, str]

_REACH, _BANNER_REACH = 300, 5000  # An entry ends after this many lines, even if nothing else ends it.
_LINES_OF_A_PART = 24
_FACTS = 3
_TRAILING_LINES = 8
_MAX_DEPTH = 16
_CONTEXT_CHARS = 240  # Neighbouring lines are added after an entry's size has been counted, so they must be short.
_PARAMETERS = re.compile(r"\[.*\]|[\s_]+")
_TIMESTAMP = re.compile(r".{0,40}\d\d:\d\d:\d\d")
_ATTACHED = (Role.FRAME, Role.LIBRARY, Role.POINTER, Role.SOURCE, Role.NOTE, Role.CAUSE, Role.NOISE)


class Part(IntEnum):
    """How much a line adds to its entry."""

    GIST = 0  # What failed, and the message.
    FACT = 1  # Where it failed, and what comes right after the message, such as the expected and the actual value.
    DETAIL = 2
    REST = 3


class Entry:
    """A line, and those that belong to it. However long it is, it keeps only a bounded number of them."""

    __slots__ = ("_facts", "_last", "_message", "_place", "_thrown", "head", "is_alone", "level", "parts", "traits")

    def __init__(self, head: Numbered, traits: Traits) -> None:
        self.head, self.traits, self.level = head, traits, traits.level
        self.is_alone = True
        self.parts: dict[Part, list[Numbered]] = {}
        self._message: tuple[Numbered, Traits] | None = None  # The first line that says what is wrong.
        self._thrown: tuple[Numbered, Traits] | None = None  # The last exception, which in a chain is another line.
        self._place: Numbered | None = None
        self._last = head, traits  # The last line that is not blank.
        self._facts = _FACTS

    @property
    def is_test(self) -> bool:
        return self.traits.role in (Role.TITLE, Role.BANNER)

    @property
    def is_diagnostic(self) -> bool:
        return self.traits.role is Role.DIAGNOSTIC or (self._place is not None and self._thrown is None)

    def takes(self, number: int, traits: Traits) -> bool:
        """Whether the next line that is not blank belongs to this entry."""
        role, own, last = traits.role, self.traits, self._last[1]
        if self.level is Level.PLAIN:  # A line that is followed by a place in a file is a diagnostic after all.
            is_pointer = role is Role.POINTER and "^" in traits.message
            is_placed = is_pointer or (role is Role.FRAME and traits.indent > own.indent)
            return is_placed and own.role is Role.TEXT and number == self.head[0] + 1
        if role in (Role.BANNER, Role.SECTION, Role.TITLE):
            return False
        if own.role is Role.BANNER:
            return number - self.head[0] < _BANNER_REACH
        if number - self.head[0] > _REACH or role is Role.PASS:
            return False
        if role is Role.DIAGNOSTIC:
            return traits.indent > own.indent and (self.is_test or traits.level is Level.PLACED)
        if role in _ATTACHED or traits.indent > own.indent:
            return True
        if role is Role.TEXT:  # A line that ends in a colon announces the next one.
            return last.message.endswith(":") and traits.level is not Level.ERROR
        if role is Role.TRACEBACK:
            return (self.is_alone and own.role is not Role.DIAGNOSTIC) or last.role is Role.CAUSE
        if role is Role.EXCEPTION:  # It ends a traceback, or follows the line that announced it.
            is_awaited = self._thrown is None and own.role not in (Role.EXCEPTION, Role.DIAGNOSTIC)
            return is_awaited or (own.role is not Role.EXCEPTION and last.indent > traits.indent and self._is_python())
        return False

    def _is_python(self) -> bool:
        """Python prints the innermost frame and the exception last. Most languages print them first."""
        return self._place is not None and ".py" in self._place[1]

    def add(self, line: Numbered, traits: Traits) -> None:
        (above, last), role = self._last, traits.role
        self._last, self.is_alone = (line, traits), False
        if self.level is Level.PLAIN:
            self.level = Level.PLACED
            if role is Role.POINTER and len(traits.shape) > 2:  # The head is only source, and this is the message.
                self._message = line, traits
        if role in (Role.NOISE, Role.LIBRARY, Role.TRACEBACK) or not (traits.shape or role is Role.POINTER):
            return
        if role in (Role.EXCEPTION, Role.CAUSE) and self._is_new_exception(traits, last):
            self._add_exception(line, traits)
        elif role is Role.FRAME:
            self._keep(Part.DETAIL, line)
            if self._place is None or self._is_python():
                self._place = line
            if self._message:
                self._facts = 0
        elif role is Role.POINTER:
            if "^" in line[1] and last.role is not Role.POINTER and above[1].strip():
                self._keep(Part.DETAIL, above)
            if len(traits.shape) > 1:
                self._keep(Part.FACT if "^" in line[1] else Part.DETAIL, line)
        elif role is Role.SOURCE:
            if line[1].lstrip().startswith(">"):  # This marks the line that failed.
                self._keep(Part.DETAIL, line)
        elif last.role is Role.LIBRARY and traits.indent > last.indent:
            return  # This is the source of a library's frame.
        else:
            self._add_text(line, traits, last, is_adjacent=above[0] == line[0] - 1)

    def _is_new_exception(self, traits: Traits, last: Traits) -> bool:
        if traits.role is Role.CAUSE:
            return traits.message.startswith("Caused by: ")
        return last.role is not Role.EXCEPTION and not traits.message.startswith("E    ")

    def _add_exception(self, line: Numbered, traits: Traits) -> None:
        if self._thrown is None:
            self._message = line, traits
        self._keep(Part.DETAIL, line)
        self._thrown, self._facts = (line, traits), _FACTS
        if self.level is Level.MENTION:
            self.level = Level.ERROR

    def _add_text(self, line: Numbered, traits: Traits, last: Traits, *, is_adjacent: bool) -> None:
        follows_frame = last.role is Role.FRAME and is_adjacent
        if traits.role is Role.NOTE:
            self._facts = 0
            self._keep(Part.DETAIL, line)
        elif follows_frame and traits.indent > last.indent:  # This is the frame's source.
            self._keep(Part.DETAIL, line)
        elif self._message is None and self.traits.role is Role.BANNER:
            # Before its message, a failure may show the test's source, which is indented, and what the test printed.
            if not traits.indent and (follows_frame or traits.level is Level.ERROR):
                self._message = line, traits
            elif not traits.indent:
                self._keep(Part.REST, line)
        elif self._message is None and self.is_test:
            self._message = line, traits
        elif self._facts:
            self._facts -= 1
            self._keep(Part.FACT, line)
        else:
            self._keep(Part.DETAIL, line)

    def _keep(self, part: Part, line: Numbered) -> None:
        lines = self.parts.setdefault(part, [])
        if all(text != line[1] for _, text in lines):
            if len(lines) == _LINES_OF_A_PART:
                del lines[_LINES_OF_A_PART // 2]  # Both ends are kept, since either may hold the cause.
            lines.append(line)

    def add_context(self, part: Part, line: Numbered, role: Role = Role.TEXT) -> None:
        """Adds a neighbouring line, which may or may not be about this failure."""
        if len(line[1]) > _CONTEXT_CHARS:
            return
        if role is Role.FRAME and self._place is None and self.traits.role is not Role.DIAGNOSTIC:
            self._place = line
        elif not _TIMESTAMP.match(line[1]):
            self._keep(part, line)

    def lines(self, part: Part) -> list[Numbered]:
        lines = self.parts.get(part, [])
        if part is Part.GIST:
            said = [found[0] for found in (self._message, self._thrown) if found]
            # A diagnostic that does not start with its place is of little use without it.
            is_placed = self.is_test or self._thrown or self.traits.role in (Role.DIAGNOSTIC, Role.EXCEPTION)
            place = [self._place] if self._place and not is_placed else []
            return [self.head, *said, *place, *lines]
        return [self._place, *lines] if part is Part.FACT and self._place else lines

    def kind(self) -> Shape:
        """Entries with the same kind differ only in names, numbers and paths. A test's title is all name."""
        role, said = self.traits.role, self._thrown or self._message
        if said is None and role in (Role.TITLE, Role.PASS):
            _, _, reason = self.traits.message.partition(" - ")
            return (role.name, lead(self.traits.message), *shape(reason)[:3])
        if said is None:
            return self.traits.shape
        # A message that ends in a colon only announces the real one.
        facts = self.parts.get(Part.FACT, []) if said[1].message.endswith(":") else []
        words = said[1].shape + (shape(facts[0][1]) if facts else ())
        return words if self.is_test or self.traits.level is Level.PLAIN else self.traits.shape + words

    def variant(self) -> str:
        """Entries with the same kind and variant differ only in numbers, places and a test's parameters."""
        head, said = self.traits.message, self._thrown or self._message
        if self.is_test:
            return without_numbers(_PARAMETERS.sub("", head) + (self._place[1] if self._place else ""))
        return without_numbers(head + (said[1].message if said else ""))


class Splitter:
    """Reads lines in order, and gives each finished entry to `receive`, which returns whether it keeps that entry."""

    def __init__(self, receive: Callable[[Entry], bool]) -> None:
        self._receive = receive
        self._open: Entry | None = None
        self._trailed: Entry | None = None  # The last failure, while the lines after it may still be about it.
        self._trailing = 0
        self._above: list[Entry] = []  # The ordinary lines that the next one may be indented under, outermost first.

    @property
    def is_in_failure(self) -> bool:
        return self._trailed is not None or (self._open is not None and self._open.level is not Level.PLAIN)

    def read(self, number: int, text: str, *, stands_alone: bool = False) -> None:
        traits = traits_of(text)
        if traits.role is Role.BLANK:
            return
        if self._open and not stands_alone and self._open.takes(number, traits):
            self._open.add((number, text), traits)
            return
        self._close()
        if stands_alone:
            self._trailed = None
        elif traits.role not in (Role.NOISE, Role.LIBRARY):
            self._open = Entry((number, text), traits)

    def finish(self) -> None:
        """Ends the stream, or a stretch of it after which lines are skipped."""
        self._close()
        self._trailed, self._above = None, []

    def _close(self) -> None:
        if (entry := self._open) is None:
            return
        self._open, above, indent = None, self._above, entry.traits.indent
        previous = above[-1] if above else None
        while above and above[-1].traits.indent >= indent:
            above.pop()
        is_kept = self._receive(entry)
        if entry.level is Level.PLAIN:
            self._trail(entry)
            if len(above) < _MAX_DEPTH:
                above.append(entry)
            return
        self._trailed, self._trailing = entry if is_kept and entry.traits.role is not Role.BANNER else None, 0
        if is_kept and above:  # It is indented under a line, which often names its file or its test.
            entry.add_context(Part.FACT if entry.is_test else Part.GIST, above[-1].head)
        if is_kept and previous and previous.head[0] == entry.head[0] - 1 and not entry.is_test:
            entry.add_context(Part.DETAIL, previous.head, previous.traits.role)

    def _trail(self, plain: Entry) -> None:
        if self._trailed is None:
            return
        role, self._trailing = plain.traits.role, self._trailing + 1
        if self._trailing > _TRAILING_LINES or role in (Role.PASS, Role.SECTION):
            self._trailed = None
        else:
            self._trailed.add_context(Part.DETAIL if self._trailing <= 2 else Part.REST, plain.head, role)
