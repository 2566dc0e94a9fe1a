"""Turns a stored run into the job that repeats it. It passes the checks of any job, so it can ask for no more."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import msgspec

from sandpool.model.checked_job import CheckedJob, check_job
from sandpool.model.errors import invalid
from sandpool.model.job import EmptyPipe, Job
from sandpool.model.limits import LIMITS, MIB, Allowance, Bounds, Limits
from sandpool.model.tools import Toolbox
from sandpool.recordings import container
from sandpool.recordings.checks import check_dump, check_recording
from sandpool.recordings.format import Dump, Recording, Run
from sandpool.recordings.tape import Replay, input_size, memory_size
from sandpool.sources.text import over_input_limit

# Stored, bytes take a third more as base64, and text up to twice what it is counted as. Names have room of their own.
_STORED_GROWTH, _ROOM_FOR_NAMES = 2, 32 * MIB
_LIMITS_OF_A_RUN = [name for name in LIMITS if name != "max_queue_ms"]


def max_recording_size(ceiling: Bounds) -> int:
    # The recording of a prepared script's call holds two runs: the top level's, and the call's own.
    counted = ceiling.max_input_bytes + ceiling.max_script_bytes + 2 * ceiling.max_recording_bytes
    return _STORED_GROWTH * counted + _ROOM_FOR_NAMES


def max_dump_size(max_session_bytes: int) -> int:
    return _STORED_GROWTH * max_session_bytes + _ROOM_FOR_NAMES


def read_recording(data: object, ceiling: Bounds) -> Recording:
    """Raises RejectedError, with the cause."""
    limit = "maxInputBytes and maxRecordingBytes"
    recording, rest = container.unpack(Recording, data, max_recording_size(ceiling), limit)
    if rest:
        raise container.refusal(Recording, "it has something after its end")
    check_recording(recording)
    return recording


def read_dump(data: object, max_session_bytes: int) -> tuple[Dump, memoryview]:
    """Returns a dump, and its patches end to end. Raises RejectedError, with the cause."""
    dump, patches = container.unpack(Dump, data, max_dump_size(max_session_bytes), "maxSessionBytes")
    check_dump(dump, len(patches))
    return dump, patches


def with_defaults(limits: Limits | None, defaults: Limits | None) -> Limits | None:
    """Returns these limits, with the others' for each that they leave out."""
    if limits is None or defaults is None or not isinstance(limits, Limits):
        return defaults if limits is None else limits
    return replace(defaults, **{name: value for name in LIMITS if (value := getattr(limits, name)) is not None})


def refuse_if_outgrown(run: Run) -> None:
    if run.outgrew is not None:
        raise invalid(f"{_what(run)} cannot be replayed, because {run.outgrew}", "recording_limit")


def replay_job(
    replay: Replay, allowance: Allowance, limits: Limits | None, toolbox: Toolbox | None, files: Iterable[str] = ()
) -> CheckedJob:
    """Returns the job with the caller's limits, and without files. Raises RejectedError, with the cause.

    `files` has the names of the run's files, which jq's flags are checked against.
    """
    refuse_if_outgrown(run := replay.run)
    # The recorded sources go to the worker as they are, so these only stand for them.
    hidden = set(run.empty_pipes)
    sources = {alias: EmptyPipe() if alias in hidden else "" for alias in run.sources}
    job = Job(
        run.language,
        run.script.decode(),
        sources=sources,
        files=dict.fromkeys(files, b""),
        args=msgspec.Raw(run.args),  # type: ignore[arg-type]  # This is JSON that has been checked already.
        flags=run.flags,
        limits=limits,
    )
    checked = check_job(job, allowance, toolbox)
    inline = sum(len(file.data or b"") for file in replay.files)
    if input_size(run) + inline > checked.bounds.max_input_bytes:
        raise over_input_limit(f"the input of {_what(run)}", checked.bounds.max_input_bytes)
    size = memory_size(run) + inline
    return msgspec.structs.replace(
        checked, script=run.script, files={}, size=size, variables=run.variables, replay=replay
    )


def lowered(job: CheckedJob, given: Limits | None, names: Iterable[str] = _LIMITS_OF_A_RUN) -> CheckedJob:
    """Gives a replay each of these limits that was lower when it was recorded, unless its caller has chosen another.

    That repeats a job which failed at a limit of its own. A higher limit is never taken from a recording.
    """
    assert job.replay is not None
    recorded: Mapping[str, int] = job.replay.run.limits
    lower = {
        name: recorded[name]
        for name in names
        if getattr(given, name, None) is None and recorded.get(name, 1 << 64) < getattr(job.bounds, name)
    }
    return msgspec.structs.replace(job, bounds=job.bounds._replace(**lower))


def _what(run: Run) -> str:
    return f"cell {run.cell}" if run.cell else "this job"
