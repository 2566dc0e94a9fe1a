"""Sees one job through on a worker: its deadline, its tool calls, and whatever the worker does instead."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import orjson

from sandpool.errors import ScriptError
from sandpool.limits import Bounds
from sandpool.pool.crew import Crew
from sandpool.pool.outcome import CANCELLED, Outcome, cut_short, failed, finished
from sandpool.pool.scheduler import Scheduler, Ticket
from sandpool.pool.worker import Worker, Written
from sandpool.tools.calls import Calls, Toolbox
from sandpool_workers import frames
from sandpool_workers.buffer import WASM_PAGE
from sandpool_workers.frames import FrameError

# A worker may still be cleaning up after its last job. That is not the script's time; but the worker is the one to say
# when the script began, so this is the most that it is believed.
_MOST_DELAY_SECONDS = 1.0
_ONLY_DONE = {frames.DONE: frames.MOST_REPORT_BYTES}
_LONG_JOB_SECONDS = 0.01
_KEEP_SLOT_SECONDS = 0.002  # a tool that answers this soon is not worth starting another job for
_CHECK_WORKER_SECONDS = 0.1


class Task(NamedTuple):
    parts: Sequence[bytes]
    flags: Sequence[str]
    bounds: Bounds
    toolbox: Toolbox | None = None


def run(crew: Crew, scheduler: Scheduler, ticket: Ticket, task: Task) -> Outcome:
    """A worker that dies before the script starts costs the job nothing: it moves to another."""
    try:
        for worker in crew.workers(ticket):
            attempt = _Attempt(crew, worker, scheduler, ticket, task)
            outcome = attempt.outcome()
            ticket.watch(None)
            if attempt.reusable and not ticket.cancelled:
                crew.give_back(worker, attempt.seconds)
            else:
                crew.discard(worker, lost=attempt.died and not ticket.cancelled)
            if outcome is not None:
                return outcome
    except BaseException:  # Ctrl-C can come at any point above, even between one owner of the worker and the next
        ticket.watch(None)
        crew.abandon(ticket)
        raise
    raise AssertionError("a crew raises when it has no more workers")


class _Attempt:
    def __init__(self, crew: Crew, worker: Worker, scheduler: Scheduler, ticket: Ticket, task: Task) -> None:
        self._crew, self._language, self._worker, self._task = crew, crew.language, worker, task
        self._scheduler, self._ticket = scheduler, ticket
        self._calls = Calls(task.toolbox, task.bounds) if task.toolbox else None
        self._sent = self._deadline = self._waited = self.seconds = 0.0
        self._heard = self.reusable = self.died = False

    def outcome(self) -> Outcome | None:
        """None if the script never started."""
        worker, bounds = self._worker, self._task.bounds
        try:
            report = self._converse()
            self.seconds = time.monotonic() - self._sent
            outcome = finished(self._language, report, worker.written(bounds.max_output_bytes), bounds)
            self.reusable = True
        except (EOFError, FrameError, ScriptError) as trouble:
            worker.kill()
            self.died = isinstance(trouble, EOFError)
            self.seconds = time.monotonic() - self._sent if self._sent else 0.0
            if (stopped := self._stopped(trouble)) is None:
                return None
            outcome = stopped
        finally:
            made = self._calls.close() if self._calls else ()
        return Outcome(*outcome[:5], self.seconds, made, worker.process.pid if worker.process else None)

    def _stopped(self, trouble: Exception) -> Outcome | None:
        if self._ticket.cancelled:
            failure = CANCELLED
        elif isinstance(trouble, ScriptError):
            failure = trouble.failure
        elif self._heard or self._worker.started_at():
            how = f"broke the protocol with {trouble}" if isinstance(trouble, FrameError) else "died"
            failure = failed("worker_crashed", f"the worker {how} while it ran the script")
        else:
            return None
        try:
            return cut_short(self._worker.written(self._task.bounds.max_output_bytes), failure)
        except FrameError:
            return cut_short(Written(b"", b"", b"", False), failure)

    def _interrupt(self) -> None:
        self._worker.interrupt()
        if self._calls:
            self._calls.wake()

    def _converse(self) -> bytes:
        """Gives the worker's report."""
        worker, (parts, flags, bounds, _) = self._worker, self._task
        if not self._ticket.watch(self._interrupt):
            raise EOFError
        pages = bounds.max_memory_bytes // WASM_PAGE
        request = orjson.dumps((bounds.max_output_bytes, pages, bounds.max_tool_bytes, flags, [len(p) for p in parts]))
        worker.begin(parts, request, time.monotonic() + _MOST_DELAY_SECONDS)
        self._sent = time.monotonic()
        self._deadline = self._sent + bounds.timeout_ms / 1000
        allowed = _ONLY_DONE
        if self._calls:
            allowed = {**allowed, frames.CALL: bounds.max_tool_bytes + frames.CALL_ENVELOPE_BYTES, frames.WAIT: 64}
        delay_granted = False
        frame = worker.receive(min(self._deadline, self._sent + _LONG_JOB_SECONDS), allowed)
        if frame is None:
            self._crew.add_spare()  # this one may end in a kill
        while True:
            # A worker that has not begun in this long is stopped or stuck, however long its job may take.
            look_at = self._deadline if delay_granted else min(self._deadline, self._sent + _MOST_DELAY_SECONDS)
            if frame := frame or worker.receive(look_at, allowed):
                self._heard = True
                if frame[0] == frames.DONE:
                    if worker.unread:  # which would be taken for the next job's answer
                        raise FrameError("more after its report")
                    return frame[1]
                self._serve_tools(*frame)
                frame = None
                if time.monotonic() < self._deadline:
                    continue
            if delay_granted:
                raise self._timeout()
            if (started := worker.started_at()) or self._heard:
                delay_granted = True
                self._deadline += min(_MOST_DELAY_SECONDS, started - self._sent) if started > self._sent else 0.0
            elif time.monotonic() >= self._sent + _MOST_DELAY_SECONDS:
                raise EOFError
            else:
                time.sleep(0.001)

    def _timeout(self) -> ScriptError:
        limit = self._task.bounds.timeout_ms
        return ScriptError(failed("timeout", f"Script derive {self._language} timed out after {limit} ms (timeoutMs)."))

    def _serve_tools(self, kind: int, payload: bytes) -> None:
        calls = self._calls
        if calls is None:
            raise FrameError("a tool call from a job without tools")
        if kind == frames.CALL:
            calls.start(payload)
            return
        began = time.monotonic()
        try:
            milliseconds = float(payload)
        except ValueError:
            raise FrameError("a wait that cannot be read") from None
        timer = began + milliseconds / 1000 if milliseconds >= 0 else float("inf")
        if calls.outstanding:
            self._wait_for_tools(calls, began, timer)
        else:
            self._wait(calls, min(timer, self._deadline))  # a plain sleep, on the script's own clock
            if timer > self._deadline:
                return
        self._worker.send(frames.RESUME, calls.replies(), self._deadline)

    def _wait(self, calls: Calls, until: float) -> bool:
        """Whether a reply came in time."""
        while not calls.wait(min(until - time.monotonic(), _CHECK_WORKER_SECONDS)):
            if not self._worker.silent():
                raise EOFError
            if time.monotonic() >= until:
                return False
        return True

    def _wait_for_tools(self, calls: Calls, began: float, timer: float) -> None:
        """The script's clock stops meanwhile, and its slot goes to another job."""
        bounds, ticket = self._task.bounds, self._ticket
        give_up = began + bounds.tool_timeout_ms / 1000 - self._waited
        until = min(timer, give_up)
        answered = self._wait(calls, min(until, began + _KEEP_SLOT_SECONDS))
        if not answered and time.monotonic() < until:
            self._scheduler.pause(ticket)
            answered = self._wait(calls, until)
        if not answered and give_up <= timer:
            message = f"the script waited for tools for longer than toolTimeoutMs ({bounds.tool_timeout_ms})"
            raise ScriptError(failed("tool_limit", message))
        self._waited += time.monotonic() - began
        hard_deadline = self._sent + (bounds.timeout_ms + bounds.tool_timeout_ms) / 1000
        if not ticket.has_slot:
            self._scheduler.wait_for_slot(ticket, min(max(0.0, hard_deadline - time.monotonic()), 1e9))
            if not ticket.has_slot:
                raise self._timeout()
        self._deadline = min(self._deadline + time.monotonic() - began, hard_deadline)
