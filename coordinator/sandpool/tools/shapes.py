"""The few shapes of JSON value that both TypeScript and Python can declare."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Scalar:
    name: str  # One of JSON Schema's, or "any" or "never".


@dataclass(frozen=True)
class Constant:
    json: str


@dataclass(frozen=True)
class Named:
    name: str


@dataclass(frozen=True)
class Array:
    item: "Shape"


@dataclass(frozen=True)
class Tuple:
    items: tuple["Shape", ...]


@dataclass(frozen=True)
class Union:
    options: tuple["Shape", ...]


@dataclass(frozen=True)
class Field:
    name: str
    shape: "Shape"
    is_required: bool
    about: str = ""
    default: str | None = None  # As JSON.

    @property
    def about_and_default(self) -> str:
        return self.about if self.default in (None, "null") else f"{self.about} (default: {self.default})".lstrip()


@dataclass(frozen=True)
class Record:
    fields: tuple[Field, ...]
    others: "Shape | None" = None  # The shape of the values under any other keys.


Shape = Scalar | Constant | Named | Array | Tuple | Union | Record
ANY, NEVER = Scalar("any"), Scalar("never")


def union(shapes: Iterable[Shape]) -> Shape:
    flat = (option for shape in shapes for option in (shape.options if isinstance(shape, Union) else [shape]))
    options = tuple(option for option in dict.fromkeys(flat) if option != NEVER)
    if ANY in options:
        return ANY
    return Union(options) if len(options) > 1 else options[0] if options else NEVER


def has_members(shape: Shape) -> bool:
    """Whether it holds a named shape, a field or a constant, at any depth."""
    match shape:
        case Array(inner) | Record((), inner):
            return inner is not None and has_members(inner)
        case Tuple(parts) | Union(parts):
            return any(map(has_members, parts))
    return not isinstance(shape, Scalar)


class Definitions:
    """The named shapes of a whole set of tools. Two that are alike in all that they reach share one name."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.shapes: dict[str, tuple[Shape, str]] = {}  # Each with its description.
        self.by_content: dict[object, str] = {}
        self._taken = set(taken)

    def new_name(self, wanted: str) -> str:
        """Returns a name that is an identifier in both languages, and is not in use."""
        stem = "".join(word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z0-9]+", wanted))[:60]
        stem = stem if stem[:1].isalpha() else f"Type{stem}"
        numbered = (f"{stem}{number if number > 1 else ''}" for number in itertools.count(1))
        self._taken.add(name := next(name for name in numbered if name not in self._taken))
        return name
