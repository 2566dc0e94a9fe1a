"""How the pool sees a job's tools, whether they are functions in this process or a client's."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from sandpool.model.suspension import Approve
from sandpool_workers.wire.messages import ToolFailure


class Suspension(NamedTuple):
    """A tool's reply that its job must wait for a person."""

    payload: bytes  # As JSON.


class Finishing(NamedTuple):
    """A tool's reply that its script is to end, with this value."""

    value: bytes  # As JSON.


Reply = bytes | ToolFailure | Finishing  # The bytes are the tool's value, as JSON.
SendReply = Callable[[Reply | Suspension], None]
PendingAnswer = Reply | Approve  # What a caller can say to a pending call.


@dataclass(frozen=True, slots=True)
class ToolCall:
    """One call that a script made.

    Attributes:
        name: The tool's name as a script spells it, with a dot after each namespace.
        status: `ok`, `error`, `suspended`, or `dropped` if the job ended first.
        duration_ms: From the script's call until the reply, or until the job's end. It is 0 for a replayed call.
    """

    name: str
    status: str
    duration_ms: float


class Toolbox(Protocol):
    @property
    def names(self) -> Collection[str]:
        """Every tool, as a script spells it. See tool_names.py."""

    @property
    def functions(self) -> Collection[str]:
        """Those that also have a bare name."""

    @property
    def declared(self) -> Collection[str]:
        """Those that are a `Tool`, so that a script can catch the error for a reply that is too large."""

    def start(
        self, name: str, args: bytes, keywords: bytes, reply: SendReply, approval: Approve | None
    ) -> Callable[[], object]:
        """Starts a call without blocking, and returns a way to drop it. Any thread may call `reply`, once."""
