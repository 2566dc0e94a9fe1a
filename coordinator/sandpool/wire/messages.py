"""The shape of each JSON message that a client sends, and the request that it stands for.

Those for sessions, for prepared scripts, for recordings and for tools are in modules of their own, beside this one.
"""

from binascii import a2b_base64
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import msgspec

from sandpool.model.checked_job import too_many_files
from sandpool.model.errors import SandpoolError, invalid
from sandpool.model.failure import Failure
from sandpool.model.job import Job, OnOutput, Output, Source
from sandpool.model.limits import LIMITS, Limits
from sandpool.model.row_budget import MAX_ROW_BYTES
from sandpool.service import requests
from sandpool.sources.reader import RequestedPath
from sandpool.wire.client import Client
from sandpool.wire.client_tools import NO_TOOLS, ClientTools, WireTools
from sandpool_workers.wire.files import MAX_FILES

# JSON Schema counts 1000.0 as an integer, and some clients write every number that way. So an integer field is read as
# either kind of number, and `WholeNumbers` then turns it into an int or refuses it.
if TYPE_CHECKING:
    Integer = int
    RowBytes = int
else:
    Integer = int | float
    _row_bytes = msgspec.Meta(ge=1, le=MAX_ROW_BYTES)
    RowBytes = Annotated[int, _row_bytes] | Annotated[float, _row_bytes]
MessageId = Annotated[str, msgspec.Meta(max_length=1024)] | Integer
MAX_STEPS, MAX_QUERIES = 64, 16


class WholeNumbers(msgspec.Struct, frozen=True):
    """The base of every struct that has an Integer field."""

    def __post_init__(self) -> None:
        for index, value in enumerate(msgspec.structs.astuple(self)):
            if type(value) is float:
                if not (value.is_integer() and abs(value) <= 1 << 53):  # Past that, digits may have been lost.
                    name = self.__struct_encode_fields__[index]
                    raise ValueError(f"`{name}` is {value}, which is not a whole number")
                msgspec.structs.force_setattr(self, self.__struct_fields__[index], int(value))


class Shape(msgspec.Struct, rename="camel", forbid_unknown_fields=True, frozen=True):
    """A part of a message whose fields are all known."""


class Message(Shape, WholeNumbers, kw_only=True, frozen=True):
    id: MessageId | None = None
    op: str = "derive"
    format: Literal["json", "rows"] = "json"
    max_row_bytes: RowBytes | None = None

    def request(self) -> requests.Request:
        """What to ask of the coordinator. An invalid message stands for its refusal, so this never raises."""
        return requests.Refused(self.op, invalid(f"the {self.op} op is only for a client of `serve`").failure)

    def request_for(self, client: Client) -> requests.Request:
        """What to ask for a client of `serve`, which has tools and handles. This may raise RejectedError."""
        return self.request()

    def tools_to_keep(self, client: Client) -> ClientTools:
        """The tools of the handle that this message makes, if it makes one. This may raise RejectedError."""
        return NO_TOOLS


class Operation(Shape, kw_only=True, frozen=True):
    language: str | None = None  # Only a cell may leave it out.
    code: str
    kind: Literal["script"] = "script"
    args: msgspec.Raw = msgspec.Raw(b"{}")  # It is kept as it came, so that every digit reaches the script.
    flags: tuple[str, ...] = ()


def _json_object(given: msgspec.Raw, what: str) -> Any:
    """Returns a JSON object as text, or None if it is empty. Decoding it could take thirty times its size."""
    if (raw := bytes(given)) in (b"{}", b"null"):
        return None
    if not raw.startswith(b"{"):
        raise invalid(f"{what} must be an object")
    check_utf8(raw, what)
    return given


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


class WireFile(Shape, frozen=True):
    name: str
    text: str | None = None
    base64: str | None = None
    path: str | None = None
    output_id: str | None = None
    stream: str | None = None

    def content(self) -> Source:
        if (self.text, self.base64, self.path, self.output_id).count(None) != 3:
            raise invalid(f"the file {self.name!r:.200} must have exactly one of text, base64, path and outputId")
        if self.output_id is not None:
            return Output(self.output_id, self.stream)
        if self.stream is not None:
            raise invalid(f"the file {self.name!r:.200} has a stream, which only goes with an outputId")
        if self.base64 is None:
            return self.text if self.text is not None else RequestedPath(str(self.path))
        try:
            # Many encoders break their output into lines. Any other stray character is refused, and not skipped.
            return a2b_base64(self.base64.replace("\n", "").replace("\r", ""), strict_mode=True)
        except ValueError as error:
            rule = "use the standard alphabet, with + and /, and pad it with ="
            raise invalid(f"the base64 of the file {self.name!r:.200} is invalid ({error}); {rule}") from None


if TYPE_CHECKING:
    WireLimits = Shape
else:
    _fields = [(name, Integer | None, None) for name in LIMITS]
    WireLimits = msgspec.defstruct("WireLimits", _fields, bases=(Shape, WholeNumbers))


def limits_from(limits: WireLimits | None) -> Limits | None:
    return Limits(**msgspec.structs.asdict(limits)) if limits else None


def files_by_name(listed: tuple[WireFile, ...]) -> dict[str, Source] | None:
    if len(listed) > MAX_FILES:
        raise too_many_files(len(listed))
    files: dict[str, Source] = {}
    for given in listed:
        if given.name in files:
            raise invalid(f"two files have the name {given.name!r:.200}")
        files[given.name] = given.content()
    return files or None


