"""The shape of each request, and the parsing of one line into one."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec

from sandpool import json_text
from sandpool.errors import RejectedError, invalid
from sandpool.job import Job, Output, Source
from sandpool.limits import Limits
from sandpool.protocol.lines import Line
from sandpool.sources import RequestedPath

# JSON Schema counts 1000.0 as an integer, and some clients write every number that way. So an integer field is read as
# either kind of number, and `_WholeNumbers` then turns it into an int or refuses it.
if TYPE_CHECKING:
    Integer = int
else:
    Integer = int | float
RequestId = Annotated[str, msgspec.Meta(max_length=1024)] | Integer
MOST_STEPS, MOST_QUERIES = 64, 16


class _WholeNumbers(msgspec.Struct, frozen=True):
    """The base of every struct that has an Integer field."""

    def __post_init__(self) -> None:
        for index, value in enumerate(msgspec.structs.astuple(self)):
            if type(value) is float:
                if not (value.is_integer() and abs(value) <= 1 << 53):  # Past that, digits may have been lost.
                    name = self.__struct_encode_fields__[index]
                    raise ValueError(f"`{name}` is {value}, which is not a whole number")
                msgspec.structs.force_setattr(self, self.__struct_fields__[index], int(value))


class Shape(msgspec.Struct, rename="camel", forbid_unknown_fields=True, frozen=True):
    """A part of a request whose fields are all known."""


class Request(Shape, _WholeNumbers, kw_only=True, frozen=True):
    id: RequestId | None = None
    op: str = "derive"
    format: Literal["json", "rows"] = "json"


class Operation(Shape, frozen=True):
    language: str
    code: str
    kind: Literal["script"] = "script"
    args: msgspec.Raw = msgspec.Raw(b"{}")  # as it came, so that every digit reaches the script
    flags: tuple[str, ...] = ()


class WireSource(Shape, frozen=True):
    alias: str = "input"
    kind: Literal["inline", "vault", "file"] | None = None
    text: str | None = None
    output_id: str | None = None
    stream: str | None = None
    path: str | None = None

    def source(self) -> Source:
        given = {"inline": self.text, "vault": self.output_id, "file": self.path}
        kinds = [kind for kind, value in given.items() if value is not None]
        if len(kinds) != 1:
            raise invalid(f"the source {self.alias!r:.80} must have exactly one of text, outputId and path")
        if self.kind not in (None, kinds[0]):
            raise invalid(f"the source {self.alias!r:.80} says that its kind is {self.kind}, but it is {kinds[0]}")
        if self.output_id is not None:
            return Output(self.output_id, self.stream)
        if self.stream is not None:
            raise invalid(f"the source {self.alias!r:.80} has a stream, which only goes with an outputId")
        return self.text if self.text is not None else RequestedPath(str(self.path))


class WireLimits(Shape, _WholeNumbers, frozen=True):
    timeout_ms: Integer | None = None
    max_output_bytes: Integer | None = None
    max_input_bytes: Integer | None = None
    max_memory_bytes: Integer | None = None
    max_script_bytes: Integer | None = None
    max_tool_calls: Integer | None = None
    max_tool_bytes: Integer | None = None
    tool_timeout_ms: Integer | None = None
    max_concurrent_tool_calls: Integer | None = None


class Derive(Request, frozen=True):
    operation: Operation
    sources: tuple[WireSource, ...] = ()
    limits: WireLimits | None = None
    tools: tuple[str, ...] = ()
    persist: bool = True

    def job(self) -> Job:
        sources: dict[str, Source] = {}
        for given in self.sources:
            if given.alias in sources:
                raise invalid(f"two sources have the alias {given.alias!r:.80}")
            sources[given.alias] = given.source()
        operation = self.operation
        args: Any = None if (raw := bytes(operation.args)) in (b"{}", b"null") else operation.args
        if args is not None:
            _check_object(raw, "operation.args")
        return Job(
            operation.language,
            operation.code,
            sources=sources,
            args=args,
            flags=operation.flags,
            limits=Limits(**msgspec.structs.asdict(self.limits)) if self.limits else None,
            persist=self.persist,
            id=self.id,
        )


class Status(Request, frozen=True):
    pass


class Cancel(Request, frozen=True):
    target: RequestId


class Store(Request, frozen=True):
    text: str
    exit_code: Integer | None = None


class Retrieve(Request, frozen=True):
    output_id: str
    stream: str | None = None
    lines: str | None = None


class Search(Request, frozen=True):
    query: str
    output_id: str | None = None
    limit: Integer = 20


class Batch(Request, frozen=True):
    """The steps stay unread until `parse_step`, so that a bad one is not the whole batch's failure."""

    steps: Annotated[tuple[msgspec.Raw, ...], msgspec.Meta(min_length=1, max_length=MOST_STEPS)]
    queries: Annotated[tuple[str, ...], msgspec.Meta(max_length=MOST_QUERIES)] = ()


