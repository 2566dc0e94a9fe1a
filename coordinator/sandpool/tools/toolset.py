"""An owner's tools and functions, checked, and listed by the names that a script spells."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sandpool.model.declared_tool import Tool
from sandpool.model.errors import invalid
from sandpool.model.job import Functions, Tools
from sandpool.model.tool_names import spelling, spellings

AnyTool = Callable[..., Any] | Tool
_Path = tuple[object, ...]


def _walk(tools: Mapping[Any, Any], above: _Path = ()) -> Iterator[tuple[_Path, AnyTool]]:
    for name, tool in tools.items():
        path = (*above, name)
        if isinstance(tool, Tool) or callable(tool):
            yield path, tool
            continue
        spelt = spelling(path)  # This also ends a dict that holds itself, since its names grow too long.
        if not isinstance(tool, Mapping):
            raise invalid(f"the tool {spelt} must be a function, a Tool or a dict of them, not {type(tool).__name__}")
        yield from _walk(tool, path)


@functools.lru_cache(maxsize=64)
def _flat_spellings(names: tuple[object, ...]) -> tuple[str, ...]:
    return tuple(spellings((name,) for name in names))


def _by_spelling(tools: object, what: str) -> dict[str, AnyTool]:
    if not isinstance(tools, Mapping):
        raise invalid(f"{what} must be a dict of functions by name, not {type(tools).__name__}")
    # A caller often gives the same few functions to every job, and checking their names would take a tenth of its time.
    if all(map(callable, tools.values())):
        return dict(zip(_flat_spellings(tuple(tools)), tools.values(), strict=True))
    by_path = dict(_walk(tools))
    return {spelt: by_path[tuple(path)] for spelt, path in spellings(by_path).items()}


class Toolset:
    """The tools and functions of a pool or a job. It is immutable, and is false if it is empty.

    Attributes:
        by_name: Every tool. A function is among them too.
        functions: The names of those that are also called bare.
        declared: The names of those that are a `Tool`.
    """

    __slots__ = ("_functions", "_tools", "by_name", "declared", "functions")

    def __init__(self, tools: dict[str, AnyTool] | None = None, functions: dict[str, AnyTool] | None = None) -> None:
        self._tools, self._functions = tools or {}, functions or {}
        for name, function in self._functions.items():
            if "." in name:
                raise invalid(f"functions have bare names, so {name} cannot be among them; put it in tools")
            if self._tools.get(name, function) != function:
                raise invalid(f"{name} is in both tools and functions, as different things; rename one")
        self.by_name, self.functions = self._tools | self._functions, tuple(self._functions)
        if self._tools and self._functions:
            spellings(name.split(".") for name in self.by_name)
        self.declared = frozenset(name for name, tool in self.by_name.items() if isinstance(tool, Tool))

    def __bool__(self) -> bool:
        return bool(self.by_name)

    def replaced(self, tools: Tools | None, functions: Functions | None = None) -> "Toolset":
        """Returns a set with these in place of its own, for each that is not None. Raises RejectedError."""
        if tools is None and functions is None:
            return self
        return Toolset(
            self._tools if tools is None else _by_spelling(tools, "tools"),
            self._functions if functions is None else _by_spelling(functions, "functions"),
        )
