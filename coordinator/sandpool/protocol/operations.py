"""Carries out one request. The ops that belong to a conversation, `cancel` and `toolResult`, are the door's."""

from collections.abc import Callable

from sandpool.coordinator import Cancel, Coordinator
from sandpool.errors import SandpoolError, invalid
from sandpool.failure import NO_ADAPTER, Failure
from sandpool.pool import threads
from sandpool.protocol import requests
from sandpool.protocol.answers import Answer, derive_answer, failure_answer
from sandpool.result import Result
from sandpool.status import status
from sandpool.tools.calls import Toolbox

Reply = Callable[[Answer], object]


def start(coordinator: Coordinator, request: requests.Request, reply: Reply, toolbox: Toolbox | None = None) -> Cancel:
    """Never blocks, and replies exactly once, from any thread. A derive keeps its slot until `reply` returns."""
    if isinstance(request, requests.Derive):
        return _start_derive(coordinator, request, reply, toolbox)
    threads.start(lambda: reply(_answer(coordinator, request)))
    return lambda: False


def refuse(request: requests.Request, failure: Failure) -> Answer:
    if isinstance(request, requests.Derive):
        result = Result(id=request.id, language=request.operation.language, status=failure.status, failure=failure)
        return _derived(request, result)
    answer = failure_answer(request.id, failure)
    if request.format == "rows":
        from sandpool.rows import failure_rows

        answer["rows"] = failure_rows(request.op, failure)
    return answer


def _derived(request: requests.Derive, result: Result) -> Answer:
    answer = derive_answer(result)
    if request.format == "rows":
        answer["rows"] = result.rows()
    return answer


def _start_derive(coordinator: Coordinator, request: requests.Derive, reply: Reply, toolbox: Toolbox | None) -> Cancel:
    try:
        if request.tools and toolbox is None:
            raise invalid("tools need a client that can answer their calls, as a client of `serve` can")
        job = request.job()
    except SandpoolError as error:
        reply(refuse(request, error.failure))
        return lambda: False
    return coordinator.start(job, lambda result: reply(_derived(request, result)), toolbox)


def _answer(coordinator: Coordinator, request: requests.Request) -> Answer:
    try:
        fields = status(coordinator) if isinstance(request, requests.Status) else _ask_vault(coordinator, request)
    except SandpoolError as error:
        return refuse(request, error.failure)
    except Exception as error:  # out of memory, say; the request must still be answered
        return refuse(
            request, Failure(NO_ADAPTER, "internal_error", f"{type(error).__name__}: {error}", retryable=True)
        )
    return {"id": request.id, "toolStatus": "ok", **fields}


def _ask_vault(coordinator: Coordinator, request: requests.Request) -> Answer:
    from sandpool import rows
    from sandpool.vault import wire

    if isinstance(request, requests.Store):
        stored = coordinator.require_vault().store(request.text, exit_code=request.exit_code)
        fields, view = wire.store_answer(stored), lambda: rows.store_rows(stored)
    elif isinstance(request, requests.Retrieve):
        excerpt = coordinator.require_vault().retrieve(request.output_id, request.stream, request.lines)
        fields, view = wire.retrieve_answer(excerpt), lambda: rows.retrieve_rows(excerpt)
    elif isinstance(request, requests.Search):
        matches = coordinator.require_vault().search(request.query, output_id=request.output_id, limit=request.limit)
        fields, view = wire.search_answer(matches), lambda: rows.search_rows(matches)
    else:
        raise invalid(f"the {request.op} op is only for a client of `serve`")
    return {**fields, "rows": view()} if request.format == "rows" else fields
