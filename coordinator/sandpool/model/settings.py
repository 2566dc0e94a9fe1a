"""The owner's choices for one pool, whichever door they came through."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sandpool.model.cpu_quota import cpu_quota
from sandpool.model.errors import invalid
from sandpool.model.languages import engine_named
from sandpool.model.limits import GIB, Allowance, Limits
from sandpool.model.user_folders import default_cache
from sandpool_workers.engines import ENGINES
from sandpool_workers.engines.base import Engine

_CHOOSES_NUMPY = re.compile(r"\s*(numpy|pandas)\s*($|[\[<>=!~])", re.IGNORECASE)  # A version or extras may follow.


def checked_packages(packages: object) -> dict[str, tuple[str | Path, ...]]:
    """Returns the owner's packages by the full name of their language. Each is a name, or else an absolute `Path`."""
    example = 'such as {"python": ["pyyaml", Path("helpers")]}'
    if not isinstance(packages, Mapping):
        raise invalid(f"packages must be a dict of lists by language, {example}")
    checked: dict[str, tuple[str | Path, ...]] = {}
    for name, entries in packages.items():
        is_list = isinstance(entries, Sequence) and not isinstance(entries, str)
        if not (is_list and all(isinstance(entry, str | os.PathLike) for entry in entries)):
            raise invalid(f"packages[{name!r:.40}] must be a list of names and paths, {example}")
        language = engine_named(name).language
        if added := tuple(entry if isinstance(entry, str) else Path(entry).absolute() for entry in entries):
            checked[language] = checked.get(language, ()) + added
    return checked


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """The settings of one pool. `sandpool.Pool` documents the fields, except for the two below.

    Attributes:
        enable: The languages that may run, which `Pool` calls `languages`.
        root: The folder under which requests may name files. With None, they may name none.
    """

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
    encoding_errors: str = "strict"
    vault: Path | None = None
    vault_policy: str = "dedupe"
    max_vault_bytes: int = GIB
    max_session_bytes: int = GIB
    max_running_per_tenant: int | None = None
    max_queued_per_tenant: int | None = None
    max_session_bytes_per_tenant: int | None = None
    isolate_tenants: bool = False
    limits: Limits = field(default_factory=Limits)
    max_limits: Limits = field(default_factory=Limits)
    packages: Mapping[str, tuple[str | Path, ...]] = field(default_factory=dict)  # See `checked_packages`.

    def __post_init__(self) -> None:
        per_tenant = ("max_running_per_tenant", "max_queued_per_tenant", "max_session_bytes_per_tenant")
        for name in ("workers", "max_queue", "max_jobs_per_worker", "max_session_bytes", *per_tenant):
            if (count := getattr(self, name)) is not None and (type(count) is not int or count < 1):
                raise invalid(f"{name} is {count!r}; it must be a whole number, at least 1")
        if self.network != "off":
            raise invalid(f'network is {self.network!r}, but scripts never have a network: its only value is "off"')
        if self.root and not self.root.is_dir():
            raise invalid(f"the root {self.root} is not a folder")
        try:
            "x".encode(self.encoding)
        except (LookupError, ValueError):
            raise invalid(f"{self.encoding!r} is not an encoding; try utf-8, utf-16 or cp1252") from None
        if self.encoding_errors not in ("strict", "replace"):
            raise invalid(f"encoding_errors is {self.encoding_errors!r}; it must be strict or replace")

    def engine(self, language: str) -> Engine:
        """Returns the engine that runs a language. For Python, naming NumPy or pandas as a package chooses another."""
        names = (entry for entry in self.packages.get(language, ()) if isinstance(entry, str))
        if language == "python" and any(map(_CHOOSES_NUMPY.match, names)):
            from sandpool_workers.engines.numpy import NumPy  # This imports importlib.metadata, which is slow.

            return NumPy()
        return ENGINES[language]

    def allowance(self) -> Allowance:
        return Allowance(self.limits, self.max_limits)

    def worker_count(self) -> int:
        """Returns the number of slots: the owner's choice, or else one for each usable core within the CPU quota."""
        if self.workers:
            return self.workers
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return min(cores, cpu_quota() or cores)

    def cache_folder(self) -> Path | None:
        """Returns the cache's folder, or None if none is named and the user has no home.

        The pool then runs uncached.
        """
        if given := self.cache or os.environ.get("SANDPOOL_CACHE"):
            return Path(given).absolute()
        return default_cache()
