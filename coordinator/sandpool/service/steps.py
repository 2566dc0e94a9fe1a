"""Runs one job as a part of a larger request, such as rebuilding a session."""

from collections.abc import Callable

from sandpool.concurrency.tasks import Task, Wait
from sandpool.pool.scheduler import Scheduler
from sandpool.pool.state import Ticket
from sandpool.service.responses import Response

# Starts a task on the event loop, perhaps as a step of another request, and calls the function with its response.
StartTask = Callable[[Ticket, Task[Response], Callable[[Response], object], Ticket | None], None]


def run_step(
    scheduler: Scheduler, start: StartTask, whole: Ticket, step: Ticket, task: Task[Response]
) -> Task[Response]:
    """The step is cancelled if the whole request is."""
    responses: list[Response] = []

    def respond(response: Response) -> None:
        responses.append(response)
        whole.wake()

    start(step, task, respond, whole)
    try:
        while not responses:
            if whole.cancelled:
                scheduler.cancel(step)
            yield Wait()
    finally:
        if not responses:
            scheduler.cancel(step)
    return responses[0]
