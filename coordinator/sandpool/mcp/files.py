"""What MCP adds to a job's files: its sources can be opened by name, and what it writes can be used again."""

import dataclasses
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from sandpool.model.errors import SandpoolError
from sandpool.result import Result
from sandpool.rows.batch import BatchResult
from sandpool.rows.files import MAX_LISTED_FILES, StoredFile
from sandpool.service.requests import Batch, Derive, Request
from sandpool.service.responses import Response
from sandpool.sources.base_names import with_sources_as_files

if TYPE_CHECKING:
    from sandpool.vault import Vault


def showing_sources(request: Request, packages: Mapping[str, Collection[str]]) -> Request:
    """Returns the request with each of its jobs' source files also in that job's working folder."""
    if isinstance(request, Derive):
        return dataclasses.replace(request, job=with_sources_as_files(request.job, packages))
    if isinstance(request, Batch):
        steps = tuple((label, showing_sources(step, packages)) for label, step in request.steps)
        return dataclasses.replace(request, steps=steps)
    return request


def results_to_store(response: Response) -> list[Result]:
    """Returns the results that have files, and whose output was stored."""
    parts = [step.response for step in response.steps] if isinstance(response, BatchResult) else [response]
    return [part for part in parts if isinstance(part, Result) and part.files and part.output_id]


def store_files(results: list[Result], vault: "Vault") -> None:
    """Keeps each file that rows can name as an output of its own, and puts a `StoredFile` in its place in the result.

    A model gets only rows, so this is how it reads a long file, or gives one to its next script. A file that the vault
    does not keep exactly stays as it is, and its row shows no id.
    """
    for result in results:
        for name, data in list(islice(result.files.items(), MAX_LISTED_FILES)):
            with suppress(SandpoolError):
                # Calling it sensitive has a hybrid policy keep it, even if it is small.
                stored = vault.store(data, producer="derive", sensitive=True)
                if stored.recoverability == "exact":
                    result.files[name] = file = StoredFile(data)
                    file.output_id = stored.output_id
