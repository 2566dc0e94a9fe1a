"""Runs jobs on this machine's own workers."""

from collections.abc import Collection
from functools import partial
from typing import TYPE_CHECKING

from sandpool.concurrency.tasks import MAX_INLINE_BYTES, Offload, Task
from sandpool.gate.gate import Gate
from sandpool.model.checked_job import CheckedJob
from sandpool.model.errors import SandpoolError, UnavailableError, error_for, invalid
from sandpool.model.languages import enabled_languages
from sandpool.model.settings import Settings
from sandpool.pool import attempt
from sandpool.pool.admission import Admission
from sandpool.pool.outcome import Outcome
from sandpool.pool.processes.workers import Workers
from sandpool.pool.scheduler import Scheduler
from sandpool.pool.state import Ticket
from sandpool.runners.runner import Survey
from sandpool.sources.reader import SourceReader

if TYPE_CHECKING:
    from sandpool.vault import Vault


class LocalRunner:
    """A `Runner`. It starts no process until a language is prepared."""

    def __init__(self, settings: Settings, vault: "Vault | None") -> None:
        slots = settings.worker_count()
        self._workers = Workers(enabled_languages(settings.enable), settings, settings.allowance().ceiling, slots)
        self.scheduler = Scheduler(slots, Admission(settings.max_queue), self._workers)
        self._gate = Gate(settings, self._workers.groups, self.scheduler)
        self._sources = SourceReader(settings, vault)

    def prepare(self, language: str) -> None:
        self._gate.ensure_proven(language)

    def load_packages(self, languages: Collection[str]) -> dict[str, tuple[str, ...]]:
        self._gate.prove(languages)
        for failure in filter(None, map(self._gate.failure, languages)):
            raise error_for(failure)
        return {name: group.packages.names for name, group in self._workers.groups.items() if group.packages}

    def execute(self, ticket: Ticket, job: CheckedJob) -> Task[Outcome]:
        group, memory = self._workers.groups[job.language], job.bounds.max_memory_bytes
        try:
            if failure := self._gate.failure(job.language):
                raise UnavailableError(failure)
            if memory < (least := group.facts.least_memory):
                raise invalid(f"limits.maxMemoryBytes is {memory}, but {job.language} needs {least} to start")
            if job.size > MAX_INLINE_BYTES or job.needs_reading:
                inputs = yield Offload(partial(self._sources.read_all, job, lambda: ticket.cancelled))
            else:
                inputs = self._sources.read_all(job)
        except SandpoolError:
            group.put_back(ticket)  # The worker has not been used, so it need not be killed.
            raise
        return (yield from attempt.run(group, self.scheduler, ticket, job, inputs))

    def survey(self) -> Survey:
        groups = self._workers.groups
        self._gate.prove(groups)
        languages = {
            name: self._gate.failure(name) or group.backoff.standing() or group.facts for name, group in groups.items()
        }
        return Survey(self.scheduler.slots, languages, [one for group in groups.values() for one in group.processes()])

    def raise_if_broken(self) -> None:
        """Whatever goes wrong on this machine is some job's failure, so the runner itself never breaks."""

    def close(self) -> None:
        self._workers.close()
        self._gate.close()
