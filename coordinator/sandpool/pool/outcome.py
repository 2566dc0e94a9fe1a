"""Checks what a worker reported and wrote, and turns it into an outcome."""

import codecs

import msgspec

from sandpool.layers.chain import Change
from sandpool.model.checked_job import CheckedJob
from sandpool.model.failure import EXECUTION, Failure, execution_failure
from sandpool.model.files import file_and_folder, name_problem
from sandpool.model.json_check import json_problem
from sandpool.model.limits import Bounds
from sandpool.model.tools import ToolCall
from sandpool.model.usage import NO_USAGE, Usage
from sandpool.pool.processes.shared_buffer import Written
from sandpool.recordings.format import Pending, Run
from sandpool.sources.files import GivenFiles
from sandpool_workers.wire.files import MAX_FILES, returned
from sandpool_workers.wire.frames import FrameError
from sandpool_workers.wire.messages import LIMIT_REASONS, Report

_MAX_REPR_BYTES = 4000
_read_report = msgspec.json.Decoder(Report).decode


class Outcome(msgspec.Struct):
    """How a job ended, as its runner saw it. The coordinator makes the caller's `Result` from this."""

    stdout: bytes = b""
    stderr: bytes = b""
    value: bytes | None = None
    value_omitted: str | None = None
    failure: Failure | None = None
    seconds: float = 0.0
    tool_calls: tuple[ToolCall, ...] = ()
    pid: int | None = None  # The process id of the worker that ran the job.
    files: dict[str, bytes] = {}
    files_omitted: tuple[str, ...] = ()
    value_repr: str | None = None
    pending: tuple[Pending, ...] = ()
    recording: bytes | None = None
    change: Change | None = None  # What the job left in memory, if it was to keep that and its engine can go on.
    run: Run | None = None  # What it learnt of the world, if a recording or a session needs that.
    is_finished: bool = False  # A tool ended it, and gave its value.
    is_kept: bool = False  # It is a cell, and its session has taken it up.
    given_files: GivenFiles | None = None  # For a job that is kept: all the files that its layer knows.
    usage: Usage = NO_USAGE

    def fail(self, failure: Failure) -> None:
        """Takes back all that only a job which ended by itself may have. What it printed stays."""
        self.failure, self.files, self.files_omitted, self.pending = failure, {}, (), ()
        self.value = self.value_omitted = self.value_repr = self.change = None
        self.is_finished = False

    @property
    def size(self) -> int:
        streams = len(self.stdout) + len(self.stderr) + len(self.value or b"")
        return streams + len(self.recording or b"") + sum(map(len, self.files.values()))


def whole_characters(data: bytes) -> bytes:
    """Drops an incomplete UTF-8 character from the end of `data`."""
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    decoder.decode(data[-3:])
    return data[: len(data) - len(decoder.getstate()[0])]


def cut_short(written: Written, failure: Failure) -> Outcome:
    """Returns the outcome of a job that was stopped early. Its output may end inside a character, which is dropped."""
    return Outcome(whole_characters(written.stdout), whole_characters(written.stderr), failure=failure)


def finish_with(job: CheckedJob, outcome: Outcome, value: bytes) -> None:
    """Gives a script that a tool has finished its value. Only a limit that it passed can still fail it."""
    if outcome.failure and outcome.failure.reason in LIMIT_REASONS:
        return
    outcome.failure = outcome.value = outcome.value_omitted = outcome.value_repr = None
    if len(outcome.stdout) + len(outcome.stderr) + len(value) > job.bounds.max_output_bytes:
        message = f"{_over_cap(job.language, outcome.stdout, outcome.stderr)} The value that finished it is too large."
        outcome.fail(execution_failure("output_limit", message))
        return
    outcome.value, outcome.is_finished = value, True
    while outcome.files and outcome.size > job.bounds.max_output_bytes:  # The guest did not know to leave room.
        outcome.files_omitted += (outcome.files.popitem()[0],)


