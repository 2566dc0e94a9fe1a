"""Every exception that sandpool raises on purpose."""

import errno
from typing import TYPE_CHECKING, Any

from sandpool.model.failure import BUSY_REASONS, NO_ADAPTER, STORAGE, VALIDATION, Failure

if TYPE_CHECKING:
    from sandpool.result import Result

DESCRIPTOR_ADVICE = "raise the limit with `ulimit -n`, or use fewer workers"


class SandpoolError(Exception):
    """The base class of the errors that sandpool raises. Its text is the failure's message.

    Attributes:
        failure: What went wrong, as a `Failure`.
        result: The job's `Result`, with anything that the script printed, or None if the error is not about a job.
    """

    def __init__(self, failure: Failure, result: "Result | None" = None) -> None:
        super().__init__(failure.message)
        self.failure = failure
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.failure, self.result)


class RejectedError(SandpoolError, ValueError):
    """A request, an argument or a setting is invalid, or exceeds a limit."""


class UnavailableError(SandpoolError):
    """A language is not enabled or not proven, or a source or stored output cannot be had."""


class ScriptError(SandpoolError):
    """The script ran and did not succeed."""


class ScriptTimeoutError(ScriptError):
    """The script was killed at its deadline."""


class SuspendedError(SandpoolError):
    """A tool suspended the job. Its `result` has the pending calls, and the recording to resume."""


class StorageError(SandpoolError):
    """The vault, or a batch's results file, could not be opened, read or written."""


class ToolError(Exception):
    """Raise this in a tool to pass its message to the script.

    For any other exception, the script learns only the type, since the message may hold the owner's secrets.
    """


def invalid(message: str, reason: str = "invalid_request") -> RejectedError:
    return RejectedError(Failure(VALIDATION, reason, message, retryable=reason in BUSY_REASONS))


def unavailable(language: str, reason: str, why: str, retryable: bool = False) -> UnavailableError:
    return UnavailableError(Failure(NO_ADAPTER, reason, f"{language} is unavailable: {why}", retryable))


def is_out_of_descriptors(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE)


def failure_of(error: BaseException) -> Failure:
    """Returns the failure for any exception, since a request must be answered even after an unexpected one."""
    if isinstance(error, SandpoolError):
        return error.failure
    advice = f"; {DESCRIPTOR_ADVICE}" if is_out_of_descriptors(error) else ""
    return Failure(NO_ADAPTER, "internal_error", f"{type(error).__name__}: {error}{advice}", retryable=True)


def error_for(failure: Failure, result: "Result | None" = None) -> SandpoolError:
    """Returns the exception of the class that suits this failure."""
    if failure.kind == STORAGE:
        return StorageError(failure, result)
    by_status = {
        "rejected": RejectedError,
        "unavailable": UnavailableError,
        "timed_out": ScriptTimeoutError,
        "suspended": SuspendedError,
    }
    return by_status.get(failure.status, ScriptError)(failure, result)
