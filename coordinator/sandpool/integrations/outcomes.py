"""How an adapter tells a script of a tool's error, and a model of a cell's result."""

from typing import TYPE_CHECKING, Any

from sandpool.model.errors import ToolError
from sandpool.result import Result

if TYPE_CHECKING:
    from pydantic import ValidationError


def shown_error(error: BaseException) -> ToolError:
    """Returns an error that gives the script both the type's name and the message of this one."""
    shown: ToolError = type(type(error).__name__, (ToolError,), {})(str(error))
    return shown


def arguments_error(error: "ValidationError") -> ToolError:
    """Names each field and its fault. Pydantic's own text also quotes the input, which may not be the script's."""
    faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
    return shown_error(TypeError("; ".join(faults)))


def printed(result: Result) -> str:
    return result.stdout + result.stderr


def last_value(result: Result) -> Any:
    """Returns the cell's value; or its repr, if it has no JSON form or is too large."""
    return result.value if result.has_value else result.value_repr


def why_failed(result: Result) -> str:
    """Returns the failure's message, and says whether the cell was undone."""
    assert result.failure is not None
    undone = "\nThis code was undone, except for its tool calls. All variables are as they were before it."
    return result.failure.message + (undone if result.rolled_back else "")
