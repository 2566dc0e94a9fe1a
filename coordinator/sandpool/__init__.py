"""Run untrusted JavaScript, jq and Python over text and data, in killable WebAssembly workers."""

import importlib

# This stands in for typing.TYPE_CHECKING, since importing typing takes longer than the rest of this file.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from sandpool.library import Pool, PreparedScript, Session
    from sandpool.library.mcp_tools import mcp_tools
    from sandpool.model.declared_tool import Finish, Tool
    from sandpool.model.errors import (
        RejectedError,
        SandpoolError,
        ScriptError,
        ScriptTimeoutError,
        StorageError,
        SuspendedError,
        ToolError,
        UnavailableError,
    )
    from sandpool.model.failure import Failure
    from sandpool.model.job import Job, Output
    from sandpool.model.limits import Limits
    from sandpool.model.suspension import Approve, PendingCall, Suspend, approval
    from sandpool.model.tools import ToolCall
    from sandpool.model.usage import Usage
    from sandpool.result import Result

__all__ = [
    "Approve",
    "Failure",
    "Finish",
    "Job",
    "Limits",
    "Output",
    "PendingCall",
    "Pool",
    "PreparedScript",
    "RejectedError",
    "Result",
    "SandpoolError",
    "ScriptError",
    "ScriptTimeoutError",
    "Session",
    "StorageError",
    "Suspend",
    "SuspendedError",
    "Tool",
    "ToolCall",
    "ToolError",
    "UnavailableError",
    "Usage",
    "approval",
    "mcp_tools",
]
_HOMES = {
    "Approve": "model.suspension",
    "Failure": "model.failure",
    "Finish": "model.declared_tool",
    "Job": "model.job",
    "Limits": "model.limits",
    "Output": "model.job",
    "PendingCall": "model.suspension",
    "Pool": "library",
    "PreparedScript": "library",
    "Result": "result",
    "Session": "library",
    "Suspend": "model.suspension",
    "Tool": "model.declared_tool",
    "ToolCall": "model.tools",
    "Usage": "model.usage",
    "approval": "model.suspension",
    "mcp_tools": "library.mcp_tools",
}


def _load(name: str) -> object:
    """Imports a public name at its first use, so that a command loads only the modules that it needs."""
    if name not in __all__:
        raise AttributeError(f"module 'sandpool' has no attribute {name!r}")
    home = _HOMES.get(name, "model.errors")
    globals()[name] = value = getattr(importlib.import_module(f"sandpool.{home}"), name)
    return value


if not TYPE_CHECKING:  # Hide `__getattr__` from type checkers, so that they still report a misspelt name.
    __getattr__ = _load


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
