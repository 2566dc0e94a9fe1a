"""Runs a stream of jobs, a few ahead of whoever takes their results."""

import queue
from collections.abc import Callable, Generator, Iterable
from typing import cast

from sandpool.model.errors import SandpoolError, invalid
from sandpool.model.job import Job
from sandpool.pool.state import Ticket
from sandpool.result import Result
from sandpool.service.coordinator import Coordinator
from sandpool.service.jobs import refused
from sandpool.service.requests import Derive

_Done = queue.SimpleQueue[tuple[int, Result]]


def results(
    coordinator: Coordinator, jobs: Iterable[Job], request_for: Callable[[Job], Derive], ordered: bool
) -> Generator[Result, None, None]:
    ahead = max(16, 4 * coordinator.scheduler.slots)
    done = _Done()
    tickets: dict[int, Ticket | None] = {}
    early: dict[int, Result] = {}
    yielded = 0

    def collect() -> Result:
        nonlocal yielded
        while not (yielded in early if ordered else early):
            early.update([done.get()])
        number = yielded if ordered else next(iter(early))
        yielded += 1
        del tickets[number]
        return early.pop(number)

    def start(job: Job, number: int) -> Ticket | None:
        if not isinstance(job, Job):
            raise invalid(f"map takes Job objects, not {type(job).__name__}")
        try:
            request = request_for(job)
        except SandpoolError as error:
            done.put((number, refused(Derive(job), error.failure)))
            return None
        return coordinator.start(request, lambda result: done.put((number, cast(Result, result))))

    try:
        for number, job in enumerate(jobs):
            tickets[number] = start(job, number)
            while not done.empty():
                early.update([done.get()])
            while len(tickets) >= ahead or (yielded in early if ordered else early):
                yield collect()
        while tickets:
            yield collect()
    finally:
        # Cancel the newest first, so that no queued job starts in a slot that a cancelled one has just freed.
        for ticket in filter(None, reversed(tickets.values())):
            coordinator.scheduler.cancel(ticket)
