"""Puts a derive's output in the vault, with where it came from and never the script."""

import dataclasses
import hashlib
from typing import TYPE_CHECKING

import orjson

from sandpool.errors import SandpoolError
from sandpool.failure import STORAGE
from sandpool.job import Output
from sandpool.request import Request
from sandpool.result import Result, value_text
from sandpool.settings import Settings

if TYPE_CHECKING:
    from sandpool.vault import Vault


def open_vault(settings: Settings) -> "Vault | None":
    if settings.vault is None:
        return None
    from sandpool.vault import Vault

    return Vault(settings.vault, policy=settings.vault_policy, max_bytes=settings.max_vault_bytes)


def store(vault: "Vault", request: Request, result: Result) -> Result:
    """If storing fails, the result says so and keeps its output."""
    from sandpool.vault import Lineage

    assert result.code_sha256 is not None
    operation = orjson.dumps((result.language, result.code_sha256, request.flags)) + request.args
    source_ids = tuple(source.id for source in request.sources.values() if isinstance(source, Output))
    lineage = Lineage(source_ids, result.code_sha256, "sha256_" + hashlib.sha256(operation).hexdigest())
    try:
        stored = vault.store(
            result.stdout_bytes,
            stderr=result.stderr_bytes,
            value=value_text(result),
            exit_code=0,
            producer="derive",
            lineage=lineage,
        )
    except SandpoolError as error:
        return dataclasses.replace(result, failure=dataclasses.replace(error.failure, kind=STORAGE))
    return dataclasses.replace(result, output_id=stored.output_id, recoverability=stored.recoverability)
