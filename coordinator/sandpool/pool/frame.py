"""Several small jobs that go to a worker together, which saves each of them a round trip.

A frame lasts only until its worker first speaks, or FRAME_SECONDS have passed. It is then *narrowed* to the job
that the worker is on: those before it are answered, and those after it are given back. From there on that one job is
seen through like any other, so a slow one holds up no other, and a kill costs no other its answer.
"""

from collections.abc import Callable

from sandpool.model.checked_job import CheckedJob
from sandpool.pool.outcome import Outcome
from sandpool.sources.reader import Inputs

FRAME_SECONDS = 0.01
# A frame is answered on the event loop in one go, so other jobs' deadlines may wait for this many.
MAX_FRAME_JOBS = 128


class JobFrame:
    """The jobs have no tools, are not recorded, and have the same language, limits, origin and tenant.

    Args:
        on_narrowed: Called at most once, with the outcomes of the jobs before the one that stays.
    """

    def __init__(self, jobs: list[tuple[CheckedJob, Inputs]], on_narrowed: Callable[[list[Outcome]], None]) -> None:
        self.jobs, self._on_narrowed = jobs, on_narrowed

    def narrow(self, done: list[Outcome]) -> None:
        self.jobs = self.jobs[len(done) : len(done) + 1]
        self._on_narrowed(done)
