"""Parses one line into a message, in memory that stays in proportion to the line."""

import functools
import re
from typing import Annotated, Any, get_args

import msgspec

from sandpool.model.checked_job import MAX_SOURCES, too_many_files, too_many_sources
from sandpool.model.errors import SandpoolError, invalid
from sandpool.model.json_check import syntax_problem
from sandpool.model.tool_names import MAX_TOOLS
from sandpool.wire import messages, recording_messages, script_messages, session_messages, tool_messages
from sandpool.wire.lines import ENDS_BYTES, InputLine
from sandpool.wire.messages import MAX_QUERIES, MAX_STEPS, LabelledStep, Message, MessageId, WholeNumbers
from sandpool_workers.wire.files import MAX_FILES

_Label = Annotated[str, msgspec.Meta(min_length=1, max_length=64)]
# Every list in a message.
_LISTS = ("sources", "files", "tools", "functions", "steps", "queries", "arguments", "operation.flags")
_MAX_LIST_LENGTH = max(MAX_SOURCES, MAX_FILES, MAX_TOOLS)


class _UnparsedBatch(Message, frozen=True):
    steps: Annotated[tuple[msgspec.Raw, ...], msgspec.Meta(min_length=1, max_length=MAX_STEPS)]
    queries: Annotated[tuple[str, ...], msgspec.Meta(max_length=MAX_QUERIES)] = ()
    tenant: str | None = None


class _Envelope(msgspec.Struct):
    op: str = "derive"


class _Identified(WholeNumbers, frozen=True):
    id: MessageId | None = None


class _StepHead(_Identified, frozen=True):
    """What a step is called, which can often be told even of a step that is invalid."""

    label: _Label | None = None
    op: str = "derive"


_SHAPES: dict[str, type[Message]] = {
    "derive": messages.DeriveMessage,
    "status": messages.StatusMessage,
    "cancel": messages.CancelMessage,
    "store": messages.StoreMessage,
    "retrieve": messages.RetrieveMessage,
    "search": messages.SearchMessage,
    "batch": _UnparsedBatch,
    "toolResult": tool_messages.ToolResultMessage,
    "open": session_messages.OpenMessage,
    "fork": session_messages.ForkMessage,
    "dump": session_messages.DumpMessage,
    "restore": session_messages.RestoreMessage,
    "release": session_messages.ReleaseMessage,
    "replay": recording_messages.ReplayMessage,
    "resume": recording_messages.ResumeMessage,
    "check": script_messages.CheckMessage,
    "prepare": script_messages.PrepareMessage,
    "call": script_messages.CallMessage,
    "describe": tool_messages.DescribeMessage,
}
_STEP_OPS = ("derive", "retrieve", "search")
_read_derive = msgspec.json.Decoder(messages.DeriveMessage).decode
_ID = rb'"id"\s*:\s*("(?:[^"\\]|\\.)*"|-?\d+(?:\.0+)?)\s*'
_ID_AT_AN_END = re.compile(rb"\A\s*\{[^{\[]*?" + _ID + rb"[,}]|,\s*" + _ID + rb"\}\s*\Z")
_OPENS_AN_ARRAY = re.compile(rb"\s*\[\s*(?:\{|\Z)")
_PATH_OF_ERROR = re.compile(r" - at `\$([^`]*)`\Z")


def parse(data: bytes) -> Message:
    """Raises RejectedError, with the cause."""
    _refuse_long_lists(data)
    try:
        if (message := _read_derive(data)).op == "derive":  # The usual message takes a single pass.
            return message
    except (ValueError, RecursionError):
        pass
    op = _decoded(data, "the request", _Envelope).op
    if op not in _SHAPES:
        raise invalid(f"{op!r:.80} is not an op; the ops are {', '.join(_SHAPES)}")
    parsed: Message = _decoded(data, "the request", _SHAPES[op])
    if not isinstance(parsed, _UnparsedBatch):
        return parsed
    steps = tuple(_parse_step(number, bytes(step)) for number, step in enumerate(parsed.steps, 1))
    return messages.BatchMessage(
        steps,
        parsed.queries,
        parsed.tenant,
        id=parsed.id,
        op=op,
        format=parsed.format,
        max_row_bytes=parsed.max_row_bytes,
    )


def parse_line(line: InputLine) -> Message:
    if line.over_limit is not None:
        limits = "maxInputBytes and maxScriptBytes (and maxSessionBytes or maxRecordingBytes, for a dump or recording)"
        advice = f"that follows from {limits}, which the owner can raise"
        raise invalid(f"the request is longer than {line.over_limit} bytes; {advice}", "input_limit")
    return parse(line.data)


