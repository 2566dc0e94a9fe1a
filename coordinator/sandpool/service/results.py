"""Makes the `Result` that a caller gets for a job."""

import dataclasses
import hashlib
from typing import cast

from sandpool.model.checked_job import CheckedJob
from sandpool.model.failure import EXECUTION, Failure
from sandpool.pool.outcome import Outcome
from sandpool.result import Result
from sandpool.service.requests import Call, Check, Derive, JobRequest, Prepare, ResumeCell, tenant_of
from sandpool.tools.answers import pending_calls

# Filling in a frozen dataclass takes three times as long as filling in this one, which has the same slots. Every job
# would pay for that, so its result is made as one of these, and then changes its class.
_UnfrozenResult = dataclasses.make_dataclass(
    "_UnfrozenResult", [field.name for field in dataclasses.fields(Result)], slots=True, repr=False, eq=False
)


def refused(request: JobRequest, failure: Failure) -> Result:
    """The result of a job that never entered the pool."""
    if isinstance(request, Derive | Check | Prepare):
        job_id, language = request.job.id, str(request.job.language)
    elif isinstance(request, Call):
        job_id, language = request.id, request.script.dialect
    else:
        job_id, language = request.id, request.session.dialect if isinstance(request, ResumeCell) else ""
    return Result(id=job_id, language=language, status=failure.status, failure=failure, tenant=tenant_of(request))


def result_of(
    job_id: str | int | None, job: CheckedJob, outcome: Outcome, queued: float, is_cell: bool = False
) -> Result:
    failure = outcome.failure
    was_undone = is_cell and failure is not None and failure.kind == EXECUTION
    result = _UnfrozenResult(
        id=job_id,
        language=job.dialect,
        status=failure.status if failure else "success",
        stdout_bytes=outcome.stdout,
        stderr_bytes=outcome.stderr,
        value_json=outcome.value,
        value_omitted=outcome.value_omitted,
        files=outcome.files,
        files_omitted=outcome.files_omitted,
        failure=failure,
        truncated=failure is not None and failure.reason == "output_limit",
        duration_ms=outcome.seconds * 1000,
        queue_ms=queued * 1000,
        tool_calls=outcome.tool_calls,
        code_sha256="sha256_" + (job.script_sha256 or hashlib.sha256(job.script).hexdigest()),
        value_repr=outcome.value_repr,
        finished=outcome.is_finished,
        rolled_back=was_undone and not (outcome.is_kept or outcome.pending),
        recording=outcome.recording,
        pending=pending_calls(outcome.pending) if outcome.pending else (),
        usage=outcome.usage,
        tenant=job.tenant,
        output_id=None,
        recoverability="none",
    )
    result.__class__ = Result
    return cast(Result, result)


def output_size(result: Result) -> int:
    streams = len(result.stdout_bytes) + len(result.stderr_bytes) + len(result.value_json or b"")
    streams += len(result.recording or b"")
    return streams + sum(map(len, result.files.values())) if result.files else streams
