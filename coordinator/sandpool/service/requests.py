"""What a door may ask of the coordinator. Each request names its `op`, and says what it gets in response."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from sandpool.model.failure import Failure
from sandpool.model.job import Job, OnOutput, Source
from sandpool.model.limits import Limits
from sandpool.model.tools import Toolbox
from sandpool.tools.toolset import Toolset

if TYPE_CHECKING:
    from sandpool.sessions.prepared import Prepared
    from sandpool.sessions.session import Session


@dataclass(frozen=True, slots=True)
class Derive:
    """Runs a job, or a cell of a session. The response is a `Result`, even if the job could not start."""

    op: ClassVar[str] = "derive"
    job: Job
    toolbox: Toolbox | None = None
    session: "Session | None" = None
    variables: Any = None  # For a cell: a dict, or a JSON object as a `msgspec.Raw`.


@dataclass(frozen=True, slots=True)
class Rerun:
    """Replays a recording or, given answers, resumes it. The response is a `Result`, even if it could not start."""

    op: ClassVar[str] = "derive"
    recording: bytes
    answers: Mapping[str, Any] | None = None  # See `tools.answers.checked_answers`.
    toolbox: Toolbox | None = None
    files: Mapping[str, Source] | None = None
    limits: Limits | None = None
    persist: bool = True
    id: str | int | None = None
    tenant: str | None = None
    on_output: OnOutput | None = None


@dataclass(frozen=True, slots=True)
class ResumeCell:
    """Resumes a session's suspended cell. The response is a `Result`, even if it could not start."""

    op: ClassVar[str] = "derive"
    session: "Session"
    answers: Mapping[str, Any]
    toolbox: Toolbox | None = None
    limits: Limits | None = None
    persist: bool = True
    id: str | int | None = None
    on_output: OnOutput | None = None


@dataclass(frozen=True, slots=True)
class Check:
    """Compiles a job's script, and runs nothing. The response is a `Result`, which fails unless it compiles."""

    op: ClassVar[str] = "derive"
    job: Job


@dataclass(frozen=True, slots=True)
class Prepare:
    """Fills in an empty `script`. The response is the `Result` of its top level, which fails unless that worked."""

    op: ClassVar[str] = "derive"
    job: Job
    script: "Prepared"
    entry: str | None = None
    toolbox: Toolbox | None = None


@dataclass(slots=True)  # It is not frozen only because that makes it slow to create, and there may be millions.
class Call:
    """Calls a prepared script. The response is a `Result`, even if the call could not start."""

    op: ClassVar[str] = "derive"
    script: "Prepared"
    given: Source  # See `Prepared.call` and `Prepared.encoded`.
    toolbox: Toolbox | None = None
    id: str | int | None = None
    has_records: bool = False  # `given` has many records. See `Prepared.call_with_records`.
    on_output: OnOutput | None = None


@dataclass(frozen=True, slots=True)
class Open:
    """The response is a new `Session`."""

    op: ClassVar[str] = "open"
    language: str
    files: Mapping[str, Source] | None = None
    limits: Limits | None = None
    tenant: str | None = None


@dataclass(frozen=True, slots=True)
class Fork:
    """The response is a new `Session`, with this one's state as it is once its earlier requests have ended."""

    op: ClassVar[str] = "fork"
    session: "Session"


@dataclass(frozen=True, slots=True)
class Dump:
    """The response is bytes for `Restore`."""

    op: ClassVar[str] = "dump"
    session: "Session"


@dataclass(frozen=True, slots=True)
class Restore:
    """The response is a new `Session`."""

    op: ClassVar[str] = "restore"
    dump: bytes
    files: Mapping[str, Source] | None = None
    limits: Limits | None = None
    tenant: str | None = None


@dataclass(frozen=True, slots=True)
class Release:
    """Ends a prepared script, or a session once its earlier requests have ended. It gives whether that was open."""

    op: ClassVar[str] = "release"
    session: "Session | Prepared"


@dataclass(frozen=True, slots=True)
class Status:
    """The response is a `StatusReport`."""

    op: ClassVar[str] = "status"


@dataclass(frozen=True, slots=True)
class Describe:
    """The response is the text for a model's prompt."""

    op: ClassVar[str] = "describe"
    language: str
    tools: Toolset


@dataclass(frozen=True, slots=True)
class Store:
    """Keeps a text in the vault. The response is a `Stored`."""

    op: ClassVar[str] = "store"
    text: str
    exit_code: int | None


@dataclass(frozen=True, slots=True)
class Retrieve:
    """The response is an `Excerpt`."""

    op: ClassVar[str] = "retrieve"
    output_id: str
    stream: str | None
    lines: str | None


@dataclass(frozen=True, slots=True)
class Search:
    """The response is a `Matches`."""

    op: ClassVar[str] = "search"
    query: str
    output_id: str | None
    limit: int


@dataclass(frozen=True, slots=True)
class Refused:
    """Stands for a request that the door could not read, where it must keep its place. The response is its failure."""

    op: str
    failure: Failure


@dataclass(frozen=True, slots=True)
class Batch:
    """Carries out several requests at once, and searches their responses. The response is a `BatchResult`."""

    op: ClassVar[str] = "batch"
    steps: "tuple[tuple[str, Request], ...]"  # each with its label
    queries: tuple[str, ...]
    tenant: str | None = None


JobRequest = Derive | Call | Rerun | ResumeCell | Check | Prepare
SessionRequest = Open | Fork | Dump | Restore | Release
Request = JobRequest | SessionRequest | Status | Describe | Store | Retrieve | Search | Refused | Batch


def tenant_of(request: Request) -> str | None:
    """Whom a request is for. It is None if the name is not even a str, since the request will be refused for that."""
    match request:
        case (
            Derive(session=session) | ResumeCell(session=session) | Fork(session) | Dump(session) | Release(session)
        ) if session:
            tenant = session.tenant
        case Derive(job) | Check(job) | Prepare(job):
            tenant = job.tenant
        case Call(script):
            tenant = script.tenant
        case Rerun() | Open() | Restore() | Batch():
            tenant = request.tenant
        case _:
            return None
    return tenant if isinstance(tenant, str) else None
