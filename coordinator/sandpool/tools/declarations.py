"""Declares a set of tools for a model: in TypeScript for JavaScript, and as stubs for Python."""

import textwrap
from collections.abc import Collection
from typing import cast

from sandpool.model.signatures import Function, signature
from sandpool.tools import python_stubs, typescript
from sandpool.tools.declared import Declared, Namespace, Parameter, declared, docstring
from sandpool.tools.shapes import ANY, Definitions, has_members
from sandpool.tools.toolset import AnyTool, Toolset


def declarations(
    language: str, tools: Toolset, names: Collection[str] | None = None, *, listed: Collection[str] = ()
) -> str:
    """Returns source code that declares the tools and the types that they use. It is empty if there are none.

    Args:
        language: "python" gives stubs, and any other TypeScript.
        tools: As from `Toolset().replaced(tools, functions)`.
        names: Declare only these, which are keys of `tools.by_name`.
        listed: The plain functions that the reader also gets a `signature_line` for. Each is declared without its
            docstring, and only if that says more than its line.
    """
    is_python = language == "python"
    writer = python_stubs if is_python else typescript
    definitions = Definitions([*writer.TAKEN_NAMES, *(name.rpartition(".")[2] for name in tools.by_name)])
    under_tools: Namespace = {}
    bare: dict[str, Declared] = {}
    wanted, brief = set(tools.by_name if names is None else names), set(listed)
    for name, tool in tools.by_name.items():
        if name not in wanted or (name in brief and not _says_more(tool, is_python)):
            continue
        one = declared(tool, definitions)
        # A function is under `tools` too, which is the only way to call one whose name JavaScript reserves.
        if name in tools.functions and (is_python or name not in typescript.RESERVED):
            bare[name] = one
            continue
        *above, last = name.split(".")
        holder = under_tools
        for part in above:
            holder = cast(Namespace, holder.setdefault(part, {}))
        holder[last] = one._replace(about="") if name in brief else one
    return "\n".join(writer.source(definitions, under_tools, bare))


def _says_more(tool: AnyTool, is_python: bool) -> bool:
    """Whether a declaration says more than the signature, which lacks a class's fields and an enum's values."""
    one = declared(tool, Definitions(()))
    shapes = [one.gives, *(parameter.field.shape for parameter in cast(list[Parameter], one.takes))]
    return any(map(has_members, shapes)) if is_python else set(shapes) != {ANY}


def signature_line(language: str, name: str, tool: AnyTool) -> str:
    """Returns a plain function's own signature and docstring, as an item of a list."""
    function = cast(Function, tool)
    spelt = python_stubs.spelling(name) if language == "python" else name
    about = textwrap.indent(docstring(function), "  ")
    return f"- `await tools.{spelt}{signature(function) or '(...)'}`\n{about}".rstrip()
