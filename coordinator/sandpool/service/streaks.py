"""Puts a door's small jobs in frames, without changing the order in which its requests are given slots.

A *streak* is a run of like jobs with no other request between them. Once its jobs have to queue, they share one place
in the scheduler's order, and go to the workers in frames. They still count as queued, and each can still be cancelled.

With several workers, the next request may start as soon as the last of a streak's jobs is in a frame. So it can pass
the jobs that this frame gives back, if one before them turns out to be slow.
"""

from collections.abc import Callable
from functools import partial

from sandpool.model.checked_job import MAX_SMALL_BYTES
from sandpool.service.coordinator import Coordinator, Respond
from sandpool.service.framer import Framer
from sandpool.service.requests import Call, Derive, Request


def _likeness(request: Derive | Call) -> object:
    """What the jobs of a streak share. It is None for a tenant's job, since the scheduler counts each of those."""
    if isinstance(request, Call):
        return request.script if request.script.tenant is None else None
    return (request.job.language, request.job.limits) if request.job.tenant is None else None


class Streaks:
    """One thread uses it, and it must be the coordinator's only door."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator, self._scheduler, self._framer = coordinator, coordinator.scheduler, Framer(coordinator)
        self._scheduler.backlog = self._framer.backlog
        self._last_likeness: object = None
        self._place: int | None = None  # The current streak's place in the queue, once its jobs go in frames.

    def start(self, request: Request, respond: Respond, size: int) -> Callable[[], bool]:
        """As `Coordinator.start`, but it returns a function that cancels the request."""
        likeness = None
        if isinstance(request, Derive | Call) and size <= MAX_SMALL_BYTES and not request.toolbox:
            likeness = _likeness(request)
            if likeness is not None and likeness == self._last_likeness and self._scheduler.has_queued_jobs():
                if self._place is None:
                    self._place = self._scheduler.reserve_place()
                if cancel := self._framer.add(request, respond, place=self._place):
                    return cancel
        self._last_likeness, self._place = likeness, None
        return partial(self._scheduler.cancel, self._coordinator.start(request, respond, size=size))
