"""The messages about tools: `describe`, a call's result, and its answer once the job has been suspended."""

import itertools
from typing import Annotated

import msgspec

from sandpool.model.declared_tool import Finish
from sandpool.model.errors import SandpoolError, invalid
from sandpool.model.json_check import json_problem
from sandpool.model.suspension import Approve
from sandpool.model.tools import Finishing, Reply, Suspension
from sandpool.service import requests
from sandpool.wire.client_tools import WireTools, toolset_of
from sandpool.wire.messages import Message, MessageId, Shape
from sandpool_workers.wire.messages import ToolFailure

_MAX_ANSWERS = 4096
_Answer = Approve | Finish | msgspec.Raw | ToolFailure
_ABSENT = msgspec.Raw()  # No JSON is empty, so this tells a field that was left out from one that is null.
_NULL = msgspec.Raw(b"null")


class WireError(Shape, frozen=True):
    message: str = ""
    type: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,99}\Z")] = "ToolError"


def _failure(error: str | WireError) -> ToolFailure:
    return ToolFailure("ToolError", error) if isinstance(error, str) else ToolFailure(error.type, error.message)


def _on_one_line(value: msgspec.Raw) -> bytes:
    return bytes(value).replace(b"\r", b" ")


def _is_given(value: msgspec.Raw) -> bool:
    return value not in (_ABSENT, _NULL)


class ToolResultMessage(Message, frozen=True):
    call_id: MessageId
    value: msgspec.Raw = _ABSENT
    error: str | WireError | None = None
    suspend: msgspec.Raw = _ABSENT
    finish: msgspec.Raw = _ABSENT

    def __post_init__(self) -> None:
        super().__post_init__()
        has_reply = _is_given(self.value) or self.error is not None
        if _is_given(self.suspend) and has_reply:
            raise ValueError("a toolResult that has `suspend` cannot have a `value` or an `error` too")
        if _is_given(self.finish) and (has_reply or _is_given(self.suspend)):
            raise ValueError("a toolResult that has `finish` cannot have a `value`, an `error` or `suspend` too")

    def reply(self) -> Reply | Suspension:
        if self.error is not None:
            return _failure(self.error)
        # Some clients write null for each field that they do not use, so a null counts only if no field has more.
        fields = {"value": self.value, "suspend": self.suspend, "finish": self.finish}
        present = [name for name, raw in fields.items() if _is_given(raw)] or [name for name in fields if fields[name]]
        name = present[0] if present else "value"
        text = _on_one_line(fields[name]) or b"null"
        if why := json_problem(text):
            what = "payload" if name == "suspend" else "value"
            return ToolFailure("TypeError", f"the tool's {what} cannot be passed: {why}")
        return Suspension(text) if name == "suspend" else Finishing(text) if name == "finish" else text


class DescribeMessage(Message, frozen=True):
    language: str
    tools: WireTools = ()
    functions: WireTools = ()

    def request(self) -> requests.Request:
        try:
            return requests.Describe(self.language, toolset_of(self.tools, self.functions))
        except SandpoolError as error:
            return requests.Refused(self.op, error.failure)


class _WireAnswer(Shape, frozen=True):
    approve: msgspec.Raw = _ABSENT
    value: msgspec.Raw = _ABSENT
    error: str | WireError | None = None
    finish: msgspec.Raw = _ABSENT

    def answer(self, key: str) -> _Answer:
        if bool(self.approve) + bool(self.value) + (self.error is not None) + bool(self.finish) != 1:
            raise invalid(f"the answer to {key!r:.80} must have exactly one of approve, value, error and finish")
        if self.finish:
            return Finish(self.finish)
        if not self.approve:
            return self.value if self.error is None else _failure(self.error)
        if (data := _on_one_line(self.approve)) == b"false":
            advice = 'to refuse the call, send {"error": "..."} instead'
            raise invalid(f'the answer to {key!r:.80} is "approve": false, but any data there approves; {advice}')
        if why := json_problem(data):
            raise invalid(f"the approval of {key!r:.80} cannot be passed: {why}")
        return Approve(msgspec.Raw(data))


def answers_from(answers: msgspec.Raw) -> dict[str, _Answer]:
    """Reads the `answers` of a `resume`. Raises RejectedError, with the cause."""
    count = itertools.count(1)

    # msgspec checks a dict's length only once it has built all of it, which can take twenty times its text.
    class Counted(_WireAnswer, frozen=True):
        def __post_init__(self) -> None:
            if next(count) > _MAX_ANSWERS:
                raise ValueError(f"there are more than {_MAX_ANSWERS}")

    try:
        given = msgspec.json.decode(answers, type=dict[str, Counted])
    except (ValueError, RecursionError) as error:
        example = '{"pending_1": {"approve": true}}'
        raise invalid(f"answers is invalid: {error!s:.300}; write it as in {example}") from None
    return {key: answer.answer(key) for key, answer in given.items()}