class StepHead(_WholeNumbers, frozen=True):
    """What a step is called, which can often be told of a step that is invalid."""

    label: Annotated[str, msgspec.Meta(min_length=1, max_length=64)] | None = None
    op: str = "derive"
    id: RequestId | None = None


class ToolFailure(Shape, frozen=True):
    message: str = ""
    type: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,99}\Z")] = "ToolError"


class ToolResult(Request, frozen=True):
    call_id: RequestId
    value: msgspec.Raw = msgspec.Raw(b"null")
    error: str | ToolFailure | None = None


_OPS: dict[str, type[Request]] = {
    "derive": Derive,
    "status": Status,
    "cancel": Cancel,
    "store": Store,
    "retrieve": Retrieve,
    "search": Search,
    "batch": Batch,
    "toolResult": ToolResult,
}
_STEP_OPS = ("derive", "retrieve", "search")


class _Envelope(msgspec.Struct):
    op: str = "derive"


class _Identified(_WholeNumbers, frozen=True):
    id: RequestId | None = None


_read_derive = msgspec.json.Decoder(Derive).decode
_ID = rb'"id"\s*:\s*("(?:[^"\\]|\\.)*"|-?\d+(?:\.0+)?)\s*'
_ID_AT_AN_END = re.compile(rb"\A\s*\{[^{\[]*?" + _ID + rb"[,}]|,\s*" + _ID + rb"\}\s*\Z")


def _decoded(data: bytes, what: str, shape: Any = Any) -> Any:
    try:
        return msgspec.json.decode(data, type=shape)
    except RecursionError:
        raise invalid(f"{what} is nested too deeply") from None
    except (UnicodeDecodeError, msgspec.DecodeError) as error:
        raise _advice(data, what, error) from None


def _check_object(data: bytes, what: str) -> None:
    """For JSON whose syntax is known to be right. It is not decoded, which could take thirty times its size."""
    if not data.startswith(b"{"):
        raise invalid(f"{what} must be an object")
    try:
        data.decode()
    except UnicodeDecodeError as error:
        raise _advice(data, what, error) from None


def _advice(data: bytes, what: str, error: Exception) -> RejectedError:
    try:
        data.decode()
    except UnicodeDecodeError as bad:
        return invalid(
            f"{what} is not UTF-8 (byte 0x{data[bad.start]:02x} at offset {bad.start}); save or send it as UTF-8"
        )
    if isinstance(error, msgspec.ValidationError):
        return invalid(f"{what} is invalid: {str(error).replace('`$.', '`'):.500}")
    return invalid(f"{what} is not JSON: {json_text.complaint(data, error):.500}")


def parse(data: bytes) -> Request:
    """Raises RejectedError."""
    try:
        if (request := _read_derive(data)).op == "derive":  # the usual one, in a single pass
            return request
    except (ValueError, RecursionError):
        pass
    op = _decoded(data, "the request", _Envelope).op
    if op not in _OPS:
        raise invalid(f"{op!r:.80} is not an op; the ops are {', '.join(_OPS)}")
    parsed: Request = _decoded(data, "the request", _OPS[op])
    return parsed


def parse_line(line: Line) -> Request:
    if line.over_limit is not None:
        advice = "that follows from maxInputBytes and maxScriptBytes, which the owner can raise"
        raise invalid(f"the request is longer than {line.over_limit} bytes; {advice}", "input_limit")
    return parse(line.data)


def step_head(step: msgspec.Raw) -> StepHead:
    head: StepHead = _decoded(bytes(step), "the step", StepHead)
    return head


def parse_step(step: msgspec.Raw) -> Request:
    """A step is a request with a `label`. Raises RejectedError."""
    if (op := step_head(step).op) not in _STEP_OPS:
        raise invalid(f"{op!r:.80} cannot be a step; a step's op is one of {', '.join(_STEP_OPS)}")
    fields = _decoded(bytes(step), "the step", dict[str, msgspec.Raw])
    fields.pop("label", None)
    parsed: Request = _decoded(msgspec.json.encode(fields), "the step", _OPS[op])
    return parsed


def readable_id(line: Line) -> str | int | None:
    """The id of a line that was refused, where that can be told."""
    found = _ID_AT_AN_END.search(line.data[:4096] + b"\0" + line.data[-4096:])
    at_an_end = b'{"id":%b}' % (found[1] or found[2]) if found else b""
    for text in (at_an_end,) if line.over_limit else (line.data, at_an_end):
        try:
            return msgspec.json.decode(text, type=_Identified).id
        except (ValueError, RecursionError):
            continue
    return None
