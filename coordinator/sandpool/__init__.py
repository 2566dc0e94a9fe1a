"""Run untrusted JavaScript, jq and Python over text and data, in killable WebAssembly workers."""

import importlib

TYPE_CHECKING = False  # as typing's, which takes longer to import than all the rest of this
if TYPE_CHECKING:
    from sandpool.errors import (
        RejectedError,
        SandpoolError,
        ScriptError,
        ScriptTimeoutError,
        StorageError,
        ToolError,
        UnavailableError,
    )
    from sandpool.failure import Failure
    from sandpool.job import Job, Output
    from sandpool.library import Pool
    from sandpool.limits import Limits
    from sandpool.result import Result, ToolCall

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
_HOMES = {"Failure": "failure", "Job": "job", "Output": "job", "Pool": "library", "Limits": "limits"}
_HOMES |= {"Result": "result", "ToolCall": "result"}


def _load(name: str) -> object:
    """Each name is loaded at its first use, so that a command pays only for what it needs."""
    if name not in __all__:
        raise AttributeError(f"module 'sandpool' has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"sandpool.{_HOMES.get(name, 'errors')}"), name)
    return value


if not TYPE_CHECKING:  # so that type checkers still report a misspelt name
    __getattr__ = _load


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
