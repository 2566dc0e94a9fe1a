"""One job's tool calls. They are checked here, since the worker that sends them is not trusted."""

import re
import threading
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import msgspec

from sandpool import json_text
from sandpool.errors import ScriptError, invalid
from sandpool.failure import EXECUTION, Failure
from sandpool.limits import Bounds
from sandpool.result import ToolCall
from sandpool_workers.frames import FrameError

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_MOST_TOOLS = 4096
_read_call = msgspec.json.Decoder(tuple[int, str, msgspec.Raw, msgspec.Raw]).decode
_POSITIONAL_CALL = re.compile(rb'\[(\d{1,18}),"(\w{1,64})",(.*),\{\}\]')


class Refusal(NamedTuple):
    """What the script learns of a tool's failure."""

    type: str
    message: str


Reply = Callable[[bytes | Refusal], None]


class Toolbox(Protocol):
    @property
    def names(self) -> Collection[str]: ...

    def start(self, name: str, args: bytes, keywords: bytes, reply: Reply) -> Callable[[], object]:
        """Does not block. Any thread may `reply`, once, with JSON. Gives a way to drop the call."""


def check_names(names: Iterable[object]) -> None:
    for count, name in enumerate(names):
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise invalid(f"the tool name {name!r:.80} must match {_NAME.pattern}, so that scripts can spell it")
        if count == _MOST_TOOLS:
            raise invalid(f"a job can have at most {_MOST_TOOLS} tools")


@dataclass(slots=True)
class _Call:
    id: int
    name: str
    began: float
    drop: Callable[[], object] | None = None
    record: ToolCall | None = None


def _over(message: str) -> ScriptError:
    return ScriptError(Failure(EXECUTION, "tool_limit", message))


def _split(payload: bytes) -> tuple[int, str, bytes, bytes]:
    """The call's id, the tool's name, and its arguments and keywords, which are yet to be checked."""
    try:
        number, name, args, keywords = _read_call(payload)
    except (ValueError, RecursionError):
        # JavaScript can write half of a surrogate pair. That is one call's error, and the script may catch it.
        if found := _POSITIONAL_CALL.fullmatch(payload):
            return int(found[1]), found[2].decode(), found[3], b"{}"
        raise ScriptError(Failure(EXECUTION, "script_error", "a tool call's arguments have no JSON form")) from None
    return number, name, bytes(args), bytes(keywords)


class Calls:
    """Belongs to one attempt at one job, so a late reply has nowhere else to go."""

    def __init__(self, toolbox: Toolbox, bounds: Bounds) -> None:
        self._toolbox, self._bounds = toolbox, bounds
        self._made: list[_Call] = []
        self._answered: list[tuple[_Call, bytes | Refusal]] = []
        self._changed = threading.Condition(threading.Lock())
        self.outstanding = 0  # calls whose replies the script has not been given

    def start(self, payload: bytes) -> None:
        bounds = self._bounds
        number, name, args, keywords = _split(payload)
        if name not in self._toolbox.names or (args[:1], keywords[:1]) != (b"[", b"{"):
            raise FrameError("a call of a tool that this job does not have")
        if (size := len(args) + len(keywords) - 2) > bounds.max_tool_bytes:
            raise _over(f"a tool call's arguments take {size} bytes, above maxToolBytes ({bounds.max_tool_bytes})")
        if len(self._made) >= bounds.max_tool_calls:
            raise _over(f"the script made more than maxToolCalls ({bounds.max_tool_calls}) tool calls")
        if self.outstanding >= bounds.max_concurrent_tool_calls:
            raise _over("the script went around the queue that keeps it within maxConcurrentToolCalls")
        self._made.append(call := _Call(number, name, time.monotonic()))
        self.outstanding += 1
        if why := json_text.unfaithful(args) or json_text.unfaithful(keywords):
            self._reply(call, Refusal("TypeError", f"an argument of {name} cannot be passed: {why}"))
        else:
            call.drop = self._toolbox.start(name, args, keywords, lambda answer: self._reply(call, answer))

    def _reply(self, call: _Call, answer: bytes | Refusal) -> None:
        with self._changed:
            if call.record is None:
                status = "error" if isinstance(answer, Refusal) else "ok"
                call.record = ToolCall(call.name, status, (time.monotonic() - call.began) * 1000)
                self._answered.append((call, answer))
                self._changed.notify()

    def wake(self) -> None:
        with self._changed:
            self._changed.notify()

    def wait(self, seconds: float) -> bool:
        """Whether there are replies. It may return early."""
        with self._changed:
            if not self._answered and seconds > 0:
                self._changed.wait(seconds)
            return bool(self._answered)

    def replies(self) -> bytes:
        with self._changed:
            answered, self._answered = self._answered, []
        self.outstanding -= len(answered)
        most = self._bounds.max_tool_bytes
        entries: list[tuple[int, object, str | None]] = []
        for call, answer in answered:
            call.drop = None
            if isinstance(answer, Refusal):
                entries.append((call.id, answer.message[:10_000].encode(errors="replace").decode(), answer.type))
            elif len(answer) > most:
                raise _over(f"the reply of {call.name} takes {len(answer)} bytes, above maxToolBytes ({most})")
            else:
                entries.append((call.id, msgspec.Raw(answer), None))
        return msgspec.json.encode(entries) if entries else b""

    def close(self) -> tuple[ToolCall, ...]:
        """Drops the calls that are pending, and lists all that were made."""
        with self._changed:
            pending = [call for call in self._made if call.record is None]
            for call in pending:
                call.record = ToolCall(call.name, "dropped", (time.monotonic() - call.began) * 1000)
        for call in pending:
            if call.drop:
                call.drop()
        return tuple(call.record for call in self._made if call.record)
