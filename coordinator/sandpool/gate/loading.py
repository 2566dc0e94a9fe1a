"""Loads the owner's packages once, in a confined worker, and keeps the layer that every job then starts from."""

import dataclasses

import msgspec

from sandpool.model.checked_job import check_job
from sandpool.model.errors import invalid, unavailable
from sandpool.model.job import Job
from sandpool.model.limits import MIB, Allowance, Limits
from sandpool.model.settings import Settings
from sandpool.packages.bundle import Bundle
from sandpool.pool import attempt
from sandpool.pool.admission import Admission
from sandpool.pool.processes.group import LoadedPackages
from sandpool.pool.processes.workers import Workers
from sandpool.pool.scheduler import Scheduler
from sandpool.pool.state import Lane, Ticket
from sandpool.sources.files import NO_FILES, GivenFiles
from sandpool.sources.private import check_packages
from sandpool.sources.reader import Inputs
from sandpool_workers.wire import buffer, messages

_TIMEOUT_MS = 120_000
_TRIES = 3


def _allowance(settings: Settings) -> Allowance:
    """The packages must fit in the memory that a job has by default, or no such job could start."""
    memory = settings.allowance().defaults.max_memory_bytes
    return Allowance(Limits(timeout_ms=_TIMEOUT_MS, max_memory_bytes=memory, max_output_bytes=16 * MIB))


def loading_workers(language: str, settings: Settings) -> Workers:
    """Workers of the plain engine, for `load`. The caller closes them."""
    return Workers([language], dataclasses.replace(settings, max_jobs_per_worker=None), _allowance(settings).ceiling, 1)


def already_loaded(bundle: Bundle) -> LoadedPackages:
    """For packages that have no files, since they are all inside the engine."""
    return LoadedPackages(None, NO_FILES, tuple(bundle.names), bundle.sha256())


def load(language: str, bundle: Bundle, settings: Settings, workers: Workers) -> LoadedPackages:
    """Raises RejectedError if a package cannot be loaded."""
    group = workers.groups[language]
    files = GivenFiles(bundle.files.items(), first_part=buffer.FIRST_PACKAGE_FILE)
    check_packages(files)
    if len(files.listing) > _allowance(settings).ceiling.max_input_bytes:
        raise invalid(f"the {language} packages have too many files ({len(bundle.files)})", "package_unusable")
    job = check_job(Job(language, "", args=bundle.loading), _allowance(settings))
    job = msgspec.structs.replace(job, flags=(messages.LOAD_PACKAGES,), keep=messages.Keep.PACKAGES)
    scheduler = Scheduler(1, Admission(1), workers)
    for _ in range(_TRIES):
        ticket = Ticket(Lane(language=language))
        outcome = scheduler.run_inline(ticket, attempt.run(group, scheduler, ticket, job, Inputs({}, files)))
        if (change := outcome.change) and not outcome.failure:
            layer = messages.Layer(change.patches, change.kept)
            return LoadedPackages(layer, files, tuple(bundle.names), bundle.sha256())
        if not (outcome.failure and outcome.failure.retryable):
            why = outcome.failure.message if outcome.failure else "one of them ended the script"
            raise invalid(f"the {language} packages cannot be loaded: {why}", "package_unusable")
    raise unavailable(language, "worker_start_failed", "its workers died while they loaded packages", retryable=True)
