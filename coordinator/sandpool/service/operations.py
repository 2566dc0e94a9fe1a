"""The ops that the coordinator carries out itself, each on a thread of its own, since they may block."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from sandpool.model.languages import engine_named
from sandpool.model.limits import Allowance
from sandpool.service.requests import Describe, Retrieve, Search, Status, Store
from sandpool.service.responses import Response
from sandpool.service.status import StatusReport
from sandpool.sources.reader import no_vault
from sandpool.tools.describe import describe

if TYPE_CHECKING:
    from sandpool.vault import Vault

Operation = Status | Describe | Store | Retrieve | Search


def perform(
    request: Operation,
    allowance: Allowance,
    vault: "Vault | None",
    packages: Mapping[str, Sequence[str]],
    status: Callable[[], StatusReport],
) -> Response:
    """Raises a SandpoolError if it cannot be done."""
    if isinstance(request, Status):
        return status()
    if isinstance(request, Describe):
        engine = engine_named(request.language)
        return describe(engine, allowance.defaults, request.tools, packages.get(engine.language, ()))
    if vault is None:
        raise no_vault()
    if isinstance(request, Store):
        return vault.store(request.text, exit_code=request.exit_code)
    if isinstance(request, Search):
        return vault.search(request.query, output_id=request.output_id, limit=request.limit)
    max_bytes = max(allowance.ceiling.max_input_bytes, allowance.ceiling.max_output_bytes)
    return vault.retrieve(request.output_id, request.stream, request.lines, max_bytes=max_bytes)
