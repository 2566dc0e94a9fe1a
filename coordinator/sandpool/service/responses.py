"""What the coordinator gives back. Any request that is not a job may get a `Failure` in place of its usual response."""

from typing import TYPE_CHECKING, TypeAlias

from sandpool.model.failure import Failure
from sandpool.result import Result

if TYPE_CHECKING:  # A process that only runs jobs does not load these.
    from sandpool.rows.batch import BatchResult
    from sandpool.service.status import StatusReport
    from sandpool.sessions.session import Session
    from sandpool.vault.values import Excerpt, Matches, Stored

Response: TypeAlias = (
    "Result | StatusReport | Stored | Excerpt | Matches | BatchResult | Session | str | bytes | bool | Failure"
)


def has_failed(response: Response) -> bool:
    """Whether anything went wrong, even if that was only one step of a batch, or the storing of an output."""
    from sandpool.rows.batch import BatchResult

    if isinstance(response, BatchResult):
        return response.cancelled or response.failed > 0
    return isinstance(response, Failure) or (isinstance(response, Result) and response.failure is not None)
