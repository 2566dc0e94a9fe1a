"""What a pool offers and is doing. docs/protocol.md describes each field."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from sandpool.layers.account import Account
from sandpool.model.failure import Failure
from sandpool.model.limits import LIMITS, OFF, Bounds, wire_name
from sandpool.model.settings import Settings
from sandpool.runners.runner import Runner
from sandpool.service.reporting import Reporter, Totals
from sandpool_workers.engines import ENGINES
from sandpool_workers.wire.messages import Facts

if TYPE_CHECKING:
    from sandpool.vault import Vault

PROTOCOL_VERSION = 1


class _Part(msgspec.Struct, rename="camel", frozen=True):
    pass


class Adapter(_Part, frozen=True):
    id: str
    version: str
    license: str
    size: int
    sha256: str
    languages: list[str]


class Confinement(_Part, frozen=True):
    status: str
    required: bool
    message: str


class WorkerStatus(_Part, frozen=True):
    language: str
    pid: int
    state: str
    jobs: int
    memory_bytes: int


class PoolStatus(_Part, frozen=True):
    workers: int
    max_queue: int
    max_jobs_per_worker: int | None
    running: int
    queued: int
    waiting_for_tools: int
    waiting_for_room: int
    storing: int
    processes: list[WorkerStatus]
    session_bytes: int
    max_session_bytes: int
    max_running_per_tenant: int | None
    max_queued_per_tenant: int | None
    max_session_bytes_per_tenant: int | None
    isolate_tenants: bool


class VaultStatus(_Part, frozen=True):
    directory: str
    policy: str
    max_bytes: int


class StatusReport(_Part, frozen=True):
    protocol_version: int
    enabled: bool
    enabled_languages: list[str]
    network: str
    adapter_available: bool
    adapter_status: str
    available_languages: list[str]
    unavailable_languages: dict[str, str]
    registered_adapters: list[Adapter]
    execution_status: str
    confinement: Confinement
    limits: dict[str, int | None]
    max_limits: dict[str, int | None]
    least_memory_bytes: dict[str, int]
    image_sha256: dict[str, str]
    pool: PoolStatus
    vault: VaultStatus | None
    totals: Totals

    def as_dict(self) -> dict[str, Any]:
        """The report as it is written in JSON."""
        fields: dict[str, Any] = msgspec.to_builtins(self)
        return fields


def _limits(bounds: Bounds) -> dict[str, int | None]:
    """A limit that is off is null."""
    return {
        wire_name(name): None if value == OFF == LIMITS[name].default else value
        for name, value in bounds._asdict().items()
    }


def _adapters(settings: Settings) -> list[Adapter]:
    adapters = []
    for language in ENGINES:
        with suppress(FileNotFoundError):  # This is a checkout whose engines have not been built.
            record = settings.engine(language).record()
            adapters.append(Adapter(record.id, record.version, record.license, record.size, record.sha256, [language]))
    return adapters


def _confinement(available: dict[str, Facts], required: bool) -> Confinement:
    if not available:
        return Confinement("unknown", required, "No language is available, so no worker was tried.")
    if why := next(filter(None, (facts.unconfined_because for facts in available.values())), None):
        return Confinement(
            "unavailable", required, f"Workers are NOT confined, so WebAssembly is the only wall: {why}."
        )
    return Confinement("seccomp", required, "Workers are confined by a seccomp allow-list.")


def _vault_status(vault: "Vault") -> VaultStatus:
    return VaultStatus(os.fsencode(vault.directory).decode(errors="backslashreplace"), vault.policy, vault.max_bytes)


def report_status(
    settings: Settings, runner: Runner, vault: "Vault | None", account: Account, reporter: Reporter
) -> StatusReport:
    """Waits until each enabled language has been proven or refused."""
    slots, languages, processes, kills, lost_workers = runner.survey()
    available = {name: facts for name, facts in languages.items() if isinstance(facts, Facts)}
    allowance = settings.allowance()
    return StatusReport(
        protocol_version=PROTOCOL_VERSION,
        enabled=bool(languages),
        enabled_languages=list(languages),
        network=settings.network,
        adapter_available=bool(available),
        adapter_status="available" if available else "unavailable",
        available_languages=list(available),
        unavailable_languages={name: why.message for name, why in languages.items() if isinstance(why, Failure)},
        registered_adapters=_adapters(settings),
        execution_status="available" if available else "unavailable" if languages else "disabled",
        confinement=_confinement(available, settings.require_confinement),
        limits=_limits(allowance.defaults),
        max_limits=_limits(allowance.ceiling),
        least_memory_bytes={name: facts.least_memory for name, facts in available.items()},
        image_sha256={name: facts.image_sha256 for name, facts in available.items()},
        pool=PoolStatus(
            workers=slots,
            max_queue=settings.max_queue,
            max_jobs_per_worker=settings.max_jobs_per_worker,
            **runner.scheduler.counts()._asdict(),
            processes=[WorkerStatus(*process) for process in processes],
            session_bytes=account.used,
            max_session_bytes=account.max_bytes,
            max_running_per_tenant=settings.max_running_per_tenant,
            max_queued_per_tenant=settings.max_queued_per_tenant,
            max_session_bytes_per_tenant=settings.max_session_bytes_per_tenant,
            isolate_tenants=settings.isolate_tenants,
        ),
        vault=_vault_status(vault) if vault else None,
        totals=reporter.totals(kills, lost_workers),
    )