class RunMessage(Message, kw_only=True, frozen=True):
    """A message that runs a script. It waits in the queue of jobs, and is answered as a derive is."""

    stream_output: bool = False

    def _on_output(self, client: Client | None) -> OnOutput | None:
        if not self.stream_output:
            return None
        if client is None:
            raise invalid("streamOutput is only for a request sent on its own to `serve`")
        return client.stream_output(self.id)


class JobMessage(RunMessage, kw_only=True, frozen=True):
    """A message that runs a script with files and limits of its own. A call of a prepared script has neither."""

    files: tuple[WireFile, ...] = ()
    limits: WireLimits | None = None
    persist: bool = True
    tenant: str | None = None


class ScriptMessage(JobMessage, kw_only=True, frozen=True):
    """A message that brings the script to run."""

    operation: Operation
    sources: tuple[WireSource, ...] = ()
    tools: WireTools | None = None  # With None, a cell has its session's.
    functions: WireTools | None = None
    record: bool = False
    seed: Integer | None = None
    now: datetime | None = None

    def _job(self, client: Client | None = None, usual_language: str = "") -> Job:
        sources: dict[str, Source] = {}
        for given in self.sources:
            if given.alias in sources:
                raise invalid(f"two sources have the alias {given.alias!r:.80}")
            sources[given.alias] = given.source()
        operation = self.operation
        return Job(
            usual_language if operation.language is None else operation.language,
            operation.code,
            sources=sources,
            files=files_by_name(self.files) if self.files else None,
            args=_json_object(operation.args, "operation.args"),
            flags=operation.flags,
            limits=limits_from(self.limits),
            persist=self.persist,
            id=self.id,
            record=self.record,
            seed=self.seed,
            now=self.now,
            tenant=self.tenant,
            on_output=self._on_output(client),
        )


class DeriveMessage(ScriptMessage, frozen=True):
    session_id: str | None = None
    variables: msgspec.Raw = msgspec.Raw(b"{}")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.operation.language is None and self.session_id is None:
            raise ValueError("`operation` is missing the field `language`, which only a session's cell can leave out")

    def request(self) -> requests.Request:
        try:
            if self.session_id is not None:
                raise invalid("sessionId is only for a derive sent on its own to `serve`, which holds the session")
            if self.tools or self.functions:
                raise invalid(
                    "tools are only for a derive sent on its own to `serve`, whose client answers their calls"
                )
            return requests.Derive(self._job(), None, None, _json_object(self.variables, "variables"))
        except SandpoolError as error:
            return requests.Refused(self.op, error.failure)

    def request_for(self, client: Client) -> requests.Request:
        variables = _json_object(self.variables, "variables")
        if self.session_id is None:
            toolbox = client.toolbox(self.id, NO_TOOLS.replaced(self.tools, self.functions))
            return requests.Derive(self._job(client), toolbox, None, variables)
        session, tools = client.handles.session(self.session_id)
        toolbox = client.toolbox(self.id, tools.replaced(self.tools, self.functions))
        return requests.Derive(self._job(client, session.dialect), toolbox, session, variables)


class StatusMessage(Message, frozen=True):
    def request(self) -> requests.Request:
        return requests.Status()


class StoreMessage(Message, frozen=True):
    text: str
    exit_code: Integer | None = None

    def request(self) -> requests.Request:
        return requests.Store(self.text, self.exit_code)


class RetrieveMessage(Message, frozen=True):
    output_id: str
    stream: str | None = None
    lines: str | None = None

    def request(self) -> requests.Request:
        return requests.Retrieve(self.output_id, self.stream, self.lines)


class SearchMessage(Message, frozen=True):
    query: str
    output_id: str | None = None
    limit: Integer = 20

    def request(self) -> requests.Request:
        return requests.Search(self.query, self.output_id, self.limit)


class UnreadableMessage(Message, frozen=True):
    """Stands for a step that could not be parsed, with as much of its id and op as could be. No client can send one."""

    failure: Failure

    def request(self) -> requests.Request:
        return requests.Refused(self.op, self.failure)


class LabelledStep(NamedTuple):
    label: str
    message: Message


class BatchMessage(Message, frozen=True):
    """Made by `parsing.parse`, which reads each step by itself, so that a bad one is not the whole batch's failure."""

    steps: tuple[LabelledStep, ...]
    queries: tuple[str, ...]
    tenant: str | None = None

    def request(self) -> requests.Request:
        steps = tuple((label, self._with_tenant(message).request()) for label, message in self.steps)
        return requests.Batch(steps, self.queries, self.tenant)

    def _with_tenant(self, step: Message) -> Message:
        """A step that names no tenant has the batch's."""
        inherits = isinstance(step, JobMessage) and step.tenant is None
        return msgspec.structs.replace(step, tenant=self.tenant) if inherits else step


class CancelMessage(Message, frozen=True):
    target: MessageId


def check_utf8(data: bytes, what: str) -> None:
    try:
        data.isascii() or data.decode()
    except UnicodeDecodeError as bad:
        place = f"byte 0x{data[bad.start]:02x} at offset {bad.start}"
        raise invalid(f"{what} is not UTF-8 ({place}); save or send it as UTF-8") from None
