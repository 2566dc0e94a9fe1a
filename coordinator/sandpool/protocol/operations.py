"""Carries out one request. The ops that belong to a conversation, `cancel` and `toolResult`, are the door's."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from sandpool import threads
from sandpool.coordinator import Cancel, Coordinator
from sandpool.errors import SandpoolError, invalid
from sandpool.failure import Failure, internal_error
from sandpool.protocol import requests
from sandpool.protocol.answers import Answer, derive_answer, failure_answer
from sandpool.result import Result
from sandpool.status import status
from sandpool.tools.calls import Toolbox

if TYPE_CHECKING:
    from sandpool.protocol.batch_op import Report

Reply = Callable[[Answer], object]


def start(coordinator: Coordinator, request: requests.Request, reply: Reply, toolbox: Toolbox | None = None) -> Cancel:
    """Never blocks, and replies exactly once, from any thread. A derive keeps its slot until `reply` returns."""
    if isinstance(request, requests.Batch):
        from sandpool.protocol.batch_op import BatchRun

        return BatchRun(request, partial(_start_one, coordinator), coordinator.scheduler.slots).start(reply)
    return _start_one(coordinator, request, lambda answer, _: reply(answer), toolbox)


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


def _start_one(
    coordinator: Coordinator, request: requests.Request, report: "Report", toolbox: Toolbox | None = None
) -> Cancel:
    """Reports the answer and what it was made from, which a batch searches and shows in its own rows."""
    if not isinstance(request, requests.Derive):
        threads.start(lambda: report(*_answer(coordinator, request)))
        return lambda: False
    try:
        if request.tools and toolbox is None:
            raise invalid("tools are only for a derive sent on its own to `serve`, whose client answers their calls")
        job = request.job()
    except SandpoolError as error:
        report(refuse(request, error.failure), error.failure)
        return lambda: False
    return coordinator.start(job, lambda result: report(_derived(request, result), result), toolbox)


def _answer(coordinator: Coordinator, request: requests.Request) -> tuple[Answer, object]:
    try:
        if isinstance(request, requests.Status):
            return {"id": request.id, "toolStatus": "ok", **status(coordinator)}, None
        fields, found = _ask_vault(coordinator, request)
    except SandpoolError as error:
        return refuse(request, error.failure), error.failure
    except Exception as error:
        failure = internal_error(error)
        return refuse(request, failure), failure
    return {"id": request.id, "toolStatus": "ok", **fields}, found


def _ask_vault(coordinator: Coordinator, request: requests.Request) -> tuple[Answer, object]:
    from sandpool import rows
    from sandpool.vault import wire

    found: object
    view: Callable[[], str]
    if isinstance(request, requests.Store):
        found = stored = coordinator.require_vault().store(request.text, exit_code=request.exit_code)
        fields, view = wire.store_answer(stored), lambda: rows.store_rows(stored)
    elif isinstance(request, requests.Retrieve):
        most = max(coordinator.allowance.ceiling.max_input_bytes, coordinator.allowance.ceiling.max_output_bytes)
        found = excerpt = coordinator.require_vault().retrieve(
            request.output_id, request.stream, request.lines, max_bytes=most
        )
        fields, view = wire.retrieve_answer(excerpt), lambda: rows.retrieve_rows(excerpt)
    elif isinstance(request, requests.Search):
        vault = coordinator.require_vault()
        found = matches = vault.search(request.query, output_id=request.output_id, limit=request.limit)
        fields, view = wire.search_answer(matches), lambda: rows.search_rows(matches)
    else:
        raise invalid(f"the {request.op} op is only for a client of `serve`")
    return {**fields, "rows": view()} if request.format == "rows" else fields, found
