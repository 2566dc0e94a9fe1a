"""The text that tells a model how to write a script."""

import inspect
import textwrap
from collections.abc import Sequence

from sandpool.model.limits import Bounds
from sandpool.model.tool import Tool
from sandpool.tools.signatures import signature, unwrapped
from sandpool.tools.toolset import AnyTool, Toolset
from sandpool_workers.engines.base import Engine


def _tool(name: str, tool: AnyTool) -> str:
    function = tool.function if isinstance(tool, Tool) else tool
    # Use a partial's own docstring if it was given one, and otherwise that of the function that it wraps. `getdoc` of
    # the partial would return the docstring of its class.
    own = getattr(function, "__dict__", {}).get("__doc__")
    about = inspect.cleandoc(own) if isinstance(own, str) else inspect.getdoc(unwrapped(function)[0]) or ""
    return f"- `await tools.{name}{signature(function) or '(...)'}`\n{textwrap.indent(about, '  ')}".rstrip()


def describe_limits(bounds: Bounds) -> str:
    return (
        f"Limits: {bounds.timeout_ms} ms of running time, {bounds.max_output_bytes} bytes of output (written files "
        f"count, and any that do not fit are left out), {bounds.max_memory_bytes} bytes of memory, "
        f"{bounds.max_input_bytes} bytes of input. "
        "Nothing is kept from one script to the next, unless both run in one session."
    )


def describe_language(engine: Engine, packages: Sequence[str]) -> str:
    if not packages:
        return engine.guide
    return f"{engine.guide}\n- These packages can be imported too: {textwrap.shorten(', '.join(packages), 400)}."


def describe(engine: Engine, bounds: Bounds, tools: Toolset | None, packages: Sequence[str] = ()) -> str:
    text = f"{describe_language(engine, packages)}\n\n{describe_limits(bounds)}"
    if not (tools and engine.tool_guide):
        return text
    return (
        f"{text}\n\nTools take and return JSON values. {engine.tool_guide} At most {bounds.max_tool_calls} calls "
        f"({bounds.max_concurrent_tool_calls} run at once, and the rest wait), {bounds.max_tool_bytes} bytes each way "
        f"for a call, and {bounds.tool_timeout_ms} ms of waiting in all.\n"
    ) + "\n".join(_tool(name, function) for name, function in tools.by_name.items())
