"""The text that tells a model how to write a script."""

import re
import textwrap
from collections.abc import Sequence

from sandpool.model.limits import OFF, Bounds
from sandpool.model.tool_names import check_python_spellings
from sandpool.tools.toolset import Toolset
from sandpool_workers.engines.base import Engine


def describe_limits(bounds: Bounds) -> str:
    cpu = "" if bounds.max_cpu_ms == OFF else f" (at most {bounds.max_cpu_ms} ms of it computing)"
    return (
        f"Limits: {bounds.timeout_ms} ms of running time{cpu}, {bounds.max_output_bytes} bytes of output (written "
        f"files count, and any that do not fit are left out), {bounds.max_memory_bytes} bytes of memory, "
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
    if engine.language == "python":
        check_python_spellings(tools.by_name, tools.functions)
    return (
        f"{text}\n\nTools take and return JSON values. {engine.tool_guide} At most {bounds.max_tool_calls} calls "
        f"({bounds.max_concurrent_tool_calls} run at once, and the rest wait), {bounds.max_tool_bytes} bytes each way "
        f"for a call, and {bounds.tool_timeout_ms} ms of waiting in all.\n{_tools(engine.language, tools)}"
    )


def _tools(language: str, tools: Toolset) -> str:
    """Lists each plain function directly under `tools` by its signature, and declares the rest.

    Programs look for the listed lines. A listed function is declared too, if that says more of its types.
    """
    from sandpool.tools.declarations import declarations, signature_line

    listed = [name for name in tools.by_name if not ("." in name or name in tools.declared or name in tools.functions)]
    parts = [signature_line(language, name, tools.by_name[name]) for name in listed]
    if code := declarations(language, tools, listed=listed):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
        bare = " Those outside `tools` are called by their bare names, without `await`." if tools.functions else ""
        kind = "python" if language == "python" else "typescript"
        parts.insert(0, f"These exist already, so do not define them.{bare}\n{fence}{kind}\n{code}\n{fence}")
    return "\n".join(parts)
