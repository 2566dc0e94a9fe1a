"""Turns responses into answers, the JSON that doors send."""

from binascii import b2a_base64
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

import msgspec

from sandpool.model.errors import failure_of
from sandpool.model.failure import BUSY_REASONS, CANCELLED, VALIDATION, Failure
from sandpool.model.suspension import PendingCall
from sandpool.result import Result
from sandpool.service.responses import Response
from sandpool.wire.client import Handle
from sandpool.wire.lines import InputLine
from sandpool.wire.messages import BatchMessage, Message, RunMessage
from sandpool.wire.parsing import readable_id

if TYPE_CHECKING:
    from sandpool.rows.batch import BatchResult, Query

Answer = dict[str, Any]
_NOT_PERSISTED = {"status": "not_persisted", "recoverability": "none"}
_encode = msgspec.json.Encoder().encode


def as_line(answer: Answer) -> bytes:
    """Encodes an answer as one line of JSON.

    It also escapes U+0085, U+2028 and U+2029, since some readers, such as Python's `splitlines`, end a line at those.
    """
    try:
        data = _encode(answer)
    except (UnicodeError, MemoryError) as error:
        data = _encode(failure_answer(answer.get("id"), failure_of(error)))
    if not data.isascii():
        for character in "\x85\u2028\u2029":
            data = data.replace(character.encode(), b"\\u%04x" % ord(character))
    return data + b"\n"


def failure_fields(failure: Failure) -> Answer:
    known = {"type": failure.type, "line": failure.line, "exitCode": failure.exit_code}
    # The message may name a file whose name is not UTF-8.
    message = failure.message.encode(errors="backslashreplace").decode()
    fields = {"kind": failure.kind, "reason": failure.reason, "message": message, "retryable": failure.retryable}
    return fields | {name: value for name, value in known.items() if value is not None}


def _tool_status(failure: Failure | None) -> str:
    """Returns "error" only if the request itself was invalid. A script that failed, or a full queue, is still "ok"."""
    return "error" if failure and failure.kind == VALIDATION and failure.reason not in BUSY_REASONS else "ok"


def _summary(result: Result) -> str:
    sizes = f"{len(result.stdout_bytes)} stdout bytes and {len(result.stderr_bytes)} stderr bytes"
    if result.failure is None or result.status == "success":
        return f"Script derive {result.language} completed with {sizes}."
    if result.status in ("rejected", "unavailable"):
        return f"Script derive did not start: {result.failure.reason}."
    return f"Script derive {result.language} stopped ({result.failure.reason}) with {sizes}."


def _file(name: str, data: bytes) -> Answer:
    """Returns a file as text if it is UTF-8, and otherwise as base64. Either gives back its exact bytes."""
    try:
        return {"name": name, "text": data.decode()}
    except UnicodeDecodeError:
        return {"name": name, "base64": b2a_base64(data, newline=False).decode()}


def _pending(calls: Iterable[PendingCall]) -> list[Answer]:
    return [
        {"id": call.id, "name": call.name, "args": call.args, "kwargs": call.kwargs, "payload": call.payload}
        for call in calls
    ]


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
    answer["deriveExecution"], usage = execution, result.usage
    answer["usage"] = {
        "cpuMs": round(usage.cpu_ms, 3),
        "peakMemoryBytes": usage.peak_memory_bytes,
        "toolWaitMs": round(usage.tool_wait_ms, 3),
    }
    for stream, data in (("stdout", result.stdout_bytes), ("stderr", result.stderr_bytes)):
        try:
            answer[stream] = data.decode()
        except UnicodeDecodeError:
            answer[stream] = data.decode(errors="replace")
            answer[f"{stream}Base64"] = b2a_base64(data, newline=False).decode()
    if result.tenant is not None:
        answer["tenant"] = result.tenant
    if result.value_json is not None:
        answer["value"] = msgspec.Raw(result.value_json)
    if result.value_omitted is not None:
        answer["valueOmitted"] = result.value_omitted
    if result.value_repr is not None:
        answer["valueRepr"] = result.value_repr
    if result.rolled_back:
        answer["rolledBack"] = True
    if result.finished:
        answer["finished"] = True
    if result.pending:
        answer["pending"] = _pending(result.pending)
    if result.recording is not None:
        answer["recording"] = result.recording  # The encoder writes bytes as base64.
    if result.files:
        answer["files"] = [_file(name, data) for name, data in result.files.items()]
    if result.files_omitted:
        answer["filesOmitted"] = result.files_omitted
    if result.failure:
        execution["failureKind"] = result.failure.kind
        answer["failure"] = failure_fields(result.failure)
    if result.tool_calls:
        answer["toolCalls"] = [
            {"name": call.name, "status": call.status, "durationMs": round(call.duration_ms, 3)}
            for call in result.tool_calls
        ]
    if result.output_id:
        answer["outputId"] = result.output_id
        answer["persistence"] = {"status": "vaulted", "recoverability": result.recoverability}
        if result.files:
            answer["persistence"]["files"] = "not_persisted"  # The record holds the streams, and nothing else.
    else:
        answer["persistence"] = _NOT_PERSISTED
    return answer


