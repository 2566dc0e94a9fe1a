"""What a door may ask of the coordinator. Each request names its `op`, and says what it gets in response."""

from dataclasses import dataclass
from typing import ClassVar

from sandpool.model.failure import Failure
from sandpool.model.job import Job
from sandpool.model.tools import Toolbox


@dataclass(frozen=True, slots=True)
class Derive:
    """Runs a job. The response is a `Result`, even if the job could not start."""

    op: ClassVar[str] = "derive"
    job: Job
    toolbox: Toolbox | None = None


@dataclass(frozen=True, slots=True)
class Status:
    """The response is a `StatusReport`."""

    op: ClassVar[str] = "status"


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


Request = Derive | Status | Store | Retrieve | Search | Refused | Batch
