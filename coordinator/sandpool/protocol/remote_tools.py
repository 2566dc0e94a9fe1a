"""Tools that the client of `serve` runs: a `toolCall` line goes out, and a `toolResult` comes back."""

import itertools
import threading
import time
from collections.abc import Callable, Collection
from typing import NamedTuple

import msgspec

from sandpool.model.suspension import Approve
from sandpool.model.tool_names import spellings
from sandpool.model.tools import SendReply
from sandpool.wire.answers import Answer
from sandpool.wire.client import ToolNames
from sandpool.wire.tool_messages import ToolResultMessage
from sandpool_workers.wire.messages import ToolFailure

_HUNG_UP = ToolFailure("ToolError", "the client closed its input, so it cannot answer")


class RemoteTools:
    """Tracks the calls that the client has yet to answer.

    A call's id is never used twice, so a late reply cannot reach another job.
    """

    def __init__(self, announce: Callable[[Answer], None]) -> None:
        self._announce = announce
        self._lock = threading.Lock()
        self._ids = itertools.count(1)
        self._hung_up = False
        # Maps each call's id to when it was made and where to send its reply, oldest first.
        self._unanswered: dict[str, tuple[float, SendReply]] = {}

    def toolbox(self, request_id: str | int | None, names: ToolNames) -> "_Toolbox | None":
        if not names:
            return None
        given = {
            spelt: ".".join(map(str, path)) for spelt, path in spellings(name.split(".") for name in names).items()
        }
        return _Toolbox(self, request_id, given)

    def longest_wait(self) -> float:
        """For how many seconds the oldest unanswered call has waited, or 0 if there is none."""
        with self._lock:
            return time.monotonic() - next(iter(self._unanswered.values()))[0] if self._unanswered else 0.0

    def call(self, toolbox: "_Toolbox", fields: Answer, reply: SendReply) -> Callable[[], object]:
        with self._lock:
            call_id = f"call_{next(self._ids)}"
            if not (hung_up := self._hung_up):
                self._unanswered[call_id] = time.monotonic(), reply
        if hung_up:
            reply(_HUNG_UP)
        else:
            self._announce({"id": toolbox.request_id, "toolCall": {"callId": call_id, **fields}})
        return lambda: self._take(call_id)

    def _take(self, call_id: object) -> SendReply | None:
        with self._lock:
            found = self._unanswered.pop(str(call_id), None)
        return found[1] if found else None

    def settle(self, result: ToolResultMessage) -> None:
        """Passes the client's reply to the job that made the call.

        A reply to a call that is no longer pending is dropped, since its job may have ended first.
        """
        if reply := self._take(result.call_id):
            reply(result.reply())

    def hang_up(self) -> None:
        """Fails every pending and future call, because the client has closed its input and cannot reply."""
        with self._lock:
            self._hung_up = True
            pending, self._unanswered = self._unanswered, {}
        for _, reply in pending.values():
            reply(_HUNG_UP)


class _Toolbox(NamedTuple):
    remote: RemoteTools
    request_id: str | int | None
    names: dict[str, str]  # The name that the client gave each, by its spelling.
    functions: Collection[str] = ()
    declared: Collection[str] = ()

    def start(
        self, name: str, args: bytes, keywords: bytes, reply: SendReply, approval: Approve | None
    ) -> Callable[[], object]:
        fields: Answer = {"name": self.names[name], "args": msgspec.Raw(args)}
        if keywords != b"{}":
            fields["kwargs"] = msgspec.Raw(keywords)
        if approval:
            fields["approval"] = {"data": approval.data}
        return self.remote.call(self, fields, reply)
