"""How a tool pauses its job until a person has answered, and what that answer can be."""

import contextvars
from dataclasses import dataclass
from typing import Any


class Suspend(Exception):
    """Raise this in a tool to end its job with the status "suspended", from which `Pool.resume` goes on.

    Args:
        payload: Any JSON value for whoever is to answer. The script never sees it.
    """

    def __init__(self, payload: Any = None) -> None:
        super().__init__(payload)
        self.payload = payload


@dataclass(frozen=True, slots=True)
class Approve:
    """An answer to a pending call: the tool is called again, and `approval()` then gives it this object.

    Args:
        data: Anything for the tool, such as who approved. It is not recorded.
    """

    data: Any = None


@dataclass(frozen=True, slots=True)
class PendingCall:
    """A call whose tool suspended the job.

    Attributes:
        id: The key of its answer in `resume`. It is the same each time that a recording is resumed.
        name: The tool's name.
        args: The script's positional arguments.
        kwargs: Its keyword arguments.
        payload: What the tool gave to `Suspend`.
    """

    id: str
    name: str
    args: list[Any]
    kwargs: dict[str, Any]
    payload: Any


APPROVAL: contextvars.ContextVar[Approve | None] = contextvars.ContextVar("sandpool_approval", default=None)


def approval() -> Approve | None:
    """In a tool, returns the `Approve` that answered this very call, or None if it has had no such answer."""
    return APPROVAL.get()
