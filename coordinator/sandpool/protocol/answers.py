"""The shape of each answer."""

from binascii import b2a_base64
from typing import Any

import msgspec

from sandpool.failure import VALIDATION, Failure, internal_error
from sandpool.protocol.lines import Line
from sandpool.protocol.requests import readable_id
from sandpool.result import Result

Answer = dict[str, Any]
_NOT_PERSISTED = {"status": "not_persisted", "recoverability": "none"}
_encode = msgspec.json.Encoder().encode


def as_line(answer: Answer) -> bytes:
    """One line even for readers that, like Python's `splitlines`, also break at these three characters."""
    try:
        data = _encode(answer)
    except (UnicodeError, MemoryError) as error:
        data = _encode(failure_answer(answer.get("id"), internal_error(error)))
    if not data.isascii():
        for character in "\x85\u2028\u2029":
            data = data.replace(character.encode(), b"\\u%04x" % ord(character))
    return data + b"\n"


def _failure(failure: Failure) -> Answer:
    known = {"type": failure.type, "line": failure.line, "exitCode": failure.exit_code}
    message = failure.message.encode(errors="backslashreplace").decode()  # it may name a file that is not UTF-8
    fields = {"kind": failure.kind, "reason": failure.reason, "message": message, "retryable": failure.retryable}
    return fields | {name: value for name, value in known.items() if value is not None}


def _tool_status(failure: Failure | None) -> str:
    return "error" if failure and failure.kind == VALIDATION and failure.reason != "queue_full" else "ok"


def _summary(result: Result) -> str:
    sizes = f"{len(result.stdout_bytes)} stdout bytes and {len(result.stderr_bytes)} stderr bytes"
    if result.failure is None or result.status == "success":
        return f"Script derive {result.language} completed with {sizes}."
    if result.status in ("rejected", "unavailable"):
        return f"Script derive did not start: {result.failure.reason}."
    return f"Script derive {result.language} stopped ({result.failure.reason}) with {sizes}."


def derive_answer(result: Result) -> Answer:
    execution: Answer = {
        "status": result.status,
        "durationMs": round(result.duration_ms, 3),
        "queueMs": round(result.queue_ms, 3),
        "stdoutBytes": len(result.stdout_bytes),
        "stderrBytes": len(result.stderr_bytes),
        "truncated": result.truncated,
    }
    answer: Answer = {"id": result.id, "toolStatus": _tool_status(result.failure), "summary": _summary(result)}
    if result.code_sha256:
        answer["operation"] = {"kind": "script", "language": result.language, "codeSha256": result.code_sha256}
    answer["deriveExecution"] = execution
    for stream, data in (("stdout", result.stdout_bytes), ("stderr", result.stderr_bytes)):
        try:
            answer[stream] = data.decode()
        except UnicodeDecodeError:
            answer[stream] = data.decode(errors="replace")
            answer[f"{stream}Base64"] = b2a_base64(data, newline=False).decode()
    if result.value_json is not None:
        answer["value"] = msgspec.Raw(result.value_json)
    if result.value_omitted is not None:
        answer["valueOmitted"] = result.value_omitted
    if result.failure:
        execution["failureKind"] = result.failure.kind
        answer["failure"] = _failure(result.failure)
    if result.tool_calls:
        answer["toolCalls"] = [
            {"name": call.name, "status": call.status, "durationMs": round(call.duration_ms, 3)}
            for call in result.tool_calls
        ]
    if result.output_id:
        answer["outputId"] = result.output_id
        answer["persistence"] = {"status": "vaulted", "recoverability": result.recoverability}
    else:
        answer["persistence"] = _NOT_PERSISTED
    return answer


def failure_answer(request_id: str | int | None, failure: Failure) -> Answer:
    """For any op but a derive."""
    return {"id": request_id, "toolStatus": _tool_status(failure), "failure": _failure(failure)}


def refusal_answer(request_id: str | int | None, failure: Failure) -> Answer:
    """For a request that did not become a job. It may have been a derive, so it is answered as one."""
    return derive_answer(Result(id=request_id, language="", status=failure.status, failure=failure))


def bad_line_answer(line: Line, failure: Failure) -> Answer:
    numbered = Failure(failure.kind, failure.reason, f"line {line.number}: {failure.message}")
    return {**refusal_answer(readable_id(line), numbered), "line": line.number}