def records_done(job: CheckedJob, written: Written, mark: tuple[int, int]) -> Outcome:
    """Returns the outcome of a jq call that was given many records, however it ended.

    It succeeds with the output of those that it did, and its value is how many bytes those take.
    """
    done, printed = mark
    if done > len(job.arguments) or printed > len(written.stdout) or (done and job.arguments[done - 1] != ord("\n")):
        done = printed = 0
    return Outcome(written.stdout[:printed], value=b"%d" % done)


def _over_cap(language: str, stdout: bytes, stderr: bytes) -> str:
    return f"Script derive {language} exceeded maxOutputBytes. stdoutBytes={len(stdout)} stderrBytes={len(stderr)}."


def _failure(report: Report, reason: str, bounds: Bounds) -> Failure:
    message = report.message
    if reason == "memory_limit":
        message = f"the script ran out of memory (maxMemoryBytes is {bounds.max_memory_bytes})"
        message += f": {report.message}" if report.message else ""
    return Failure(EXECUTION, reason, message, False, report.type, report.line, report.exit_code)


def _returned_files(written: Written) -> tuple[dict[str, bytes], tuple[str, ...]]:
    """Returns the files that a job left, and the names of those that did not fit. Raises FrameError for a bad list."""
    try:
        entries = list(returned(written.file_list))
    except ValueError:
        raise FrameError("a list of files that cannot be read") from None
    names = [name for name, _ in entries]
    # A door may write these files to the host's disk, so a name must be one that a job could have been given.
    if any(map(name_problem, names)) or file_and_folder(names):
        raise FrameError("a file whose name is not allowed")
    files, at = {}, 0
    for name, size in entries:
        if size is not None:
            files[name], at = written.files[at : at + size], at + size
    if len(files) > MAX_FILES or at != len(written.files):
        raise FrameError("too many files, or files whose sizes do not add up")
    return files, tuple(name for name, size in entries if size is None)


def finished(job: CheckedJob, payload: bytes, written: Written) -> Outcome:
    """Returns the outcome of a job whose worker said that it was done."""
    outcome = _without_files(job, payload, written)
    if written.file_list and outcome.failure is None:
        outcome.files, outcome.files_omitted = _returned_files(written)
    return outcome


def _without_files(job: CheckedJob, payload: bytes, written: Written) -> Outcome:
    """A value that cannot be returned fails the job, unless it is a cell, or it printed and has no entry."""
    language, bounds = job.language, job.bounds
    stdout, stderr, value, too_large = written.stdout, written.stderr, written.value, written.value_too_large
    unfit = shown = None
    if payload:
        try:
            report = _read_report(payload)
        except (ValueError, RecursionError):
            raise FrameError("a report that cannot be read") from None
        if report.reason == "output_limit":
            stdout, stderr = whole_characters(stdout), whole_characters(stderr)
            message = report.message or _over_cap(language, stdout, stderr)
            return Outcome(stdout, stderr, failure=execution_failure(report.reason, message))
        if report.reason:
            return Outcome(stdout, stderr, failure=_failure(report, report.reason, bounds))
        unfit, shown = report.unfit, report.repr
    if too_large:
        unfit = f"it does not fit within maxOutputBytes ({bounds.max_output_bytes})"
    elif value and unfit is None:
        unfit = json_problem(value)
    if unfit is None:
        return Outcome(stdout, stderr, value or None)
    if job.cell:
        shown = shown or value[:_MAX_REPR_BYTES].decode(errors="replace") or None
        return Outcome(stdout, stderr, value_omitted=unfit, value_repr=shown)
    if stdout and not job.entry:
        return Outcome(stdout, stderr, value_omitted=unfit)
    if too_large:
        what = f"which {job.entry} returned" if job.entry else "the last expression"
        message = f"{_over_cap(language, stdout, stderr)} Its value, {what}, is too large."
        return Outcome(stdout, stderr, failure=execution_failure("output_limit", message))
    what = f"which {job.entry} returned" if job.entry else "its last expression"
    message = f"the script's value, {what}, cannot be returned: {unfit}"
    return Outcome(stdout, stderr, failure=execution_failure("script_error", message))
