"""The rows of each kind of response."""

from sandpool import rows
from sandpool.model.failure import Failure
from sandpool.model.limits import LIMITS, wire_name
from sandpool.model.row_budget import DEFAULT_ROW_BYTES
from sandpool.result import Result
from sandpool.rows.batch import BatchResult, batch_rows
from sandpool.rows.builder import Rows
from sandpool.rows.sessions import dump_rows, opened_rows, release_rows
from sandpool.rows.views import add_derive
from sandpool.service.responses import Response
from sandpool.service.status import StatusReport
from sandpool.vault.values import Excerpt, Matches, Stored
from sandpool.wire.client import Handle
from sandpool.wire.messages import Message, RunMessage, ScriptMessage


def rows_of(message: Message, response: "Response | Handle") -> str:
    budget = message.max_row_bytes or DEFAULT_ROW_BYTES
    match response:
        case Failure() if isinstance(message, RunMessage):
            language = message.operation.language if isinstance(message, ScriptMessage) else None
            return Result(language=language or "", status=response.status, failure=response).rows(budget)
        case Failure():
            return rows.failure_rows(message.op, response, budget)
        case Result():
            return response.rows(budget)
        case Handle(loading=Result() as loading):
            add_derive(shown := Rows(budget), loading, f"{response.kind}={response.id}")
            return shown.render()
        case Handle():
            label = f"{response.kind}={response.id}"
            return opened_rows(message.op, label, response.held.dialect, response.pending(), budget)
        case bytes():
            return dump_rows(len(response))
        case bool():
            return release_rows(response)
        case Stored():
            return rows.store_rows(response)
        case Excerpt():
            return rows.retrieve_rows(response, budget)
        case Matches():
            return rows.search_rows(response, budget)
        case BatchResult():
            return batch_rows(response, message.max_row_bytes)
        case StatusReport():
            return _status_rows(response)
    raise TypeError(f"{type(response).__name__} has no rows")


def _status_rows(report: StatusReport) -> str:
    """Returns the status without what a model has no use for: host paths, process ids and the limits on tools."""
    shown, pool = Rows(), report.pool
    shown.keep("status", "success", f"execution={report.execution_status}", f"network={report.network}")
    for language in report.available_languages:
        shown.keep("lang", language, "available")
    for language, why in report.unavailable_languages.items():
        shown.note("lang", language, "unavailable", why)
    shown.note("confinement", report.confinement.status, report.confinement.message)
    shown.keep("pool", f"workers={pool.workers}", f"running={pool.running}", f"queued={pool.queued}")
    for name in (wire_name(name) for name, limit in LIMITS.items() if not limit.for_tools):
        if report.limits[name] is not None:
            shown.keep("limit", name, report.limits[name], f"max={report.max_limits[name]}")
    return shown.render()
