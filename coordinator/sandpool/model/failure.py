"""Why a request did not succeed, in the words that every door uses."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["success", "failed", "timed_out", "cancelled", "rejected", "unavailable"]

EXECUTION = "derive_execution_failure"  # the script ran, and is at fault
VALIDATION = "derive_validation_failure"  # the request is at fault
DISABLED = "script_derive_disabled"
NO_ADAPTER = "adapter_unavailable"
NO_SOURCE = "derive_source_unavailable"
STORAGE = "storage_failure"


@dataclass(frozen=True, slots=True)
class Failure:
    """`kind` says whose fault it was, `reason` what happened, and `message` what to do about it."""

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
            return "timed_out" if self.reason == "timeout" else "cancelled" if self.reason == "cancelled" else "failed"
        return "rejected" if self.kind == VALIDATION else "success" if self.kind == STORAGE else "unavailable"


def execution_failure(reason: str, message: str) -> Failure:
    """The failure of a script that ran. It is worth retrying only if its worker was at fault."""
    return Failure(EXECUTION, reason, message, retryable=reason == "worker_crashed")


CANCELLED = execution_failure("cancelled", "the job was cancelled")
