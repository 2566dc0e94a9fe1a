"""What the coordinator needs of a place that runs jobs."""

from collections.abc import Collection
from typing import NamedTuple, Protocol

from sandpool.concurrency.tasks import Task
from sandpool.model.checked_job import CheckedJob
from sandpool.model.failure import Failure
from sandpool.pool.outcome import Outcome
from sandpool.pool.processes.group import Process
from sandpool.pool.scheduler import Scheduler
from sandpool.pool.state import Ticket
from sandpool_workers.wire.messages import Facts


class Survey(NamedTuple):
    """A runner's part of the answer to `status`."""

    slots: int
    languages: dict[str, Facts | Failure]  # For each that is enabled: what is known of it, or why it cannot run.
    processes: list[Process]
    kills: int
    lost_workers: int


class Runner(Protocol):
    scheduler: Scheduler  # It has a slot for each job that this runner can have in progress.

    def prepare(self, language: str) -> None:
        """Begins to get an enabled language ready, without waiting for that."""

    def load_packages(self, languages: Collection[str]) -> dict[str, tuple[str, ...]]:
        """Waits until these languages have loaded the owner's packages, and returns what each can import.

        Raises a SandpoolError, which names the package, if one cannot be used.
        """

    def execute(self, ticket: Ticket, job: CheckedJob) -> Task[Outcome]:
        """Runs a job whose ticket has a slot. It may raise a SandpoolError if the job cannot start."""

    def survey(self) -> Survey:
        """Waits until each enabled language is known to be available, or not to be."""

    def raise_if_broken(self) -> None:
        """Raises UnavailableError if the runner can finish no more jobs. They then wait until they are cancelled."""

    def close(self) -> None:
        """Leaves no process behind. Every job has ended or been cancelled by now."""