def readable_id(line: InputLine) -> str | int | None:
    """The id of a line that was refused, where that can be told."""
    found = _ID_AT_AN_END.search(line.data[:ENDS_BYTES] + b"\0" + line.data[-ENDS_BYTES:])
    at_an_end = b'{"id":%b}' % (found[1] or found[2]) if found else b""
    for text in (at_an_end,) if line.over_limit else (line.data, at_an_end):
        try:
            return msgspec.json.decode(text, type=_Identified).id
        except (ValueError, RecursionError):
            continue
    return None


def _parse_step(number: int, data: bytes) -> LabelledStep:
    head = _StepHead()
    try:
        head = _decoded(data, "the step", _StepHead)
        if head.op not in _STEP_OPS:
            raise invalid(f"{head.op!r:.80} cannot be a step; a step's op is one of {', '.join(_STEP_OPS)}")
        _refuse_long_lists(data)
        message: Message = _decoded(data, "the step", _with_label(head.op))
        if message.max_row_bytes is not None:
            raise invalid("a step cannot have maxRowBytes, since the steps share one budget; give it to the batch")
    except SandpoolError as error:
        message = messages.UnreadableMessage(error.failure, id=head.id, op=head.op)
    return LabelledStep(head.label or str(number), message)


@functools.cache
def _with_label(op: str) -> Any:
    return msgspec.defstruct("Step", [("label", _Label | None, None)], bases=(_SHAPES[op],))


def _structs_in(kind: Any) -> list[Any]:
    """Returns the structs that a type mentions, through any lists and unions."""
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        return [kind]
    return [struct for argument in get_args(kind) for struct in _structs_in(argument)]


@functools.cache
def _field_types(struct: Any) -> dict[str, Any]:
    return {field.encode_name: field.type for field in msgspec.structs.fields(struct)}


def _validation_problem(error: str, shape: Any) -> str:
    """Returns msgspec's message. If that is about an unknown field, it adds the fields that may stand there."""
    problem = error.replace("`$.", "`")[:500]
    if not error.startswith("Object contains unknown field"):
        return problem
    path = _PATH_OF_ERROR.search(error[-200:])
    structs = [shape]
    for name in re.findall(r"\.(\w+)", path[1] if path else ""):
        structs = [inner for struct in structs for inner in _structs_in(_field_types(struct).get(name))]
    names = [name for struct in structs for name in _field_types(struct)]
    return f"{problem}; the fields are {', '.join(names)}" if names else problem


def _decoded(data: bytes, what: str, shape: Any) -> Any:
    try:
        return msgspec.json.decode(data, type=shape)
    except RecursionError:
        raise invalid(f"{what} is nested too deeply") from None
    except (UnicodeDecodeError, msgspec.DecodeError) as error:
        messages.check_utf8(data, what)
        if what == "the request" and _OPENS_AN_ARRAY.match(data):
            advice = "write one object a line, which `jq -c '.[]'` makes of an array"
            raise invalid(f"the request is an array, not an object; {advice}") from None
        if isinstance(error, msgspec.ValidationError):
            raise invalid(f"{what} is invalid: {_validation_problem(str(error), shape)}") from None
        raise invalid(f"{what} is not JSON: {syntax_problem(data, error):.500}") from None


@functools.cache
def _bounded_list() -> Any:
    """A type that checks only a list's length.

    msgspec applies `max_length` after it has built the whole list, which for tiny elements takes thirty times their
    text. But it stops reading a struct that is written as an array at the first element for which it has no field.
    """
    elements = [(f"element{index}", msgspec.Raw, msgspec.Raw()) for index in range(_MAX_LIST_LENGTH)]
    return msgspec.defstruct("List", elements, array_like=True, forbid_unknown_fields=True)


@functools.cache
def _shape_bounding(*paths: str) -> Any:
    fields = []
    for path in paths:
        name, _, rest = path.partition(".")
        fields.append((name, (_shape_bounding(rest) if rest else _bounded_list()) | None, None))
    return msgspec.defstruct("Lengths", fields)


def _has_long_list(data: bytes, *paths: str) -> bool:
    try:
        msgspec.json.decode(data, type=_shape_bounding(*paths))
    except (ValueError, RecursionError) as error:
        # Anything else that is wrong here stops the real parse too, at the same place or sooner, with a better message.
        return "of at most length" in str(error)
    return False


def _refuse_long_lists(data: bytes) -> None:
    if len(data) > 1 << 16 and data.count(b",") >= _MAX_LIST_LENGTH and _has_long_list(data, *_LISTS):
        path = next(path for path in _LISTS if _has_long_list(data, path))
        if path == "sources":
            raise too_many_sources()
        if path == "files":
            raise too_many_files()
        raise invalid(f"{path} has more than {_MAX_LIST_LENGTH} elements", "input_limit")
