"""A suspended job's pending calls as a caller sees them, and the caller's answers to them."""

from collections.abc import Iterable, Mapping

import msgspec

from sandpool.model.declared_tool import Finish
from sandpool.model.errors import invalid
from sandpool.model.json_check import json_problem
from sandpool.model.suspension import Approve, PendingCall
from sandpool.model.tools import Finishing, PendingAnswer, Toolbox
from sandpool.recordings.format import Pending, Run
from sandpool.tools.functions import failure_for
from sandpool.tools.replies import reply_json
from sandpool_workers.wire.messages import ToolFailure


def _id_of(call: Pending) -> str:
    return f"pending_{call.call + 1}"


def pending_calls(pending: Iterable[Pending]) -> tuple[PendingCall, ...]:
    read = msgspec.json.decode
    return tuple(
        PendingCall(_id_of(call), call.name, read(call.args), read(call.kwargs), read(call.payload)) for call in pending
    )


def checked_answers(answers: object, run: Run, toolbox: Toolbox | None, max_bytes: int) -> dict[int, PendingAnswer]:
    """Returns the answers by the numbers of their calls. Raises RejectedError, with the cause.

    A door that reads JSON gives a value as a `msgspec.Raw`, and an error as a `ToolFailure`.
    """
    if not isinstance(answers, Mapping):
        raise invalid(f"answers must be a dict by the id of each pending call, not {type(answers).__name__}")
    pending = {_id_of(call): call for call in run.pending}
    checked: dict[int, PendingAnswer] = {}
    for key, answer in answers.items():
        if (call := pending.get(key)) is None:
            raise invalid(f"{key!r:.80} is not a pending call; those are {', '.join(pending):.1000}")
        if answer is Approve or (isinstance(answer, type) and issubclass(answer, BaseException)):
            raise invalid(f"the answer to {key} is a class; give {answer.__name__}() instead")
        if isinstance(answer, Approve):
            if toolbox is None or call.name not in toolbox.names:
                raise invalid(f"approving {key} calls {call.name} again, so it must be in tools", "tool_missing")
            checked[call.call] = answer
        elif isinstance(answer, Finish):
            checked[call.call] = Finishing(_value(key, answer.value, max_bytes))
        elif isinstance(answer, BaseException):
            checked[call.call] = failure_for(call.name, answer)
        else:
            checked[call.call] = answer if isinstance(answer, ToolFailure) else _value(key, answer, max_bytes)
    return checked


def _value(key: str, answer: object, max_bytes: int) -> bytes:
    try:
        text = bytes(answer).replace(b"\r", b" ") if isinstance(answer, msgspec.Raw) else reply_json(answer)
    except (TypeError, ValueError, RecursionError) as error:
        raise invalid(f"the answer to {key} has no JSON form: {error}") from None
    if len(text) > max_bytes:
        raise invalid(f"the answer to {key} takes {len(text)} bytes, above maxToolBytes ({max_bytes})", "input_limit")
    if problem := json_problem(text):
        raise invalid(f"the answer to {key} cannot be passed: {problem}")
    return text
