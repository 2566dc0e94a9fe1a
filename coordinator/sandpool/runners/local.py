"""Runs jobs on this machine's own workers."""

import dataclasses
import hashlib
from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from sandpool.concurrency.tasks import Offload, Task
from sandpool.gate.gate import Gate
from sandpool.model.checked_job import CheckedJob
from sandpool.model.errors import SandpoolError, UnavailableError, error_for, invalid
from sandpool.model.failure import Failure
from sandpool.model.languages import enabled_languages
from sandpool.model.settings import Settings
from sandpool.pool import attempt
from sandpool.pool.admission import Admission
from sandpool.pool.frame import JobFrame
from sandpool.pool.outcome import Outcome
from sandpool.pool.processes.workers import Workers
from sandpool.pool.scheduler import Scheduler
from sandpool.pool.state import Ticket
from sandpool.recordings import container, files
from sandpool.recordings.format import Recording
from sandpool.runners.runner import Survey
from sandpool.sources.files import GivenFiles
from sandpool.sources.private import forget_packages
from sandpool.sources.reader import Inputs, SourceReader

if TYPE_CHECKING:
    from sandpool.vault import Vault


class Image(NamedTuple):
    """What a language's jobs start from."""

    sha256: str  # Of the engine, its image and the packages' files: all that a layer depends on.
    packages: str  # The hash of the owner's packages, or nothing if there are none.


class LocalRunner:
    """A `Runner`, and the only one that can have sessions. It starts no process until a language is prepared."""

    def __init__(self, settings: Settings, vault: "Vault | None") -> None:
        self._settings, slots = settings, settings.worker_count()
        self._workers = Workers(enabled_languages(settings.enable), settings, settings.allowance().ceiling, slots)
        admission = Admission(settings.max_queue, max_queued_per_tenant=settings.max_queued_per_tenant)
        self.scheduler = Scheduler(slots, admission, self._workers, settings.max_running_per_tenant)
        self._gate = Gate(settings, self._workers.groups, self.scheduler)
        self._sources = SourceReader(settings, vault)

    def prepare(self, language: str) -> None:
        self._gate.ensure_proven(language)

    def load_packages(self, languages: Collection[str]) -> dict[str, tuple[str, ...]]:
        self._gate.prove(languages)
        for failure in filter(None, map(self._gate.failure, languages)):
            raise error_for(failure)
        return {name: group.packages.names for name, group in self._workers.groups.items() if group.packages}

    def _check_can_start(self, job: CheckedJob) -> None:
        if failure := self._gate.failure(job.language):
            raise UnavailableError(failure)
        if (memory := job.bounds.max_memory_bytes) < (least := self._workers.groups[job.language].facts.least_memory):
            raise invalid(f"limits.maxMemoryBytes is {memory}, but {job.language} needs {least} to start")

    def execute(self, ticket: Ticket, job: CheckedJob) -> Task[Outcome]:
        try:
            self._check_can_start(job)
            if job.is_slow_to_send:
                inputs = yield Offload(partial(self.inputs, job, lambda: ticket.cancelled))
            else:
                inputs = self.inputs(job)
        except SandpoolError:
            self.give_back(ticket)
            raise
        outcome = yield from attempt.run(self._workers.groups[job.language], self.scheduler, ticket, job, inputs)
        if job.replay and outcome.failure and outcome.failure.reason == "replay_diverged":
            outcome.failure = self._with_causes(outcome.failure, job)
        if job.keep:
            outcome.given_files = inputs.files
        elif outcome.run:
            if job.record or outcome.pending:
                outcome.recording = yield Offload(partial(self._recording, job, outcome, inputs))
            outcome.run = None
        return outcome

    def execute_frame(self, ticket: Ticket, frame: JobFrame) -> Task[Outcome]:
        """Runs a frame, and gives the outcome of the job that it is narrowed to, or else of its first job."""
        job, inputs = frame.jobs[0]
        try:
            self._check_can_start(job)
        except SandpoolError:
            self.give_back(ticket)
            raise
        return (yield from attempt.run(self._workers.groups[job.language], self.scheduler, ticket, job, inputs, frame))

    def inputs(self, job: CheckedJob, cancelled: Callable[[], bool] = bool) -> Inputs:
        """Reads a job's sources and finds its files. This may block if the job `is_slow_to_send`."""
        if job.prepared and job.origin:
            return self._inputs_of_call(job, job.prepared.sources, job.origin.files, cancelled)
        inputs = self._sources.read_all(job, cancelled)
        if not (job.cell or job.replay):
            return inputs
        sources = job.replay.run.sources if job.replay else inputs.sources
        if job.cell and job.origin:
            return Inputs(sources, job.origin.files.followed_by(inputs.files))
        assert job.replay is not None
        return Inputs(sources, GivenFiles(files.rebound(job.replay.files, inputs.files)))

    def _inputs_of_call(
        self, job: CheckedJob, sources: dict[str, bytes], given: GivenFiles, cancelled: Callable[[], bool]
    ) -> Inputs:
        """A call has what its script was prepared with, and perhaps its own source called input."""
        if job.sources:
            own = job.replay.run.sources if job.replay else self._sources.read_all(job, cancelled).sources
            sources = sources | own
        return Inputs(sources, given)

    def read_files(self, job: CheckedJob) -> GivenFiles:
        """Finds a job's files without running it, for a session. This may block."""
        return self._sources.read_all(job).files

    def give_back(self, ticket: Ticket) -> None:
        """Takes back the worker of a job that is refused before it is executed, so that it need not be killed."""
        self._workers.groups[ticket.lane.language].put_back(ticket)

    def packages_sha256(self, language: str) -> str:
        packages = self._workers.groups[language].packages
        return packages.sha256 if packages else ""

    def _with_causes(self, failure: Failure, job: CheckedJob) -> Failure:
        assert job.replay is not None
        if job.replay.packages == self.packages_sha256(job.language):
            return failure
        return dataclasses.replace(failure, message=f"{failure.message}; it was recorded with other packages")

    def _recording(self, job: CheckedJob, outcome: Outcome, inputs: Inputs) -> bytes:
        assert outcome.run is not None
        packages = self.packages_sha256(job.language)
        return container.pack(Recording(outcome.run, files.stored(inputs.files), packages, job.record, job.prepared))

    def image(self, language: str) -> Image:
        """Waits until an enabled language is ready. Raises UnavailableError if it cannot run."""
        self._gate.prove([language])
        if failure := self._gate.failure(language):
            raise UnavailableError(failure)
        packages = self.packages_sha256(language)
        parts = (
            self._settings.engine(language).record().sha256,
            self._workers.groups[language].facts.image_sha256,
            packages,
        )
        return Image(hashlib.sha256(" ".join(parts).encode()).hexdigest(), packages)

    def wipe_stale(self, language: str) -> None:
        """Takes from the workers each layer that nothing needs any more."""
        self._workers.groups[language].wipe_stale()

    def survey(self) -> Survey:
        groups = self._workers.groups
        self._gate.prove(groups)
        languages = {
            name: self._gate.failure(name) or group.backoff.standing() or group.facts for name, group in groups.items()
        }
        processes = [process for group in groups.values() for process in group.processes()]
        kills, lost = sum(group.kills for group in groups.values()), sum(group.lost for group in groups.values())
        return Survey(self.scheduler.slots, languages, processes, kills, lost)

    def raise_if_broken(self) -> None:
        """Whatever goes wrong on this machine is some job's failure, so the runner itself never breaks."""

    def close(self) -> None:
        for group in self._workers.groups.values():
            if group.packages:
                forget_packages(group.packages.files)
        self._workers.close()
        self._gate.close()
