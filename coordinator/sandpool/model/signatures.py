"""How a script may call a function. What the owner bound with `functools.partial` is neither shown nor replaceable."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sandpool_workers.wire.messages import ToolFailure

Function = Callable[..., Any]
MAX_PROBLEMS = 5
NEEDS_NAMES = "it takes named arguments: one object in JavaScript, and keywords in Python"


def misuse(name: str, why: str) -> ToolFailure:
    return ToolFailure("TypeError", f"tools.{name} was called wrongly: {why}")


class MisfitError(Exception):
    """A script's arguments do not fit. The message holds none of the owner's values, so the script may see it."""

    def __init__(self, *problems: str, is_other_kind: bool = False) -> None:
        self.problems = problems[:MAX_PROBLEMS]
        self.is_other_kind = is_other_kind  # The value is not even the right kind of JSON.
        super().__init__("; ".join(self.problems))


def unwrapped(function: Function) -> tuple[Function, set[str]]:
    """Returns the function inside any partials, and the keywords that they bind."""
    bound: set[str] = set()
    while isinstance(function, functools.partial):
        bound.update(function.keywords)
        function = function.func
    return function, bound


def signature(function: Function) -> inspect.Signature | None:
    try:
        whole = inspect.signature(function)
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        return None
    _, bound = unwrapped(function)
    return whole.replace(parameters=[one for one in whole.parameters.values() if one.name not in bound])


def overridden(function: Function, keywords: Mapping[str, object]) -> str | None:
    """Returns an error message if the script passes a keyword that the owner has bound, and otherwise None.

    A partial would let the script replace the owner's value, such as the user's name.
    """
    if keywords and (taken := unwrapped(function)[1] & keywords.keys()):
        return f"got an unexpected keyword argument {min(taken)!r}"
    return None


def mismatch(function: Function, args: Sequence[object], keywords: Mapping[str, object]) -> str | None:
    """Returns why these arguments do not fit the function, or None if they do.

    The message names parameters, but holds none of the owner's values.
    """
    try:
        if known := signature(function):
            known.bind(*args, **keywords)
    except TypeError as error:
        return str(error)
    return None
