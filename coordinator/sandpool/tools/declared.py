"""One tool's declaration, in terms that are the same for every language."""

import inspect
from typing import NamedTuple

from sandpool.model import annotations, schemas
from sandpool.model.declared_tool import Tool
from sandpool.model.signatures import Function, unwrapped
from sandpool.tools.schema_reader import SchemaReader, about, field_of
from sandpool.tools.shapes import ANY, Definitions, Field, Record, Shape
from sandpool.tools.toolset import AnyTool


class Parameter(NamedTuple):
    field: Field
    kind: inspect._ParameterKind


class Declared(NamedTuple):
    about: str
    takes: Shape | list[Parameter]  # For a `Tool`, the shape of its one object.
    gives: Shape


# The tools of a namespace, and the namespaces within it, by name.
Namespace = dict[str, "Declared | Namespace"]


def docstring(function: Function) -> str:
    # Use a partial's own docstring if it was given one, and otherwise that of the function that it wraps. `getdoc` of
    # the partial would return the docstring of its class.
    own = getattr(function, "__dict__", {}).get("__doc__")
    return inspect.cleandoc(own) if isinstance(own, str) else inspect.getdoc(unwrapped(function)[0]) or ""


def declared(tool: AnyTool, definitions: Definitions) -> Declared:
    """Adds the types that the tool names to `definitions`."""
    function, text, output = tool, None, None
    takes: Shape | list[Parameter]
    if isinstance(tool, Tool):
        function, text, output = tool.function, tool.description, tool.output_schema
        takes = SchemaReader(tool.input_schema, definitions).read(tool.input_schema, in_place=True)
        takes = Record((), ANY) if takes == ANY else takes
    else:
        takes = _parameters(tool, definitions)
    assert not isinstance(function, Tool)
    output = schemas.output_schema(function) if output is None else output
    text = docstring(function) if text is None else str(text)
    if of_value := about(output):
        text = f"{text}\nReturns: {of_value}"
    return Declared(text.strip(), takes, SchemaReader(output, definitions).read(output))


def _parameters(function: Function, definitions: Definitions) -> list[Parameter]:
    writer, members = schemas.SchemaWriter(), annotations.parameters(function)
    parts = [writer.of_member(member) for member in members]
    reader = SchemaReader(writer.whole({"prefixItems": parts}), definitions)
    return [
        Parameter(field_of(member.name, reader.read(part), member.is_required, part), member.kind)
        for member, part in zip(members, parts, strict=True)
    ]


def text_lines(text: str) -> list[str]:
    """Splits a description wherever any language would end a line, and drops the characters that cannot be shown."""
    lines = (line.expandtabs(4).rstrip() for line in text.splitlines())
    return ["".join(letter if letter.isprintable() else " " for letter in line) for line in lines]


def indented(lines: list[str], indent: str) -> list[str]:
    return [indent + line if line else "" for text in lines for line in text.split("\n")]
