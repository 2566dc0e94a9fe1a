"""Every exception that sandpool raises on purpose."""

import errno
from typing import TYPE_CHECKING, Any

from sandpool.model.failure import NO_ADAPTER, STORAGE, VALIDATION, Failure

if TYPE_CHECKING:
    from sandpool.result import Result

DESCRIPTOR_ADVICE = "raise the limit with `ulimit -n`, or use fewer workers"


class SandpoolError(Exception):
    """The base of them all. `failure` holds the details, and `result` the job's result if there was a job."""

    def __init__(self, failure: Failure, result: "Result | None" = None) -> None:
        super().__init__(failure.message)
        self.failure = failure
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.failure, self.result)


class RejectedError(SandpoolError, ValueError):
    """A request, an argument or a setting is invalid, or passes a limit."""


class UnavailableError(SandpoolError):
    """A language is not enabled or not proven, or a source or stored output cannot be had."""


class ScriptError(SandpoolError):
    """The script ran and did not succeed."""


class ScriptTimeoutError(ScriptError):
    """The script was killed at its deadline."""


class StorageError(SandpoolError):
    """The vault could not be opened, read or written."""


class ToolError(Exception):
    """Raise this in a tool to tell the script why. Of any other exception, the script learns only the type."""


def invalid(message: str, reason: str = "invalid_request") -> RejectedError:
    return RejectedError(Failure(VALIDATION, reason, message, retryable=reason == "queue_full"))


def unavailable(language: str, reason: str, why: str, retryable: bool = False) -> UnavailableError:
    return UnavailableError(Failure(NO_ADAPTER, reason, f"{language} is unavailable: {why}", retryable))


def is_out_of_descriptors(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE)


def failure_of(error: BaseException) -> Failure:
    """The failure to answer with. A request must be answered even if what went wrong is something unforeseen."""
    if isinstance(error, SandpoolError):
        return error.failure
    advice = f"; {DESCRIPTOR_ADVICE}" if is_out_of_descriptors(error) else ""
    return Failure(NO_ADAPTER, "internal_error", f"{type(error).__name__}: {error}{advice}", retryable=True)


def error_for(failure: Failure, result: "Result | None" = None) -> SandpoolError:
    if failure.kind == STORAGE:
        return StorageError(failure, result)
    by_status = {"rejected": RejectedError, "unavailable": UnavailableError, "timed_out": ScriptTimeoutError}
    return by_status.get(failure.status, ScriptError)(failure, result)
