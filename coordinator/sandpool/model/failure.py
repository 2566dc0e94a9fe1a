"""Why a request did not succeed, in the words that every door uses."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["success", "failed", "timed_out", "cancelled", "rejected", "unavailable", "suspended"]

EXECUTION = "derive_execution_failure"  # The script ran, and did not succeed.
VALIDATION = "derive_validation_failure"  # The request is at fault.
DISABLED = "script_derive_disabled"
NO_ADAPTER = "adapter_unavailable"
NO_SOURCE = "derive_source_unavailable"
STORAGE = "storage_failure"
INTERRUPTIONS = ("timeout", "cpu_limit", "cancelled", "worker_crashed")  # These may strike at any point of a script.
BUSY_REASONS = ("queue_full", "queue_timeout")  # A request that is refused for one of these was valid.

_STATUS_BY_REASON: dict[str, Status] = {"timeout": "timed_out", "cancelled": "cancelled", "suspended": "suspended"}


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a request did not succeed.

    Attributes:
        kind: The broad class of failure: "derive_execution_failure" (the script ran), "derive_validation_failure" (the
            request was refused), "script_derive_disabled" (the language is not enabled), "adapter_unavailable" (the
            language cannot run now), "derive_source_unavailable" or "storage_failure".
        reason: What happened, as a word for programs to compare, such as "timeout" or "syntax_error".
        message: What happened and what to do about it, for a person or a model to read.
        retryable: Whether the same request may succeed if it is sent again.
        type: The type of the exception that ended the script, if one did.
        line: The line of the script at which it failed, if that is known.
        exit_code: The status with which the script exited, if it failed by exiting.
    """

    kind: str
    reason: str
    message: str
    retryable: bool = False
    type: str | None = None
    line: int | None = None
    exit_code: int | None = None

    @property
    def status(self) -> Status:
        """The status of a job that ends with this failure."""
        if self.kind == EXECUTION:
            return _STATUS_BY_REASON.get(self.reason, "failed")
        return "rejected" if self.kind == VALIDATION else "success" if self.kind == STORAGE else "unavailable"


def execution_failure(reason: str, message: str) -> Failure:
    """The failure of a script that ran. It is worth retrying only if its worker was at fault."""
    return Failure(EXECUTION, reason, message, retryable=reason == "worker_crashed")


CANCELLED = execution_failure("cancelled", "the job was cancelled")
SUSPENDED = execution_failure("suspended", "the job is suspended until its pending tool calls are answered")
