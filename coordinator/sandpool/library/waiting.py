"""How the library waits for a response: on the caller's thread, through a future, or in asyncio."""

from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from sandpool.model.errors import SandpoolError, error_for
from sandpool.model.failure import Failure
from sandpool.model.limits import OFF
from sandpool.result import Result
from sandpool.service.coordinator import Coordinator
from sandpool.service.requests import Derive, Request, tenant_of
from sandpool.service.responses import Response
from sandpool.tools.functions import NESTING, FunctionTools
from sandpool.tools.toolset import Toolset

if TYPE_CHECKING:
    import asyncio


def toolbox(
    tools: Toolset, loop: "asyncio.AbstractEventLoop | None" = None, session: object = None
) -> FunctionTools | None:
    return FunctionTools(tools, loop, session) if tools.by_name else None


def running_loop() -> "asyncio.AbstractEventLoop":
    import asyncio

    return asyncio.get_running_loop()


def if_started(result: Result) -> Result:
    """Returns the result, or raises its failure if the job never started."""
    if result.failure and result.status in ("rejected", "unavailable"):
        raise error_for(result.failure, result)
    return result


class _ResponseFuture(Future[Any]):
    """Cancelling a cell promises that it is undone, so that fails once its session has taken it up."""

    cancel_request: Callable[[], bool] | None = None  # Returns whether the request is cancelled.

    def cancel(self) -> bool:
        return (self.cancel_request is None or self.cancel_request()) and super().cancel()


def start(coordinator: Coordinator, request: Request, owner: object, *, may_block: bool) -> Future[Any]:
    """Starts a request. Cancelling the future cancels it.

    Args:
        owner: It is kept alive until the response, since collecting a pool cancels its jobs.
        may_block: Resolving the future may run the caller's callbacks, and not only notify a loop.
    """
    # The future is never marked as running, since a running future cannot be cancelled.
    future = _ResponseFuture()

    def respond(response: Response, _alive: object = owner) -> None:
        if isinstance(response, Result | Failure) and response.status == "cancelled":
            Future.cancel(future)
        with suppress(InvalidStateError):  # The caller may have cancelled the future meanwhile.
            try:
                if isinstance(response, Failure):
                    raise error_for(response)
                future.set_result(if_started(response) if isinstance(response, Result) else response)
            except SandpoolError as error:
                future.set_exception(error)
        if future.cancelled():
            future.set_running_or_notify_cancel()  # `wait` and `as_completed` see the cancellation only after this.

    ticket, scheduler = coordinator.start(request, respond, may_block=may_block), coordinator.scheduler
    if ticket.session is not None:
        future.cancel_request = lambda: scheduler.cancel(ticket) or ticket.cancelled
    future.add_done_callback(lambda done: done.cancelled() and scheduler.cancel(ticket))
    return future


def submit(coordinator: Coordinator, request: Derive, owner: object) -> Future[Result]:
    """Waits for room in the queue, and starts a job.

    A job with a limit on its wait does not block here, where that could not be kept. It waits outside the queue.
    """
    own, usual = getattr(request.job.limits, "max_queue_ms", None), request.session and request.session.limits
    max_queue_ms = own or (usual and usual.max_queue_ms) or coordinator.allowance.defaults.max_queue_ms
    if not NESTING.get() and max_queue_ms == OFF:
        coordinator.scheduler.wait_for_room(Derive.op, tenant=tenant_of(request))
    return start(coordinator, request, owner, may_block=True)


async def response_to(coordinator: Coordinator, request: Request, owner: object) -> Any:
    """Waits without blocking the loop, even while there is no room in the queue. Cancelling it cancels the request."""
    import asyncio

    return await asyncio.wrap_future(start(coordinator, request, owner, may_block=False))
