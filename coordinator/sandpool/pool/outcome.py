"""Turns what a worker reported and wrote into an outcome that can be believed."""

import codecs
from typing import Annotated, Literal, NamedTuple

import msgspec

from sandpool import json_text
from sandpool.failure import EXECUTION, Failure
from sandpool.limits import Bounds
from sandpool.pool.worker import Written
from sandpool.result import ToolCall
from sandpool_workers.frames import FrameError

_Text = Annotated[str, msgspec.Meta(max_length=10_000)]
_Number = Annotated[int, msgspec.Meta(ge=-(1 << 31), lt=1 << 31)]
_Reason = Literal["syntax_error", "script_error", "output_limit", "memory_limit", "stack_overflow", "tool_limit"]


class _Report(msgspec.Struct, rename="camel"):
    reason: _Reason | None = None
    message: _Text = ""
    type: _Text | None = None
    line: _Number | None = None
    exit_code: _Number | None = None
    unfit: _Text | None = None


_read_report = msgspec.json.Decoder(_Report).decode


class Outcome(NamedTuple):
    stdout: bytes = b""
    stderr: bytes = b""
    value: bytes | None = None
    value_omitted: str | None = None
    failure: Failure | None = None
    seconds: float = 0.0
    tool_calls: tuple[ToolCall, ...] = ()
    pid: int | None = None


def failed(reason: str, message: str) -> Failure:
    return Failure(EXECUTION, reason, message, retryable=reason == "worker_crashed")


CANCELLED = failed("cancelled", "the job was cancelled")


def _whole_characters(data: bytes) -> bytes:
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    decoder.decode(data[-3:])
    return data[: len(data) - len(decoder.getstate()[0])]


def cut_short(written: Written, failure: Failure) -> Outcome:
    """A cap or a kill may fall inside a character, which is then left out."""
    return Outcome(_whole_characters(written.stdout), _whole_characters(written.stderr), failure=failure)


def _over_cap(language: str, stdout: bytes, stderr: bytes) -> str:
    return f"Script derive {language} exceeded maxOutputBytes. stdoutBytes={len(stdout)} stderrBytes={len(stderr)}."


def _failure(report: _Report, reason: str, bounds: Bounds) -> Failure:
    message = report.message
    if reason == "memory_limit":
        message = f"the script ran out of memory (maxMemoryBytes is {bounds.max_memory_bytes})"
        message += f": {report.message}" if report.message else ""
    return Failure(EXECUTION, reason, message, False, report.type, report.line, report.exit_code)


def finished(language: str, payload: bytes, written: Written, bounds: Bounds) -> Outcome:
    """The outcome of a job whose worker said that it was done."""
    stdout, stderr, value, too_large = written
    unfit = None
    if payload:
        try:
            report = _read_report(payload)
        except (ValueError, RecursionError):
            raise FrameError("a report that cannot be read") from None
        if report.reason == "output_limit":
            stdout, stderr = _whole_characters(stdout), _whole_characters(stderr)
            return Outcome(stdout, stderr, failure=failed(report.reason, _over_cap(language, stdout, stderr)))
        if report.reason:
            return Outcome(stdout, stderr, failure=_failure(report, report.reason, bounds))
        unfit = report.unfit
    if too_large:
        unfit = f"it does not fit within maxOutputBytes ({bounds.max_output_bytes})"
    elif value and unfit is None:
        unfit = json_text.unfaithful(value)
    if unfit is None:
        return Outcome(stdout, stderr, value or None)
    if stdout:
        return Outcome(stdout, stderr, value_omitted=unfit)
    if too_large:
        message = f"{_over_cap(language, stdout, stderr)} Its value, the last expression, is too large."
        return Outcome(stdout, stderr, failure=failed("output_limit", message))
    message = f"the script's value, its last expression, cannot be returned: {unfit}"
    return Outcome(stdout, stderr, failure=failed("script_error", message))