def failure_answer(request_id: str | int | None, failure: Failure) -> Answer:
    """Returns the answer to a failed request of any op but derive."""
    return {"id": request_id, "toolStatus": _tool_status(failure), "failure": failure_fields(failure)}


def refusal_answer(request_id: str | int | None, failure: Failure) -> Answer:
    """Returns the answer to a request that did not become a job. It may have been a derive, so it has that shape."""
    return derive_answer(Result(id=request_id, language="", status=failure.status, failure=failure))


def numbered(line: InputLine, failure: Failure) -> Failure:
    """Returns the failure with the line's number at the start of its message."""
    return Failure(failure.kind, failure.reason, f"line {line.number}: {failure.message}")


def bad_line_answer(line: InputLine, failure: Failure) -> Answer:
    return {**refusal_answer(readable_id(line), numbered(line, failure)), "line": line.number}


def answer_to(message: Message, response: "Response | Handle") -> Answer:
    if isinstance(response, Result):
        answer = derive_answer(response)
    elif isinstance(response, Handle) and response.loading:
        answer = derive_answer(response.loading) | _handle_fields(response)
    elif isinstance(response, Failure):
        is_job = message.op == "derive" or isinstance(message, RunMessage)
        answer = (refusal_answer if is_job else failure_answer)(message.id, response)
    else:
        answer = {"id": message.id, "toolStatus": "ok", **_other_fields(message, response)}
    if message.format == "rows" and (message.op not in ("status", "describe") or isinstance(response, Failure)):
        from sandpool.wire.views import rows_of

        answer["rows"] = rows_of(message, response)
    return answer


def _handle_fields(handle: Handle) -> Answer:
    fields: Answer = {f"{handle.kind}Id": handle.id, "language": handle.held.dialect}
    if pending := handle.pending():
        fields["pending"] = _pending(pending)
    return fields


def _other_fields(message: Message, response: "Response | Handle") -> Answer:
    """Returns the answer's fields for any op but derive.

    Their modules are imported here, so that a process which only runs jobs does not load them.
    """
    from sandpool.rows.batch import BatchResult
    from sandpool.service.status import StatusReport
    from sandpool.vault import Excerpt, Matches, Stored, wire

    match response:
        case Handle():
            return _handle_fields(response)
        case bytes():
            return {"dump": response}
        case str():
            return {"text": response}
        case bool():
            return {"released": response}
        case StatusReport():
            return response.as_dict()
        case Stored():
            return wire.store_answer(response)
        case Excerpt():
            return wire.retrieve_answer(response)
        case Matches():
            return wire.search_answer(response)
    assert isinstance(response, BatchResult) and isinstance(message, BatchMessage)
    return _batch_fields(message, response)


def _batch_fields(message: BatchMessage, result: "BatchResult") -> Answer:
    fields: Answer = {"failure": failure_fields(CANCELLED)} if result.cancelled else {}
    fields |= {"ok": len(result.steps) - result.failed, "failed": result.failed, "concurrency": result.concurrency}
    fields["steps"] = [
        {
            "step": step.number,
            "label": step.label,
            "op": step.op,
            **answer_to(sent.message, cast(Response, step.response)),
        }
        for step, sent in zip(result.steps, message.steps, strict=True)
    ]
    fields["queries"] = [_query_answer(query) for query in result.queries]
    return fields


def _query_answer(query: "Query") -> Answer:
    hits = [
        {"step": hit.step.number, "label": hit.step.label}
        | ({"outputId": hit.output_id} if hit.output_id else {})
        | {"stream": hit.stream, "line": hit.line, "text": hit.text}
        for hit in query.hits
    ]
    answer: Answer = {"query": query.text, "status": query.status, "hits": hits, "more": query.more}
    if query.warnings:
        answer["warnings"] = query.warnings
    if query.failure:
        answer["failure"] = failure_fields(query.failure)
    return answer
