"""The owner's choices for one pool, whichever door they came through."""

from dataclasses import dataclass, field
from pathlib import Path

from sandpool.limits import GIB, Limits


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    enable: tuple[str, ...] = ()
    workers: int | None = None
    max_queue: int = 256
    max_jobs_per_worker: int | None = None
    require_confinement: bool = False
    network: str = "off"
    engines: Path | None = None
    cache: Path | None = None
    root: Path | None = None
    encoding: str = "utf-8"
    vault: Path | None = None
    vault_policy: str = "dedupe"
    max_vault_bytes: int = GIB
    limits: Limits = field(default_factory=Limits)
    max_limits: Limits = field(default_factory=Limits)
