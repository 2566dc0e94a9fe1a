"""One job's tool calls. They are checked here, since the worker that sends them is not trusted."""

import re
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import msgspec

from sandpool.model.errors import ScriptError, invalid
from sandpool.model.failure import execution_failure
from sandpool.model.json_check import json_problem
from sandpool.model.limits import Bounds
from sandpool.model.tools import Toolbox, ToolCall
from sandpool_workers.wire import messages
from sandpool_workers.wire.frames import FrameError
from sandpool_workers.wire.messages import ToolFailure, ToolReply

MAX_TOOLS = 4096
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_MAX_MESSAGE_CHARACTERS = 10_000
_read_call = msgspec.json.Decoder(messages.ToolCall).decode
_POSITIONAL_CALL = re.compile(rb'\{"id":(\d{1,18}),"name":"(\w{1,64})","args":(.*),"kwargs":\{\}\}')


def check_names(names: Iterable[object]) -> None:
    for count, name in enumerate(names):
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise invalid(f"the tool name {name!r:.80} must match {_NAME.pattern}, so that scripts can spell it")
        if count == MAX_TOOLS:
            raise invalid(f"a job can have at most {MAX_TOOLS} tools")


@dataclass(slots=True)
class _Call:
    id: int
    name: str
    began: float
    drop: Callable[[], object] | None = None
    record: ToolCall | None = None


def _limit_error(message: str) -> ScriptError:
    return ScriptError(execution_failure("tool_limit", message))


def _parsed(payload: bytes) -> messages.ToolCall:
    """Parses a call from the worker. Its arguments are checked later."""
    try:
        return _read_call(payload)
    except (ValueError, RecursionError):
        # JavaScript can write half of a surrogate pair, which the decoder refuses. Parse around the arguments, so that
        # only this call fails and the script can catch the error.
        if found := _POSITIONAL_CALL.fullmatch(payload):
            return messages.ToolCall(int(found[1]), found[2].decode(), msgspec.Raw(found[3]), msgspec.Raw(b"{}"))
        raise ScriptError(execution_failure("script_error", "a tool call's arguments have no JSON form")) from None


class Calls:
    """The tool calls of one attempt at one job.

    Each attempt has its own, so a late reply cannot reach another. `on_reply` is called when a reply is ready, and must
    not block.
    """

    def __init__(self, toolbox: Toolbox, bounds: Bounds, on_reply: Callable[[], object]) -> None:
        self._toolbox, self._bounds, self._on_reply = toolbox, bounds, on_reply
        self._made: list[_Call] = []
        self._answered: list[tuple[_Call, bytes | ToolFailure]] = []
        self._lock = threading.Lock()
        self.outstanding = 0  # The calls whose replies the script has not been given.

    def start(self, payload: bytes) -> None:
        """Checks a call from the worker against the job's tools and limits, and starts it."""
        bounds = self._bounds
        asked = _parsed(payload)
        name, args, keywords = asked.name, bytes(asked.args), bytes(asked.kwargs)
        if name not in self._toolbox.names or (args[:1], keywords[:1]) != (b"[", b"{"):
            raise FrameError("a call of a tool that this job does not have")
        if (size := len(args) + len(keywords) - 2) > bounds.max_tool_bytes:
            raise _limit_error(
                f"a tool call's arguments take {size} bytes, above maxToolBytes ({bounds.max_tool_bytes})"
            )
        if len(self._made) >= bounds.max_tool_calls:
            raise _limit_error(f"the script made more than maxToolCalls ({bounds.max_tool_calls}) tool calls")
        if self.outstanding >= bounds.max_concurrent_tool_calls:
            raise _limit_error("the script went around the queue that keeps it within maxConcurrentToolCalls")
        self._made.append(call := _Call(asked.id, name, time.monotonic()))
        self.outstanding += 1
        if why := json_problem(args) or json_problem(keywords):
            self._reply(call, ToolFailure("TypeError", f"an argument of {name} cannot be passed: {why}"))
        else:
            call.drop = self._toolbox.start(name, args, keywords, lambda answer: self._reply(call, answer))

    def _reply(self, call: _Call, answer: bytes | ToolFailure) -> None:
        with self._lock:
            if call.record is None:
                status = "error" if isinstance(answer, ToolFailure) else "ok"
                call.record = ToolCall(call.name, status, (time.monotonic() - call.began) * 1000)
                self._answered.append((call, answer))
        self._on_reply()

    def has_replies(self) -> bool:
        return bool(self._answered)

    def take_replies(self) -> bytes:
        """Takes the replies that are ready, and returns them as a payload for the worker.

        It is empty if there are none.
        """
        with self._lock:
            answered, self._answered = self._answered, []
        self.outstanding -= len(answered)
        max_bytes = self._bounds.max_tool_bytes
        replies = []
        for call, answer in answered:
            call.drop = None
            if isinstance(answer, ToolFailure):
                message = answer.message[:_MAX_MESSAGE_CHARACTERS].encode(errors="replace").decode()
                replies.append(ToolReply(call.id, error=ToolFailure(answer.type, message)))
            elif len(answer) > max_bytes:
                raise _limit_error(
                    f"the reply of {call.name} takes {len(answer)} bytes, above maxToolBytes ({max_bytes})"
                )
            else:
                replies.append(ToolReply(call.id, msgspec.Raw(answer)))
        return messages.encode(replies) if replies else b""

    def close(self) -> tuple[ToolCall, ...]:
        """Drops the calls that are pending, and lists all that were made."""
        with self._lock:
            pending = [call for call in self._made if call.record is None]
            for call in pending:
                call.record = ToolCall(call.name, "dropped", (time.monotonic() - call.began) * 1000)
        for call in pending:
            if call.drop:
                call.drop()
        return tuple(call.record for call in self._made if call.record)
