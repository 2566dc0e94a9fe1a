"""The rows of a batch: its queries' hits, then each step, all within one budget."""

from collections.abc import Sequence
from typing import NamedTuple

from sandpool.model.failure import Failure
from sandpool.model.row_budget import DEFAULT_ROW_BYTES
from sandpool.rows.builder import Rows
from sandpool.rows.views import Derived, add_derive, add_excerpt, add_failure
from sandpool.vault.values import Excerpt, Matches

# This is added to the default budget for each step and query, whose fixed rows would otherwise use it up.
_BYTES_PER_PART = 512
_HITS_SHOWN = 5


class Step(NamedTuple):
    """A step that has ended."""

    number: int
    label: str
    op: str
    response: Derived | Excerpt | Matches | Failure

    @property
    def failure(self) -> Failure | None:
        """Why the step failed, if it did. A derive whose output could not be stored still counts as a success."""
        if isinstance(self.response, Failure):
            return self.response
        if isinstance(self.response, Excerpt | Matches) or self.response.status == "success":
            return None
        return self.response.failure


class StepHit(NamedTuple):
    """A line of a step's output that matches a query. `output_id` is set only if the line can be retrieved."""

    step: Step
    output_id: str | None
    stream: str
    line: int
    text: str


class Query(NamedTuple):
    text: str
    hits: Sequence[StepHit] = ()
    more: bool = False
    warnings: Sequence[str] = ()
    failure: Failure | None = None

    @property
    def status(self) -> str:
        return "failed" if self.failure else "answered" if self.hits else "unanswered"


class BatchResult(NamedTuple):
    steps: Sequence[Step]
    queries: Sequence[Query]
    concurrency: int  # How many steps ran at once.
    cancelled: bool

    @property
    def failed(self) -> int:
        return sum(step.failure is not None for step in self.steps)


def _omit_hits(rows: Rows, count: int) -> None:
    if count > _HITS_SHOWN:
        rows.keep("omit", "hits", f"{count - _HITS_SHOWN} of {count}")


def _add_query(rows: Rows, query: Query) -> None:
    rows.keep("q", query.status, query.text[:100], f"hits={len(query.hits)}", *["more"] * query.more)
    add_failure(rows, query.failure)
    for warning in query.warnings:
        rows.note("w", warning)
    under = None
    for hit in query.hits[:_HITS_SHOWN]:
        if under != (under := (hit.step.number, hit.output_id)):
            rows.keep("in", hit.output_id or "-", f"step={hit.step.number}")
        rows.note("h", f"{hit.stream}:{hit.line}", hit.text)
    _omit_hits(rows, len(query.hits))


def _add_matches(rows: Rows, matches: Matches) -> None:
    for warning in matches.warnings:
        rows.note("w", warning)
    under = None
    for hit in matches.hits[:_HITS_SHOWN]:
        if under != (under := hit.output_id):
            rows.keep("in", hit.output_id)
        rows.note("h", f"{hit.stream}:{hit.line}", hit.text)
    _omit_hits(rows, len(matches.hits))


def _add_step(rows: Rows, step: Step, sharing: int) -> None:
    leading, found = ("step", step.number, step.label, step.op[:40]), step.response
    if isinstance(found, Excerpt):
        rows.keep(*leading, "ok", f"lines={found.total_lines}", f"raw={found.output_id}")
        add_excerpt(rows, found)
    elif isinstance(found, Matches):
        rows.keep(*leading, "ok", f"hits={len(found.hits)}", *["more"] * found.more)
        _add_matches(rows, found)
    else:
        rows.keep(*leading, *(("failed", step.failure.reason) if step.failure else ("ok", "success")))
        if isinstance(found, Failure):
            add_failure(rows, found)
        else:
            add_derive(rows, found, f"step={step.number}", sharing=sharing)


def batch_rows(result: BatchResult, max_bytes: int | None = None) -> str:
    steps, queries, concurrency, cancelled = result
    rows = Rows(max_bytes or DEFAULT_ROW_BYTES + _BYTES_PER_PART * (len(steps) + len(queries)))
    failed = result.failed
    counts = (f"steps={len(steps)}", f"ok={len(steps) - failed}", f"failed={failed}", f"c={concurrency}")
    rows.keep("batch", "cancelled" if cancelled else "routed", *counts)
    for query in queries:
        _add_query(rows, query)
    for step in steps:
        _add_step(rows, step, len(steps))
    rows.keep("details", "steps+queries" if queries else "steps")
    return rows.render()
