"""How the pool sees a job's tools, whether they are functions in this process or a client's."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from sandpool.model.suspension import Approve
from sandpool_workers.wire.messages import ToolFailure

MAX_TOOLS = 4096
TOOL_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")


class Suspension(NamedTuple):
    """A tool's reply that its job must wait for a person."""

    payload: bytes  # As JSON.


Reply = bytes | ToolFailure  # The bytes are the tool's value, as JSON.
SendReply = Callable[[Reply | Suspension], None]
Answer = Reply | Approve  # What a caller can say to a pending call.


@dataclass(frozen=True, slots=True)
class ToolCall:
    """One call that a script made.

    Attributes:
        name: The tool's name.
        status: `ok`, `error`, `suspended`, or `dropped` if the job ended first.
        duration_ms: From the script's call until the reply, or until the job's end. It is 0 for a replayed call.
    """

    name: str
    status: str
    duration_ms: float


class Toolbox(Protocol):
    @property
    def names(self) -> Collection[str]: ...

    def start(
        self, name: str, args: bytes, keywords: bytes, reply: SendReply, approval: Approve | None
    ) -> Callable[[], object]:
        """Starts a call without blocking, and returns a way to drop it. Any thread may call `reply`, once."""
