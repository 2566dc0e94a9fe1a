"""Puts a derive's output in the vault, with where it came from, and never with the script."""

import dataclasses
import hashlib
from functools import partial
from typing import TYPE_CHECKING

import orjson

from sandpool.concurrency.tasks import Offload, Task
from sandpool.model.checked_job import CheckedJob
from sandpool.model.errors import SandpoolError
from sandpool.model.failure import STORAGE, Failure
from sandpool.model.job import Output
from sandpool.model.json_text import value_text
from sandpool.model.settings import Settings
from sandpool.result import Result

if TYPE_CHECKING:
    from sandpool.vault import Stored, Vault


def open_vault(settings: Settings) -> "Vault | None":
    """Refuses a bad policy even if no vault is named, so that a mistake in the settings does not lie hidden."""
    if settings.vault_policy != "dedupe":  # The default needs no check, so most processes never load the vault's code.
        from sandpool.vault.policy import policy_named

        policy_named(settings.vault_policy)
    if settings.vault is None:
        return None
    from sandpool.vault import Vault

    return Vault(settings.vault, policy=settings.vault_policy, max_bytes=settings.max_vault_bytes)


def store(vault: "Vault", job: CheckedJob, result: Result) -> Task[Result]:
    """Stores the streams, and not the files. If that fails, the result says so, and keeps its output and status."""
    try:
        stored: Stored = yield Offload(partial(_store, vault, job, result))
    except SandpoolError as error:
        return dataclasses.replace(result, failure=dataclasses.replace(error.failure, kind=STORAGE))
    except Exception as error:
        why = f"the output could not be stored ({type(error).__name__}: {error})"
        return dataclasses.replace(result, failure=Failure(STORAGE, "internal_error", why, retryable=True))
    return dataclasses.replace(result, output_id=stored.output_id, recoverability=stored.recoverability)


def _store(vault: "Vault", job: CheckedJob, result: Result) -> "Stored":
    from sandpool.vault import Lineage

    assert result.code_sha256 is not None
    operation = orjson.dumps((result.language, result.code_sha256, job.flags)) + job.args
    inputs = (*job.sources.values(), *job.files.values())
    source_ids = tuple(given.id for given in inputs if isinstance(given, Output))
    return vault.store(
        result.stdout_bytes,
        stderr=result.stderr_bytes,
        value=value_text(result.value_json, result.stdout_bytes),
        exit_code=0,
        producer="derive",
        lineage=Lineage(source_ids, result.code_sha256, "sha256_" + hashlib.sha256(operation).hexdigest()),
    )
