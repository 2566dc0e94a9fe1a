"""Tools that the client of `serve` runs: a `toolCall` line goes out, and a `toolResult` comes back."""

import itertools
import time
from collections.abc import Callable, Collection
from typing import NamedTuple

import msgspec

from sandpool.model.locks import new_lock
from sandpool.model.signatures import NEEDS_NAMES, misuse
from sandpool.model.suspension import Approve
from sandpool.model.tools import SendReply
from sandpool.wire.answers import Answer
from sandpool.wire.client_tools import ClientTools
from sandpool.wire.tool_messages import ToolResultMessage
from sandpool_workers.wire.messages import ToolFailure

_HUNG_UP = ToolFailure("ToolError", "the client closed its input, so it cannot answer")


class RemoteTools:
    """Tracks the calls that the client has yet to answer.

    A call's id is never used twice, so a late reply cannot reach another job.
    """

    def __init__(self, announce: Callable[[Answer], None]) -> None:
        self._announce = announce
        self._lock = new_lock()
        self._ids = itertools.count(1)
        self._hung_up = False
        # Maps each call's id to when it was made and where to send its reply, oldest first.
        self._unanswered: dict[str, tuple[float, SendReply]] = {}

    def toolbox(self, request_id: str | int | None, given: ClientTools) -> "_Toolbox | None":
        if not (tools := given.toolset):
            return None
        return _Toolbox(self, request_id, given.given_names, tools.functions, tools.declared)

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


def _named_arguments(args: bytes, keywords: bytes) -> bytes | None:
    """Returns a declared tool's arguments as one object, however the script gave them, or None if they are not one."""
    if args == b"[]":
        return keywords
    try:
        only = bytes(msgspec.json.decode(args, type=tuple[msgspec.Raw])[0])
    except msgspec.ValidationError:
        return None
    if keywords != b"{}" or not only.startswith((b"{", b"null")):
        return None
    return b"{}" if only == b"null" else only


class _Toolbox(NamedTuple):
    remote: RemoteTools
    request_id: str | int | None
    names: dict[str, str]  # The name that the client gave each, by its spelling.
    functions: Collection[str]
    declared: Collection[str]

    def start(
        self, name: str, args: bytes, keywords: bytes, reply: SendReply, approval: Approve | None
    ) -> Callable[[], object]:
        if name in self.declared:
            if (named := _named_arguments(args, keywords)) is None:
                reply(misuse(name, NEEDS_NAMES))
                return lambda: None
            args, keywords = b"[]", named
        fields: Answer = {"name": self.names[name], "args": msgspec.Raw(args)}
        if keywords != b"{}" or name in self.declared:
            fields["kwargs"] = msgspec.Raw(keywords)
        if approval:
            fields["approval"] = {"data": approval.data}
        return self.remote.call(self, fields, reply)
