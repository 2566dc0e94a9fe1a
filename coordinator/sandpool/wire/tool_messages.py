"""What a client says to a tool call: its result now, or its answer once the job has been suspended."""

import itertools
from typing import Annotated

import msgspec

from sandpool.model.errors import invalid
from sandpool.model.json_check import json_problem
from sandpool.model.suspension import Approve
from sandpool.model.tools import Reply, Suspension
from sandpool.wire.messages import Message, MessageId, Shape
from sandpool_workers.wire.messages import ToolFailure

_MAX_ANSWERS = 4096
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

    def __post_init__(self) -> None:
        super().__post_init__()
        if _is_given(self.suspend) and (_is_given(self.value) or self.error is not None):
            raise ValueError("a toolResult that has `suspend` cannot have a `value` or an `error` too")

    def reply(self) -> Reply | Suspension:
        if self.error is not None:
            return _failure(self.error)
        # Some clients write null for each field that they do not use, so a null payload counts only without a value.
        suspends = _is_given(self.suspend) or bool(self.suspend and not self.value)
        text = _on_one_line(self.suspend if suspends else self.value) or b"null"
        if why := json_problem(text):
            return ToolFailure("TypeError", f"the tool's {'payload' if suspends else 'value'} cannot be passed: {why}")
        return Suspension(text) if suspends else text


class _WireAnswer(Shape, frozen=True):
    approve: msgspec.Raw = _ABSENT
    value: msgspec.Raw = _ABSENT
    error: str | WireError | None = None

    def answer(self, key: str) -> Approve | msgspec.Raw | ToolFailure:
        if bool(self.approve) + bool(self.value) + (self.error is not None) != 1:
            raise invalid(f"the answer to {key!r:.80} must have exactly one of approve, value and error")
        if not self.approve:
            return self.value if self.error is None else _failure(self.error)
        if (data := _on_one_line(self.approve)) == b"false":
            advice = 'to refuse the call, send {"error": "..."} instead'
            raise invalid(f'the answer to {key!r:.80} is "approve": false, but any data there approves; {advice}')
        if why := json_problem(data):
            raise invalid(f"the approval of {key!r:.80} cannot be passed: {why}")
        return Approve(msgspec.Raw(data))


def answers_from(answers: msgspec.Raw) -> dict[str, Approve | msgspec.Raw | ToolFailure]:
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
