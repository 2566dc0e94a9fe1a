"""The ops that the coordinator carries out itself, each on a thread of its own, since they may block."""

from typing import TYPE_CHECKING

from sandpool.layers.account import Account
from sandpool.model.settings import Settings
from sandpool.runners.runner import Runner
from sandpool.service.requests import Retrieve, Search, Status, Store
from sandpool.service.responses import Response
from sandpool.service.status import report_status
from sandpool.sources.reader import no_vault

if TYPE_CHECKING:
    from sandpool.vault import Vault

Operation = Status | Store | Retrieve | Search


def perform(
    request: Operation, settings: Settings, runner: Runner, vault: "Vault | None", account: Account
) -> Response:
    """Raises a SandpoolError if it cannot be done."""
    if isinstance(request, Status):
        return report_status(settings, runner, vault, account)
    if vault is None:
        raise no_vault()
    if isinstance(request, Store):
        return vault.store(request.text, exit_code=request.exit_code)
    if isinstance(request, Search):
        return vault.search(request.query, output_id=request.output_id, limit=request.limit)
    ceiling = settings.allowance().ceiling
    max_bytes = max(ceiling.max_input_bytes, ceiling.max_output_bytes)
    return vault.retrieve(request.output_id, request.stream, request.lines, max_bytes=max_bytes)
