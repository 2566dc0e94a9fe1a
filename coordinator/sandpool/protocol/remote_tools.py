"""Tools that the client of `serve` runs: a `toolCall` line goes out, and a `toolResult` comes back."""

import itertools
import threading
from collections.abc import Callable, Collection
from typing import NamedTuple

import msgspec

from sandpool import json_text
from sandpool.protocol.answers import Answer
from sandpool.protocol.requests import Derive, ToolResult
from sandpool.tools.calls import Refusal, Reply, check_names

_HUNG_UP = Refusal("ToolError", "the client closed its input, so it cannot answer")


class RemoteTools:
    """A call's id is never used twice, so a late result cannot reach another job."""

    def __init__(self, announce: Callable[[Answer], None]) -> None:
        self._announce = announce
        self._lock = threading.Lock()
        self._ids = itertools.count(1)
        self._hung_up = False
        self.unanswered: dict[str, tuple[_Toolbox, Reply]] = {}

    def toolbox(self, request: Derive) -> "_Toolbox":
        check_names(request.tools)
        return _Toolbox(self, request.id, dict.fromkeys(request.tools), object())

    def waiting_jobs(self) -> int:
        with self._lock:
            return len({toolbox.job for toolbox, _ in self.unanswered.values()})

    def call(self, toolbox: "_Toolbox", fields: Answer, reply: Reply) -> Callable[[], object]:
        with self._lock:
            call_id = f"call_{next(self._ids)}"
            if not (hung_up := self._hung_up):
                self.unanswered[call_id] = toolbox, reply
        if hung_up:
            reply(_HUNG_UP)
        else:
            self._announce({"id": toolbox.request_id, "toolCall": {"callId": call_id, **fields}})
        return lambda: self._take(call_id)

    def _take(self, call_id: object) -> Reply | None:
        with self._lock:
            found = self.unanswered.pop(str(call_id), None)
        return found[1] if found else None

    def settle(self, result: ToolResult) -> None:
        """A result for a call that is no longer pending is dropped: its job may have ended first."""
        if (reply := self._take(result.call_id)) is None:
            return
        if isinstance(result.error, str):
            reply(Refusal("ToolError", result.error))
        elif result.error is not None:
            reply(Refusal(result.error.type, result.error.message))
        else:
            value = bytes(result.value).replace(b"\r", b" ")
            why = json_text.unfaithful(value)
            reply(Refusal("TypeError", f"the tool's value cannot be passed: {why}") if why else value)

    def hang_up(self) -> None:
        with self._lock:
            self._hung_up = True
            pending, self.unanswered = self.unanswered, {}
        for _, reply in pending.values():
            reply(_HUNG_UP)


class _Toolbox(NamedTuple):
    remote: RemoteTools
    request_id: str | int | None
    names: Collection[str]
    job: object

    def start(self, name: str, args: bytes, keywords: bytes, reply: Reply) -> Callable[[], object]:
        fields: Answer = {"name": name, "args": msgspec.Raw(args)}
        if keywords != b"{}":
            fields["kwargs"] = msgspec.Raw(keywords)
        return self.remote.call(self, fields, reply)
