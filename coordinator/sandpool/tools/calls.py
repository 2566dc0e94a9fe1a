"""One job's tool calls. They are checked here, since the worker that sends them is not trusted."""

import re
import time
from collections.abc import Callable, Sized
from dataclasses import dataclass

import msgspec

from sandpool.model.checked_job import CheckedJob
from sandpool.model.errors import ScriptError
from sandpool.model.failure import execution_failure
from sandpool.model.json_check import json_problem
from sandpool.model.locks import new_lock
from sandpool.model.suspension import Approve
from sandpool.model.tools import Finishing, Reply, Suspension, ToolCall
from sandpool.recordings import format as stored
from sandpool.recordings.tape import Tape, TapeEndedError, call_event
from sandpool_workers.wire import messages
from sandpool_workers.wire.frames import FrameError
from sandpool_workers.wire.messages import ToolFailure, ToolReply

_MAX_MESSAGE_CHARACTERS = 10_000
_read_call = msgspec.json.Decoder(messages.ToolCall).decode
_POSITIONAL_CALL = re.compile(rb'\{"id":(\d{1,18}),"name":"([\w.]{1,128})","args":(.*),"kwargs":\{\}\}')


@dataclass(slots=True)
class _Call:
    number: int  # Its place among the job's calls.
    id: int  # What the guest knows it by.
    name: str
    args: bytes  # These two are let go once the script has its reply.
    keywords: bytes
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


def _stored(call: _Call, reply: Reply) -> stored.Reply:
    if isinstance(reply, bytes):
        return stored.Reply(call.number, reply)
    if isinstance(reply, Finishing):
        return stored.Reply(call.number, reply.value, finishes=True)
    message = reply.message[:_MAX_MESSAGE_CHARACTERS].encode(errors="replace").decode()
    return stored.Reply(call.number, None, reply.type, message)


def _as_given(reply: stored.Reply) -> Reply:
    if reply.value is None:
        return ToolFailure(reply.error_type, reply.error_message)
    return Finishing(reply.value) if reply.finishes else reply.value


