"""Run untrusted JavaScript, jq and Python over text and data, in killable WebAssembly workers."""

import importlib

TYPE_CHECKING = False  # as typing's, which takes longer to import than all the rest of this
if TYPE_CHECKING:
    from sandpool.library import Pool
    from sandpool.model.errors import (
        RejectedError,
        SandpoolError,
        ScriptError,
        ScriptTimeoutError,
        StorageError,
        ToolError,
        UnavailableError,
    )
    from sandpool.model.failure import Failure
    from sandpool.model.job import Job, Output
    from sandpool.model.limits import Limits
    from sandpool.model.tools import ToolCall
    from sandpool.result import Result

__all__ = [
    "Failure",
    "Job",
    "Limits",
    "Output",
    "Pool",
    "RejectedError",
    "Result",
    "SandpoolError",
    "ScriptError",
    "ScriptTimeoutError",
    "StorageError",
    "ToolCall",
    "ToolError",
    "UnavailableError",
]
_HOMES = {
    "Failure": "model.failure",
    "Job": "model.job",
    "Limits": "model.limits",
    "Output": "model.job",
    "Pool": "library",
    "Result": "result",
    "ToolCall": "model.tools",
}


def _load(name: str) -> object:
    """Each name is loaded at its first use, so that a command pays only for what it needs."""
    if name not in __all__:
        raise AttributeError(f"module 'sandpool' has no attribute {name!r}")
    home = _HOMES.get(name, "model.errors")
    globals()[name] = value = getattr(importlib.import_module(f"sandpool.{home}"), name)
    return value


if not TYPE_CHECKING:  # so that type checkers still report a misspelt name
    __getattr__ = _load


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
