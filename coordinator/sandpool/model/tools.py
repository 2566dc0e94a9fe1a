"""How the pool sees a job's tools, whether they are functions in this process or a client's."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Protocol

from sandpool_workers.wire.messages import ToolFailure

SendReply = Callable[[bytes | ToolFailure], None]  # The bytes are the tool's value, as JSON.


@dataclass(frozen=True, slots=True)
class ToolCall:
    """One call that a script made.

    Attributes:
        name: The tool's name.
        status: `ok`, `error`, or `dropped` if the job ended first.
        duration_ms: From the script's call until the reply, or until the job's end.
    """

    name: str
    status: str
    duration_ms: float


class Toolbox(Protocol):
    @property
    def names(self) -> Collection[str]: ...

    def start(self, name: str, args: bytes, keywords: bytes, reply: SendReply) -> Callable[[], object]:
        """Starts a call without blocking, and returns a way to drop it. Any thread may call `reply`, once."""
