"""The text that tells a model how to write a script."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any

from sandpool.job import Tools
from sandpool.limits import Bounds
from sandpool_workers.engines.base import Engine


def _tool(name: str, function: Callable[..., Any]) -> str:
    try:
        signature = str(inspect.signature(function))
    except (TypeError, ValueError):  # some built-in functions have none
        signature = "(...)"
    about = inspect.getdoc(getattr(function, "func", function)) or ""
    return f"- `await tools.{name}{signature}`\n{textwrap.indent(about, '  ')}".rstrip()


def describe(engine: Engine, bounds: Bounds, tools: Tools | None) -> str:
    memory = min(bounds.max_memory_bytes, engine.most_memory)
    text = (
        f"{engine.guide}\n\nLimits: {bounds.timeout_ms} ms of running time, {bounds.max_output_bytes} bytes of output, "
        f"{memory} bytes of memory, {bounds.max_input_bytes} bytes of input. Nothing is kept from one script to the next."
    )
    if not (tools and engine.tool_guide):
        return text
    return (
        f"{text}\n\nTools take and return JSON values. {engine.tool_guide} At most {bounds.max_tool_calls} calls, "
        f"{bounds.max_tool_bytes} bytes each way for a call, and {bounds.tool_timeout_ms} ms of waiting in all.\n"
    ) + "\n".join(_tool(name, function) for name, function in tools.items())
