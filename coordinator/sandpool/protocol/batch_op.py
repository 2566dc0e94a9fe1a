"""The `batch` op: several labelled requests at once, and queries over what they give back."""

import heapq
import io
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

import msgspec

from sandpool import threads
from sandpool.coordinator import Cancel
from sandpool.errors import SandpoolError
from sandpool.failure import internal_error
from sandpool.pool.outcome import CANCELLED
from sandpool.protocol import requests
from sandpool.protocol.answers import Answer, failure_answer, refusal_answer
from sandpool.result import Result, value_text
from sandpool.rows import failure_rows
from sandpool.rows.batch import Query, Step, StepHit, batch_rows
from sandpool.vault.chunks import cut
from sandpool.vault.matching import Phrase
from sandpool.vault.text import NOT_TEXT, is_text
from sandpool.vault.values import Excerpt, Matches

Report = Callable[[Answer, object], object]  # an answer, and what it was made from
_LEAST_AT_ONCE = 8  # steps; a pool with more workers takes one for each
_HITS = 20
_RANKED = 2000  # matching lines of one step that are compared


class BatchRun:
    """Gives exactly one answer, once every step has ended."""

    def __init__(
        self, request: requests.Batch, start_step: Callable[[requests.Request, Report], Cancel], workers: int
    ) -> None:
        self._request, self._start_step = request, start_step
        self._at_once = min(len(request.steps), max(_LEAST_AT_ONCE, workers))
        self._ended: queue.SimpleQueue[tuple[Step, Answer] | None] = queue.SimpleQueue()  # None is a cancel
        self._cancels: list[Cancel] = []
        self._lock = threading.Lock()
        self._cancelled = self._too_late = False

    def start(self, reply: Callable[[Answer], object]) -> Cancel:
        threads.start(lambda: reply(self._answer()))
        return self._cancel

    def _cancel(self) -> bool:
        with self._lock:
            if self._too_late or self._cancelled:
                return False
            self._cancelled = True
        self._ended.put(None)
        return True

    def _answer(self) -> Answer:
        try:
            return self._assemble(self._run_steps())
        except Exception as error:
            self._cancel_steps()
            failure = internal_error(error)
            rows = {"rows": failure_rows("batch", failure)} if self._request.format == "rows" else {}
            return failure_answer(self._request.id, failure) | rows

    def _cancel_steps(self) -> None:
        for cancel in reversed(self._cancels):  # the queued first, so that none of them starts
            cancel()

    def _run_steps(self) -> list[tuple[Step, Answer]]:
        steps, started = self._request.steps, 0
        ended: list[tuple[Step, Answer]] = []
        while len(ended) < len(steps):
            if started < len(steps) and started - len(ended) < self._at_once:
                started += 1
                self._begin(started, steps[started - 1])
            elif news := self._ended.get():
                ended.append(news)
            else:
                self._cancel_steps()
        with self._lock:
            self._too_late = True
        return sorted(ended, key=lambda pair: pair[0].number)

    def _begin(self, number: int, step: msgspec.Raw) -> None:
        head = requests.StepHead()
        try:
            head = requests.step_head(step)
            if not self._cancelled:
                self._cancels.append(self._start_step(requests.parse_step(step), partial(self._end, number, head)))
                return
            failure = CANCELLED
        except SandpoolError as error:
            failure = error.failure
        self._end(number, head, (refusal_answer if head.op == "derive" else failure_answer)(head.id, failure), failure)

    def _end(self, number: int, head: requests.StepHead, answer: Answer, found: object) -> None:
        self._ended.put((Step(number, head.label or str(number), head.op, found), answer))

    def _assemble(self, ended: list[tuple[Step, Answer]]) -> Answer:
        request, steps = self._request, [step for step, _ in ended]
        queries = [Query(text, failure=CANCELLED) if self._cancelled else _ask(text, steps) for text in request.queries]
        failed = sum(step.failure is not None for step in steps)
        answer: Answer = {"id": request.id, "toolStatus": "ok"}
        if self._cancelled:
            answer = failure_answer(request.id, CANCELLED)
        answer |= {"ok": len(steps) - failed, "failed": failed, "concurrency": self._at_once}
        answer["steps"] = [{"step": step.number, "label": step.label, "op": step.op, **own} for step, own in ended]
        answer["queries"] = [_query_answer(query) for query in queries]
        if request.format == "rows":
            answer["rows"] = batch_rows(steps, queries, self._at_once, self._cancelled)
        return answer


def _texts(found: object) -> Iterator[tuple[str | None, str, int, bytes]]:
    """What a step gave back: the output that it can be retrieved from, the stream, the first line, and the bytes."""
    if isinstance(found, Result):
        kept = found.output_id if found.recoverability == "exact" else None
        yield kept, "stdout", 1, found.stdout_bytes
        yield kept, "value", 1, value_text(found) or b""
        yield kept, "stderr", 1, found.stderr_bytes
    elif isinstance(found, Excerpt):
        yield found.output_id, found.stream, found.first_line, found.data
    elif isinstance(found, Matches):
        yield from ((hit.output_id, hit.stream, hit.line, hit.text.encode()) for hit in found.hits)


def _hits(phrase: Phrase, step: Step) -> Iterator[tuple[int, StepHit]]:
    for output_id, stream, first, data in _texts(step.found):
        previous = None
        for chunk in cut(io.BytesIO(data), len(data)):
            for found in phrase.lines_in(chunk):
                if previous != (previous := found.line):  # a long line spans chunks, and is one hit
                    yield found.rank, StepHit(step, output_id, stream, first + found.line - 1, found.text)


def _ask(text: str, steps: Sequence[Step]) -> Query:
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
        if not all(is_text(data) for *_, data in _texts(step.found))
    ]
    return Query(text, best[:_HITS], len(best) > _HITS, warnings)


def _query_answer(query: Query) -> Answer:
    hits = [
        {"step": hit.step.number, "label": hit.step.label}
        | ({"outputId": hit.output_id} if hit.output_id else {})
        | {"stream": hit.stream, "line": hit.line, "text": hit.text}
        for hit in query.hits
    ]
    answer: Answer = {"query": query.text, "status": query.status, "hits": hits, "more": query.more}
    if query.warnings:
        answer["warnings"] = query.warnings
    if query.failure:
        answer["failure"] = failure_answer(None, query.failure)["failure"]
    return answer
