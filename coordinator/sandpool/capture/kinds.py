"""Counts a stream's entries by kind, and keeps a few of each, in bounded memory."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from sandpool.capture.entries import Entry, Part
from sandpool.capture.shapes import NAME, Shape, without_numbers, without_values
from sandpool.capture.traits import Level

# Each level has three rooms of this size: for the first entry of each kind, for the first of each broader kind once
# that room is full, and for further entries. So neither repeats nor lines that are less grave crowd out a new failure.
_ROOM_CHARS = 1 << 20
_ENTRY_CHARS = 500  # This is charged for the objects that hold an entry.
_MAX_VARIANTS = 512
MAX_REPEATS = 8
_VALUES_OF_A_NAME = 4  # Where this many kinds differ in just one word, that word is taken for a name.
_WORD = re.compile(r"\w+")
_Key = tuple[Level, Shape]


@dataclass(slots=True)
class Variant:
    """Entries of one kind that differ only in numbers and places. `entries` has the first few."""

    count: int = 0
    entries: list[Entry] = field(default_factory=list)

    def words(self) -> set[str]:
        lines = (text for part in (Part.GIST, Part.FACT, Part.DETAIL) for _, text in self.entries[0].lines(part))
        return {word for text in lines for word in _WORD.findall(without_numbers(text))}


@dataclass(slots=True)
class Kind:
    """Entries that are alike. `first` is the earliest, and `variants` has the few that were kept, including that."""

    first: Entry
    count: int = 0
    variants: dict[str, Variant] = field(default_factory=dict)

    def by_oddness(self) -> list[tuple[float, Variant]]:
        """Returns each variant with its oddness, the oddest first. A word that n entries have adds 1/n to that."""
        variants = [(variant.words(), variant) for variant in self.variants.values()]
        uses: Counter[str] = Counter()
        for words, variant in variants:
            uses.update(dict.fromkeys(words, variant.count))
        # The words are sorted, since the order of a set could otherwise change the sum's last digit from run to run.
        scored = [(sum(1 / uses[word] for word in sorted(words)), variant) for words, variant in variants]
        return sorted(scored, key=lambda one: -round(one[0], 2))


class Kinds:
    def __init__(self) -> None:
        self._kinds: dict[_Key, Kind] = {}
        self._used: Counter[tuple[Level, str]] = Counter()

    def add(self, entry: Entry) -> bool:
        """Counts an entry, and returns whether it is also kept."""
        key, room = (entry.level, entry.kind()), "kinds"
        if key not in self._kinds and self._used[entry.level, room] > _ROOM_CHARS:
            key, room = (entry.level, without_values(key[1])), "broader kinds"
        if (kind := self._kinds.get(key)) is None:
            if is_admitted := self._admit(entry, room):
                name = "" if entry.level is Level.PLAIN else entry.variant()
                self._kinds[key] = Kind(entry, 1, {name: Variant(1, [entry])})
            return is_admitted
        kind.count += 1
        if entry.level is Level.PLAIN:  # Further ordinary lines are left to the outline.
            kind.variants[""].count += 1
            return False
        variant = kind.variants.get(name := entry.variant()) or Variant()
        variant.count += 1
        is_full = len(variant.entries) == MAX_REPEATS if variant.entries else len(kind.variants) == _MAX_VARIANTS
        if is_full or not self._admit(entry, "further"):
            return False
        variant.entries.append(entry)
        kind.variants[name] = variant
        return True

    def _admit(self, entry: Entry, room: str) -> bool:
        if self._used[entry.level, room] > _ROOM_CHARS:
            return False
        self._used[entry.level, room] += _ENTRY_CHARS + sum(len(text) for part in Part for _, text in entry.lines(part))
        return True

    def merged(self) -> list[Kind]:
        """Returns the kinds in order of appearance, having joined those that differ in a name which is a plain word.

        Nothing in "session opened for alice" marks a name. Only the other lines that have "bob" and "carol" there do.
        """
        keys = _widened(list(self._kinds), without_values)
        for position in range(1, max((len(words) for _, words in keys), default=0)):
            keys = _widened(keys, partial(_with_name_at, position))
        joined: dict[_Key, Kind] = {}
        for key, kind in zip(keys, self._kinds.values(), strict=True):
            whole = joined.setdefault(key, Kind(kind.first))
            whole.count += kind.count
            whole.variants |= {f"{kind.first.head[0]} {name}": variant for name, variant in kind.variants.items()}
        return list(joined.values())


def _with_name_at(position: int, words: Shape) -> Shape:
    return (*words[:position], NAME, *words[position + 1 :]) if len(words) > max(position, 2) else words


def _widened(keys: list[_Key], widen: Callable[[Shape], Shape]) -> list[_Key]:
    """Replaces each key by its wider form, where enough different keys have the same one."""
    wider = {key: (key[0], widen(key[1])) for key in keys}
    sharing = Counter(wider.values())
    return [wider[key] if sharing[wider[key]] >= _VALUES_OF_A_NAME else key for key in keys]
