"""Shows a script the files that were named as its sources, since a model expects to open what it has just named."""

import dataclasses
import os
import sys
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import PurePath

from sandpool.model.job import Job, OptionalFile, Source
from sandpool.sources.reader import RequestedPath


def _may_be_regular(path: os.PathLike[str]) -> bool:
    """Whether a path is safe to open twice, as a pipe is not. The reader itself refuses a pipe in a request."""
    return isinstance(path, RequestedPath) or os.path.isfile(path)  # noqa: PTH113 - this never raises


def _hides_a_module(path: PurePath, packages: Collection[str]) -> bool:
    """Whether Python would import this file in place of a library's module, as it would json.py."""
    return path.suffix in (".py", ".pyc") and (path.stem in sys.stdlib_module_names or path.stem in packages)


def with_sources_as_files(job: Job, packages: Mapping[str, Collection[str]]) -> Job:
    """Adds each source that is a regular file to the job's files, by its base name.

    A name is left out if two different paths share it, if the job already has it, or if it clashes with a module that a
    Python script can import. `packages` has the names of the owner's modules, by language.
    """
    sources = (job.sources or {}).values()
    paths = {PurePath(path): path for path in sources if isinstance(path, os.PathLike) and _may_be_regular(path)}
    uses = Counter(path.name for path in paths)
    files: dict[str, Source] = dict(job.files or {})
    for path, source in paths.items():
        hides_a_module = job.language == "python" and _hides_a_module(path, packages.get("python", ()))
        if uses[path.name] == 1 and not hides_a_module:
            files.setdefault(path.name, OptionalFile(source))
    return dataclasses.replace(job, files=files) if files else job