class Calls:
    """The tool calls of one attempt at one job, each of which goes on its tape.

    Each attempt has its own, so a late reply cannot reach another. `on_reply` is called when a reply is ready, and must
    not block. A job that repeats an earlier run is answered from the tape, under the same checks and limits, and calls
    no tool until `go_live`.
    """

    def __init__(self, job: CheckedJob, tape: Tape, on_reply: Callable[[], object]) -> None:
        self._toolbox, self._bounds, self._replay = job.toolbox, job.bounds, job.replay
        self._names = job.toolbox.names if job.toolbox and not job.replay else frozenset(job.tool_names)
        self._tape, self._on_reply = tape, on_reply
        self._made: list[_Call] = []
        self._answered: list[tuple[_Call, Reply]] = []
        self._suspended: list[tuple[_Call, Suspension]] = []
        self._lock = new_lock()
        self.outstanding = 0  # The calls whose replies the script has not been given.
        self.is_live = job.replay is None
        self.finished_with: bytes | None = None  # The job's value, once the script has been told to finish.

    def start(self, payload: bytes) -> None:
        """Checks a call from the worker against the job's tools and limits, and starts it."""
        bounds = self._bounds
        asked = _parsed(payload)
        name, args, keywords = asked.name, bytes(asked.args), bytes(asked.kwargs)
        if self.finished_with is not None:
            raise FrameError("a call of a tool after the script was finished")
        if name not in self._names or (args[:1], keywords[:1]) != (b"[", b"{"):
            raise FrameError("a call of a tool that this job does not have")
        if (size := len(args) + len(keywords) - 2) > bounds.max_tool_bytes:
            raise _limit_error(
                f"a tool call's arguments take {size} bytes, above maxToolBytes ({bounds.max_tool_bytes})"
            )
        if len(self._made) >= bounds.max_tool_calls:
            raise _limit_error(f"the script made more than maxToolCalls ({bounds.max_tool_calls}) tool calls")
        if self.outstanding >= bounds.max_concurrent_tool_calls:
            raise _limit_error("the script went around the queue that keeps it within maxConcurrentToolCalls")
        event = call_event(name, args, keywords)
        if not self.is_live:
            self._tape.expect_call(event)
        self._tape.add(event)
        self._made.append(call := _Call(len(self._made), asked.id, name, args, keywords, time.monotonic()))
        self.outstanding += 1
        if self.is_live:
            self._call_tool(call, None)

    def _call_tool(self, call: _Call, approval: Approve | None) -> None:
        name, toolbox = call.name, self._toolbox
        if toolbox is None or name not in toolbox.names:
            message = f"the script called {name}, a tool that it had before it was suspended but was not given again"
            raise ScriptError(execution_failure("tool_missing", message))
        if why := json_problem(call.args) or (call.keywords != b"{}" and json_problem(call.keywords)):
            self._reply(call, ToolFailure("TypeError", f"an argument of {name} cannot be passed: {why}"))
        else:
            call.drop = toolbox.start(name, call.args, call.keywords, lambda reply: self._reply(call, reply), approval)

    def _reply(self, call: _Call, reply: Reply | Suspension) -> None:
        can_be_caught = self.is_live and self._toolbox and call.name in self._toolbox.declared
        if can_be_caught and isinstance(reply, bytes) and len(reply) > self._bounds.max_tool_bytes:
            reply = ToolFailure("ToolError", f"{self._over_limit(call, reply)}; it ran, so ask it for less at a time")
        with self._lock:
            if call.record is None:
                if isinstance(reply, Suspension):
                    status = "suspended"
                    self._suspended.append((call, reply))
                else:
                    status = "error" if isinstance(reply, ToolFailure) else "ok"
                    self._answered.append((call, reply))
                call.record = ToolCall(call.name, status, (time.monotonic() - call.began) * 1000 * self.is_live)
        self._on_reply()

    def replay_wait(self) -> bool:
        """Makes ready the replies that the earlier run had at this wait. Returns False if it was suspended here."""
        assert self._replay is not None
        replies = self._tape.expect_wait()
        for reply in self._replay.run.held if replies is None else replies:
            self._reply(self._made[reply.call], _as_given(reply))
        if replies is None and self._replay.answers is None:
            for pending in self._replay.run.pending:
                self._reply(self._made[pending.call], Suspension(pending.payload))
            raise TapeEndedError
        return replies is not None

    def go_live(self) -> None:
        """Gives each pending call its answer. One that has none stays pending, and so suspends the job again."""
        assert self._replay is not None and self._replay.answers is not None
        self.is_live = True
        for pending in self._replay.run.pending:
            call, answer = self._made[pending.call], self._replay.answers.get(pending.call, Suspension(pending.payload))
            call.began = time.monotonic()
            if isinstance(answer, Approve):
                self._call_tool(call, answer)
            else:
                self._reply(call, answer)

    @property
    def is_suspending(self) -> bool:
        return bool(self._suspended)

    def has_news(self) -> bool:
        """Whether a wait is over: there is a reply or, if a tool has suspended the job, no call is still in flight."""
        if self._suspended:
            return len(self._answered) + len(self._suspended) == self.outstanding
        return bool(self._answered)

    def take_replies(self) -> bytes:
        """Takes the replies that are ready, and returns them as a payload for the worker.

        It is empty if there are none.
        """
        with self._lock:
            answered, self._answered = self._answered, []
        self.outstanding -= len(answered)
        replies, event = [], stored.Waited([])
        for call, answer in answered:
            call.drop, call.args, call.keywords = None, b"", b""
            event.replies.append(reply := _stored(call, answer))
            if reply.value is None:
                replies.append(ToolReply(call.id, error=ToolFailure(reply.error_type, reply.error_message)))
            elif reply.finishes:
                self.finished_with = self.finished_with or reply.value
                replies.insert(0, ToolReply(call.id, finishes=True))
            elif len(reply.value) > self._bounds.max_tool_bytes:
                raise _limit_error(self._over_limit(call, reply.value))
            else:
                replies.append(ToolReply(call.id, msgspec.Raw(reply.value)))
        self._tape.add(event)
        return messages.encode(replies) if replies else b""

    def _over_limit(self, call: _Call, reply: Sized) -> str:
        return f"the reply of {call.name} takes {len(reply)} bytes, above maxToolBytes ({self._bounds.max_tool_bytes})"

    def held(self) -> list[stored.Reply]:
        """For a suspended job: the replies that its script has not been given."""
        return [_stored(call, reply) for call, reply in self._answered]

    def pending(self) -> list[stored.Pending]:
        """For a suspended job: the calls that suspended it, in order."""
        suspended = sorted(self._suspended, key=lambda entry: entry[0].number)
        return [
            stored.Pending(call.number, call.name, call.args, call.keywords, why.payload) for call, why in suspended
        ]

    def close(self) -> tuple[ToolCall, ...]:
        """Drops the calls that are in flight, and lists all that were made."""
        with self._lock:
            in_flight = [call for call in self._made if call.record is None]
            for call in in_flight:
                call.record = ToolCall(call.name, "dropped", (time.monotonic() - call.began) * 1000 * self.is_live)
        for call in in_flight:
            if call.drop:
                call.drop()
        return tuple(call.record for call in self._made if call.record)
