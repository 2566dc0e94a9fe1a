"""The `batch` op: several labelled requests at once, and queries over what they give back."""

import heapq
import io
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from sandpool.concurrency.tasks import Offload, Task, Wait
from sandpool.concurrency.threads import NoThreadError
from sandpool.model.errors import SandpoolError
from sandpool.model.failure import CANCELLED
from sandpool.model.json_text import value_text
from sandpool.pool.scheduler import Scheduler
from sandpool.pool.state import Ticket
from sandpool.result import Result
from sandpool.rows.batch import BatchResult, Query, Step, StepHit
from sandpool.service.requests import Batch, Request
from sandpool.service.responses import Response
from sandpool.vault.chunks import cut
from sandpool.vault.matching import Phrase
from sandpool.vault.text import NOT_TEXT, is_text
from sandpool.vault.values import Excerpt, Matches

StartStep = Callable[[Request, Callable[[Response], None]], Ticket]

_MIN_CONCURRENCY = 8  # A pool with more workers than this runs a step on each.
_HITS = 20
_RANKED = 2000  # The matching lines of one step that are compared.


def run_steps(
    batch: Batch, ticket: Ticket, scheduler: Scheduler, start_step: StartStep, workers: int
) -> Task[BatchResult]:
    """Ends only once every step has, even if the batch is cancelled."""
    concurrency = min(len(batch.steps), max(_MIN_CONCURRENCY, workers))
    tickets: list[Ticket] = []
    responses: dict[int, Any] = {}  # by the step's index

    def record(index: int, response: Response) -> None:
        responses[index] = response
        ticket.wake()

    yield from scheduler.turn(ticket)
    while len(responses) < len(batch.steps) and not ticket.cancelled:
        if (index := len(tickets)) < min(len(batch.steps), len(responses) + concurrency):
            start = partial(start_step, batch.steps[index][1], partial(record, index))
            try:  # Starting a step checks its job, which takes long if its args are large.
                tickets.append((yield Offload(start)))
            except NoThreadError:
                tickets.append(start())
        else:
            yield Wait()
    for started in reversed(tickets):  # The queued come first, so that none of them starts. Those that ended ignore it.
        scheduler.cancel(started)
    while len(responses) < len(tickets):
        yield Wait()
    cancelled = not ticket.end()
    steps = [
        Step(index + 1, label, request.op, responses.get(index, CANCELLED))
        for index, (label, request) in enumerate(batch.steps)
    ]
    queries = [Query(text, failure=CANCELLED) for text in batch.queries]
    if queries and not cancelled:
        queries = yield Offload(lambda: [answer_query(text, steps) for text in batch.queries])
    return BatchResult(steps, queries, concurrency, cancelled)


def _texts(found: object) -> Iterator[tuple[str | None, str, int, bytes]]:
    """What a step gave back: the output that it can be retrieved from, the stream, the first line, and the bytes."""
    if isinstance(found, Result):
        kept = found.output_id if found.recoverability == "exact" else None
        yield kept, "stdout", 1, found.stdout_bytes
        yield kept, "value", 1, value_text(found.value_json, found.stdout_bytes) or b""
        yield kept, "stderr", 1, found.stderr_bytes
    elif isinstance(found, Excerpt):
        yield found.output_id, found.stream, found.first_line, found.data
    elif isinstance(found, Matches):
        yield from ((hit.output_id, hit.stream, hit.line, hit.text.encode()) for hit in found.hits)


def _hits(phrase: Phrase, step: Step) -> Iterator[tuple[int, StepHit]]:
    for output_id, stream, first, data in _texts(step.response):
        previous = None
        for chunk in cut(io.BytesIO(data), len(data)):
            for found in phrase.lines_in(chunk):
                if previous != (previous := found.line):  # a long line spans chunks, and is one hit
                    yield found.rank, StepHit(step, output_id, stream, first + found.line - 1, found.text)


def answer_query(text: str, steps: Sequence[Step]) -> Query:
    """Matches as the vault does, but in memory: so it needs no vault, and sees outputs that were not stored."""
    try:
        phrase = Phrase(text)
    except SandpoolError as error:
        return Query(text, failure=error.failure)
    # Within a rank the steps take turns, so that one long output cannot crowd out the others.
    ranked = (
        (rank, turn, hit) for step in steps for turn, (rank, hit) in enumerate(islice(_hits(phrase, step), _RANKED))
    )
    best = [hit for *_, hit in heapq.nsmallest(_HITS + 1, ranked, key=lambda entry: entry[:2])]
    warnings = [
        f"the output of step {step.number} {NOT_TEXT}, so matches in it may be missed"
        for step in steps
        if not all(is_text(data) for *_, data in _texts(step.response))
    ]
    return Query(text, best[:_HITS], len(best) > _HITS, warnings)
