"""The tools and functions that a client offers to a script, and will run itself."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from sandpool.model.declared_tool import Tool
from sandpool.model.errors import invalid
from sandpool.model.tool_names import spelling, spellings
from sandpool.tools.toolset import AnyTool, Toolset

_MAX_SCHEMA_BYTES = 4 << 20  # Decoding a schema can take thirty times its size.
_NULL = msgspec.Raw(b"null")


class WireTool(msgspec.Struct, rename="camel", forbid_unknown_fields=True, frozen=True):
    """A declared tool, which a script calls as it does a `Tool`. Only `describe` reads more than its name."""

    name: str
    description: str | None = None
    input_schema: msgspec.Raw = _NULL
    output_schema: msgspec.Raw = _NULL

    def __post_init__(self) -> None:
        for name, schema in (("inputSchema", self.input_schema), ("outputSchema", self.output_schema)):
            if schema != _NULL and memoryview(schema)[0] != ord("{"):
                raise ValueError(f"`{name}` must be a JSON Schema as an object")


WireTools = tuple[str | WireTool, ...]


def _clients_function(*args: Any, **kwargs: Any) -> Any:
    raise NotImplementedError  # It only stands for a client's tool in a `Toolset`. The calls go to the client.


def _name(tool: str | WireTool) -> str:
    return tool if isinstance(tool, str) else tool.name


def _stand_in(tool: str | WireTool) -> AnyTool:
    if isinstance(tool, str):
        return _clients_function
    try:
        takes, gives = msgspec.json.decode(tool.input_schema), msgspec.json.decode(tool.output_schema)
    except (ValueError, RecursionError) as error:
        raise invalid(f"a schema of the tool {tool.name!r:.80} cannot be read: {error!s:.200}") from None
    return Tool(_clients_function, description=tool.description, input_schema=takes or {}, output_schema=gives)


def toolset_of(tools: WireTools, functions: WireTools) -> Toolset:
    """Returns a client's tools with their declarations, by their spellings. Raises RejectedError."""
    declared = [tool for tool in (*tools, *functions) if isinstance(tool, WireTool)]
    if sum(len(tool.input_schema) + len(tool.output_schema) for tool in declared) > _MAX_SCHEMA_BYTES:
        raise invalid(f"the schemas take more than {_MAX_SCHEMA_BYTES} bytes; describe fewer tools", "input_limit")
    by_name: dict[str, str | WireTool] = {}
    for tool in (*tools, *functions):
        if by_name.setdefault(_name(tool), tool) != tool:
            raise invalid(f"the tool {_name(tool)!r:.80} is given twice, in different ways")
    spellings(name.split(".") for name in by_name)
    stand_ins = {name: _stand_in(tool) for name, tool in by_name.items()}

    def by_spelling(given: Iterable[str | WireTool]) -> dict[str, AnyTool]:
        return {spelling(name.split(".")): stand_ins[name] for name in map(_name, given)}

    return Toolset(by_spelling(tools), by_spelling(functions))


_Names = tuple[tuple[str, bool], ...]  # Each name, and whether its tool was declared.


def _names(tools: WireTools) -> _Names:
    return tuple((_name(tool), isinstance(tool, WireTool)) for tool in tools)


class ClientTools(NamedTuple):
    """What a job needs to know of a client's tools. It has no description or schema, so it is cheap to keep."""

    tools: _Names
    functions: _Names
    toolset: Toolset
    given_names: dict[str, str]  # The client's name for each, by its spelling.

    def replaced(self, tools: WireTools | None, functions: WireTools | None) -> "ClientTools":
        """Returns a copy with these in place of its own, for each that is not None. Raises RejectedError."""
        if tools is None and functions is None:
            return self
        return _client_tools(
            self.tools if tools is None else _names(tools), self.functions if functions is None else _names(functions)
        )


@functools.lru_cache(maxsize=16)
def _client_tools(tools: _Names, functions: _Names) -> ClientTools:
    """Most of a client's requests and handles have the same tools, so they share one object."""

    def listed(names: _Names) -> WireTools:
        return tuple(WireTool(name) if is_declared else name for name, is_declared in names)

    toolset = toolset_of(listed(tools), listed(functions))
    return ClientTools(tools, functions, toolset, {spelling(name.split(".")): name for name, _ in tools + functions})


NO_TOOLS = _client_tools((), ())
