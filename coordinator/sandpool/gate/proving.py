"""Runs the proofs through the same request, pool and worker code as any job, in processes started for the purpose."""

import dataclasses
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sandpool_proofs
from sandpool import request
from sandpool.job import Job
from sandpool.limits import Allowance, Limits
from sandpool.pool import attempt
from sandpool.pool.crew import Crew
from sandpool.pool.forkserver import Facts
from sandpool.pool.scheduler import Scheduler, Ticket
from sandpool.settings import Settings
from sandpool.sources import SourceReader
from sandpool.tools.functions import FunctionTools
from sandpool_proofs import Observation, Verdict

_MOST_KILLS = 20


class _PoolSubject:
    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self.imports = crew.start().imports
        self.least_memory = crew.facts.least_memory
        self.denied: list[str] | None = None
        if not crew.facts.unconfined_because:
            self.denied = (worker := next(crew.workers())).denied
            crew.discard(worker)

    def run(self, code: str, source: Path, args: Mapping[str, Any], limits: sandpool_proofs.Limits) -> Observation:
        job = Job(self._crew.language, code, sources={"source": source}, args=args, limits=Limits(**limits._asdict()))
        # With a tool registered, so that the proofs hold for the widest interface that a script can have.
        checked = request.check(job, Allowance(), FunctionTools({"echo": lambda value=None: value}))
        texts = SourceReader(Settings(), None).read_all(checked)
        task = attempt.Task([checked.script, checked.context(), *texts], (), checked.bounds, checked.toolbox)
        for _ in range(_MOST_KILLS):  # a worker killed from outside is no evidence either way
            scheduler, ticket = Scheduler(1), Ticket(self._crew.language)
            scheduler.wait_for_slot(ticket)
            outcome = attempt.run(self._crew, scheduler, ticket, task)
            if not (outcome.failure and outcome.failure.retryable):
                break
            time.sleep(0.01)
        failure = outcome.failure
        reason, message = (failure.reason, failure.message) if failure else (None, "")
        return Observation(reason, message, outcome.stdout, outcome.stderr, outcome.seconds, outcome.pid)


def prove(
    language: str, settings: Settings, track: Callable[[Callable[[], None]], object] = lambda close: None
) -> tuple[list[Verdict], Facts]:
    """`track` is given a way to stop it from another thread."""
    # Workers are reused here even if the owner's are not: a fresh one would make "no state carries" pass unearned.
    crew = Crew(language, dataclasses.replace(settings, max_jobs_per_worker=None), Allowance().ceiling, 1)
    track(crew.close)

    @contextmanager
    def subject() -> Iterator[_PoolSubject]:
        try:
            yield _PoolSubject(crew)
        finally:
            crew.close()

    return sandpool_proofs.prove(language, subject), crew.facts
