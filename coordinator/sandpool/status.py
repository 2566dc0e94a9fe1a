"""What a pool offers and is doing, as the `status` request reports it."""

import os
from contextlib import suppress
from typing import Any

from sandpool.coordinator import Coordinator
from sandpool.limits import Bounds, wire_name
from sandpool_workers.engines import ENGINES

PROTOCOL_VERSION = 1


def _limits(bounds: Bounds) -> dict[str, int]:
    return {wire_name(name): value for name, value in bounds._asdict().items()}


def _adapters() -> list[dict[str, Any]]:
    adapters = []
    for language, engine in ENGINES.items():
        with suppress(FileNotFoundError):  # a checkout whose engines are not built
            adapters.append({**engine.record()._asdict(), "languages": [language]})
    return adapters


def _confinement(coordinator: Coordinator, available: list[str]) -> dict[str, Any]:
    required = coordinator.settings.require_confinement
    if not available:
        return {
            "status": "unknown",
            "required": required,
            "message": "No language is available, so no worker was tried.",
        }
    if why := next(filter(None, (coordinator.crews[name].facts.unconfined_because for name in available)), None):
        message = f"Workers are NOT confined, so WebAssembly is the only wall: {why}."
        return {"status": "unavailable", "required": required, "message": message}
    return {"status": "seccomp", "required": required, "message": "Workers are confined by a seccomp allow-list."}


def status(coordinator: Coordinator) -> dict[str, Any]:
    """Waits until each enabled language has been proven or refused."""
    coordinator.gate.settle()
    settings, crews, vault = coordinator.settings, coordinator.crews, coordinator.vault
    failures = {name: coordinator.gate.failure(name) or crew.backoff.standing() for name, crew in crews.items()}
    available = [name for name, failure in failures.items() if failure is None]
    execution = "available" if available else "unavailable" if crews else "disabled"
    return {
        "protocolVersion": PROTOCOL_VERSION,
        "enabled": bool(crews),
        "enabledLanguages": list(crews),
        "network": settings.network,
        "adapterAvailable": bool(available),
        "adapterStatus": "available" if available else "unavailable",
        "availableLanguages": available,
        "unavailableLanguages": {name: failure.message for name, failure in failures.items() if failure},
        "registeredAdapters": _adapters(),
        "executionStatus": execution,
        "confinement": _confinement(coordinator, available),
        "limits": _limits(coordinator.allowance.defaults),
        "maxLimits": _limits(coordinator.allowance.ceiling),
        "leastMemoryBytes": {name: crews[name].facts.least_memory for name in available},
        "pool": {
            "workers": coordinator.scheduler.slots,
            "maxQueue": settings.max_queue,
            "maxJobsPerWorker": settings.max_jobs_per_worker,
            **coordinator.scheduler.counts(),
            "processes": [worker for crew in crews.values() for worker in crew.census()],
        },
        "vault": vault
        and {
            "directory": os.fsencode(vault.directory).decode(errors="backslashreplace"),
            "policy": vault.policy,
            "maxBytes": vault.max_bytes,
        },
    }
