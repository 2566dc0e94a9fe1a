"""Runs the proofs through the same request, pool and worker code as any job, in processes started for the purpose."""

import dataclasses
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

import sandpool_proofs
from sandpool.layers.account import Account
from sandpool.layers.chain import Chain, Change, Origin
from sandpool.model.checked_job import CheckedJob, check_job
from sandpool.model.errors import RejectedError
from sandpool.model.job import Job
from sandpool.model.limits import GIB, Allowance, Limits
from sandpool.model.settings import Settings
from sandpool.pool import attempt
from sandpool.pool.admission import Admission
from sandpool.pool.processes.workers import Workers
from sandpool.pool.scheduler import Scheduler
from sandpool.pool.state import Lane, Ticket
from sandpool.sources.files import NO_FILES
from sandpool.sources.reader import SourceReader
from sandpool.tools.functions import FunctionTools
from sandpool.tools.toolset import Toolset
from sandpool_proofs import SOURCE_FILE, Observation, Verdict
from sandpool_workers.wire.messages import CLOCK_ORIGIN_NS, Facts, Keep

_MAX_KILLS = 20
_ECHO = Toolset().replaced(None, {"echo": lambda value=None: value})


class _Session:
    """As much of a session as the pool sees: a `Resident`, and the layer that its cells start from."""

    needs_image = False

    def __init__(self) -> None:
        self._account, self._cells = Account(GIB), 0
        self._layer: Chain | None = None

    @property
    def latest(self) -> Change | None:
        return self._layer.item if self._layer else None

    def as_next_cell(self, job: CheckedJob) -> CheckedJob:
        self._cells += 1
        origin = Origin(self._layer, NO_FILES, GIB, self._account, self._cells, CLOCK_ORIGIN_NS)
        return msgspec.structs.replace(job, origin=origin, keep=Keep.CHANGES)

    def keep(self, change: Change) -> None:
        self._layer = self._account.link(self._layer, change, change.size)


class _PoolSubject:
    def __init__(self, language: str, workers: Workers, isolates_tenants: bool) -> None:
        self.isolates_tenants = isolates_tenants
        self._group = group = workers.groups[language]
        group.logs_kills = False  # The proofs have workers killed on purpose.
        self._scheduler = Scheduler(1, Admission(1), workers)
        denied = group.start().denied
        self.imports, self.least_memory = group.facts.imports, group.facts.least_memory
        self.denied = None if group.facts.unconfined_because else denied
        self._sessions: defaultdict[str, _Session] = defaultdict(_Session)

    def run(
        self,
        code: str,
        source: Path,
        args: Mapping[str, Any],
        flags: Sequence[str],
        limits: sandpool_proofs.Limits,
        session: str | None = None,
        tenant: str | None = None,
    ) -> Observation:
        language = self._group.language
        sources, files, bounds = {"source": source}, {SOURCE_FILE: source}, Limits(**limits._asdict())
        job = Job(language, code, sources=sources, files=files, args=args, flags=flags, limits=bounds, tenant=tenant)
        try:
            # A tool is registered, so that the proofs hold for the widest interface that a script can have.
            checked = check_job(job, Allowance(), FunctionTools(_ECHO))
        except RejectedError as error:
            return Observation(error.failure.reason, error.failure.message, b"", b"", 0, None)
        inputs = SourceReader(Settings(), None).read_all(checked)
        if resident := None if session is None else self._sessions[session]:
            checked = resident.as_next_cell(checked)
        for _ in range(_MAX_KILLS):  # A worker that was killed from outside is no evidence either way.
            # This scheduler has no other ticket, so the slot is granted at once.
            ticket = Ticket(Lane(language=language), resident=resident, tenant=tenant)
            task = attempt.run(self._group, self._scheduler, ticket, checked, inputs)
            outcome = self._scheduler.run_inline(ticket, task)
            if not (outcome.failure and outcome.failure.retryable):
                break
            time.sleep(0.01)
        if resident and outcome.change:
            resident.keep(outcome.change)
        failure = outcome.failure
        reason, message = (failure.reason, failure.message) if failure else (None, "")
        names = (*outcome.files, *outcome.files_omitted)
        return Observation(reason, message, outcome.stdout, outcome.stderr, outcome.seconds, outcome.pid, names)


def prove(
    language: str, settings: Settings, track: Callable[[Callable[[], None]], object] = lambda close: None
) -> tuple[list[Verdict], Facts]:
    """Runs a language's proofs, and returns their verdicts with the facts about the workers that ran them.

    `track` is called with a function that stops the proofs, which another thread may use.
    """
    # jq's usual report keeps the fifteen proofs that it was released with, since programs may count them.
    isolates = settings.isolate_tenants or language != "jq"
    # Reuse workers here even if the owner's pool does not. With a fresh worker for each job, the proof that no state is
    # carried over would show nothing.
    own_settings = dataclasses.replace(settings, max_jobs_per_worker=None, isolate_tenants=isolates)
    workers = Workers([language], own_settings, Allowance().ceiling, 1)
    track(workers.close)

    @contextmanager
    def subject() -> Iterator[_PoolSubject]:
        try:
            yield _PoolSubject(language, workers, isolates)
        finally:
            workers.close()

    return sandpool_proofs.prove(language, subject), workers.groups[language].facts
