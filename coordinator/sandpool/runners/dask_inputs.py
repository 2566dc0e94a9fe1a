"""Makes a job fit to leave this machine, by reading what a Dask worker cannot."""

import os
from pathlib import Path

from sandpool.model.checked_job import CheckedJob
from sandpool.model.errors import invalid
from sandpool.model.job import Output, Source
from sandpool.sources.reader import Inputs, RequestedPath, SourceReader
from sandpool_workers.wire.buffer import FIRST_FILE


def _without_paths(inputs: dict[str, Source]) -> dict[str, Source]:
    return {name: content for name, content in inputs.items() if not isinstance(content, os.PathLike)}


def _absolute(inputs: dict[str, Source]) -> dict[str, Source]:
    """A Dask worker has another working folder. A path from a request stays as it is, since it starts at the root."""
    return {
        name: Path(given).absolute() if isinstance(given, os.PathLike) and type(given) is not RequestedPath else given
        for name, given in inputs.items()
    }


def _contents(job: CheckedJob, inputs: Inputs) -> dict[str, Source]:
    """Reads each of the job's files whole. They travel inside the job, so they count against `max_input_bytes`."""
    files = {name: inputs.files.get(part) or b"" for part, name in enumerate(job.files, FIRST_FILE)}
    size = sum(map(len, (*inputs.sources.values(), *files.values()))) + (len(job.args) if job.args != b"{}" else 0)
    if size > job.bounds.max_input_bytes:
        why = f"files that are sent to a cluster count against maxInputBytes ({job.bounds.max_input_bytes})"
        advice = "have its workers read them with --shared-sources, or raise that with --max-input-bytes"
        raise invalid(f"{why}, and this job's input is {size} bytes; {advice}", "input_limit")
    contents: dict[str, Source] = {}
    for name, file in files.items():
        if isinstance(file, bytes):
            contents[name] = file
        else:
            file.read_into(memoryview(data := bytearray(len(file))), 0)
            contents[name] = bytes(data)
    return contents


def portable(job: CheckedJob, reader: SourceReader, shares_paths: bool) -> CheckedJob:
    """Returns the job with its sources and files in memory, except for the paths that Dask's workers read."""
    ours = job.with_inputs(_without_paths(job.sources), _without_paths(job.files)) if shares_paths else job
    sources, files = dict(job.sources), dict(job.files)
    if any(isinstance(given, Output | os.PathLike) for given in (*ours.sources.values(), *ours.files.values())):
        inputs = reader.read_all(ours)
        sources.update((alias, text.decode()) for alias, text in inputs.sources.items())
        files.update(_contents(ours, inputs))
    return job.with_inputs(_absolute(sources), _absolute(files))
