"""Sees one job through on a worker: its deadline, its tool calls, and whatever the worker does instead.

These are tasks (see `concurrency/tasks.py`), so they yield wherever they would block.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

import msgspec

from sandpool.concurrency.tasks import MAX_INLINE_BYTES, Offload, Task, Wait
from sandpool.model.checked_job import CheckedJob
from sandpool.model.errors import ScriptError
from sandpool.model.failure import CANCELLED, Failure, execution_failure
from sandpool.model.usage import NO_USAGE, Usage
from sandpool.pool import keeping, sleeping
from sandpool.pool.budget import MAX_START_DELAY, Account, Budget
from sandpool.pool.frame import FRAME_SECONDS, JobFrame
from sandpool.pool.kill_log import log_end_of_worker
from sandpool.pool.meter import Meter, peak_memory
from sandpool.pool.outcome import Outcome, cut_short, finish_with, finished, records_done
from sandpool.pool.processes.group import OutOfDescriptorsError, Tries, WorkerGroup
from sandpool.pool.processes.shared_buffer import Written
from sandpool.pool.processes.worker import Worker
from sandpool.pool.recorder import Recorder
from sandpool.pool.scheduler import Scheduler
from sandpool.pool.state import Ticket
from sandpool.pool.tool_waits import ToolWaits
from sandpool.pool.watch import Watch, timeout
from sandpool.recordings.tape import TapeEndedError
from sandpool.sources.reader import Inputs
from sandpool_workers.wire import messages
from sandpool_workers.wire.frames import Frame, FrameError

T = TypeVar("T")

_ONLY_DONE = {messages.DONE: messages.MAX_REPORT_BYTES}
_DONE_OR_READ = {**_ONLY_DONE, messages.READ: messages.MAX_READ_BYTES}
# A job that takes this long may end in a kill, so a spare worker is made ready. A frame of jobs ends then too.
_SPARE_AFTER_SECONDS = FRAME_SECONDS
_START_POLL_SECONDS = 0.001
# The jobs that hold every worker may all be waiting for a nested job, so it cannot wait in the queue for one of them to
# end. It tries again now and then, without holding a slot in between, and then gives up.
_NESTED_RETRY_SECONDS, _NESTED_PATIENCE_SECONDS = 0.05, 5.0
# Sending its patches is not a script's own work, so each puts the deadline off by as long as it could take.
_LEAST_PATCH_BYTES_A_SECOND = 50e6
_AS_RECORDED = execution_failure("tape_ended", "")  # The recorder puts the earlier run's own failure in its place.
# The worker is killed with this, and the job's result in the log takes its place, unless the log is a lie.
_OVERTAKEN = execution_failure("worker_crashed", "the worker went on to another job while it ran the script")
_read_read = msgspec.json.Decoder(messages.Read).decode


def run(
    group: WorkerGroup,
    scheduler: Scheduler,
    ticket: Ticket,
    job: CheckedJob,
    inputs: Inputs,
    frame: JobFrame | None = None,
) -> Task[Outcome]:
    """Runs a job that has a slot. If a worker dies before the script has begun, the job moves to another.

    If the job is the first of a frame, this gives the outcome of the one that the frame is narrowed to.
    """
    tries = None
    while not ticket.cancelled:
        if ticket.worker is None or ticket.worker.process is None:
            tries = tries or Tries()
            yield from _get_worker(group, scheduler, ticket, tries)
        elif outcome := (yield from _Attempt(group, ticket.worker, scheduler, ticket, job, inputs, frame).run()):
            return outcome
        elif frame:
            (job, inputs), frame = frame.jobs[0], None
    return Outcome(failure=CANCELLED)


def _get_worker(group: WorkerGroup, scheduler: Scheduler, ticket: Ticket, tries: Tries) -> Task[None]:
    """Makes one try at giving the job a worker that is ready. Raises UnavailableError when there are no tries left."""
    try:
        yield Offload(partial(group.try_to_provide, ticket, tries))
    except OutOfDescriptorsError:
        if ticket.lane.nested:
            if time.monotonic() > tries.began + _NESTED_PATIENCE_SECONDS:
                raise tries.error(group.language) from None
            scheduler.hold(ticket)
            scheduler.pause(ticket)
            yield Wait(time.monotonic() + _NESTED_RETRY_SECONDS)
            scheduler.resume(ticket)
        elif not scheduler.return_to_queue(ticket):
            return
        tries.forgive()
        yield from scheduler.turn(ticket)


def _call(function: Callable[[], T], size: int) -> Task[T]:
    """Calls a function whose time grows with this many bytes, on another thread if they are many."""
    result: T = (yield Offload(function)) if size > MAX_INLINE_BYTES else function()
    return result


class _Attempt:
    """One job on one worker. EOFError, wherever it is raised here, means that the worker is dead or was interrupted."""

    def __init__(
        self,
        group: WorkerGroup,
        worker: Worker,
        scheduler: Scheduler,
        ticket: Ticket,
        job: CheckedJob,
        inputs: Inputs,
        frame: JobFrame | None,
    ) -> None:
        self._group, self._worker, self._scheduler, self._ticket, self._job = group, worker, scheduler, ticket, job
        self._heard = False  # Whether the worker has sent anything for this job, which shows that the script began.
        self._inputs, self._buffer = inputs, worker.buffer
        self._frame = frame  # It is None once it has been narrowed.
        self._sent = frame.jobs[: group.jobs_left(worker)] if frame else [(job, inputs)]
        self._jobs_before, self._seconds_before = 0, 0.0  # Those of the frame that the worker had done by then.
        self._allowed = _DONE_OR_READ if inputs.files.entries or group.packages else _ONLY_DONE
        self._keeper: keeping.Keeper | None = None
        self._waits: ToolWaits | None = None
        self._recorder = Recorder(job) if job.is_recorded else None
        self._meter, self._image_pages = Meter(worker), group.facts.image_pages
        if job.tenant is not None:
            self._allowed = {**self._allowed, messages.SLEEP: messages.MAX_WAIT_BYTES}
        if job.prepared:
            self._allowed = {**self._allowed, messages.DEDICATED: 0}
        if job.keep:
            self._keeper, self._allowed = keeping.Keeper(job), {**self._allowed, **keeping.FRAMES}
        if self._recorder and (job.toolbox or job.replay):
            self._waits = ToolWaits(job, worker, scheduler, ticket, self._recorder)
            call_bytes = job.bounds.max_tool_bytes + messages.CALL_ENVELOPE_BYTES
            self._allowed = {**self._allowed, messages.CALL: call_bytes, messages.WAIT: messages.MAX_WAIT_BYTES}

    def run(self) -> Task[Outcome | None]:
        """Gives None if the script never began. Either way, the ticket no longer has the worker afterwards."""
        job, ticket, budget = self._job, self._ticket, None
        try:
            if job.is_slow_to_send or (job.origin and self._is_slow_to_wake()):
                sent = yield Offload(self._begin)
            else:
                sent = self._begin()
            budget = Budget(job.bounds, sent)
            self._meter.start()
            report = yield from self._converse(budget)
            seconds = time.monotonic() - budget.sent
            usage = self._meter.usage(self._job, self._image_pages, seconds, budget.tool_seconds)
            if self._buffer.bytes_in_use() > MAX_INLINE_BYTES:
                outcome: Outcome = yield Offload(partial(self._finished, report))
            else:
                outcome = self._finished(report)
            self._group.release(ticket, seconds, self._jobs_before + 1)
            self._add_measures(outcome, seconds, usage)
        except (EOFError, FrameError, ScriptError, TapeEndedError) as trouble:
            return (yield from self._end_early(trouble, budget))
        finally:
            if self._waits:
                self._waits.calls.close()
        return outcome

    def _end_early(self, trouble: Exception, budget: Budget | None) -> Task[Outcome | None]:
        """Kills the worker, and gives what the job had printed by then."""
        worker, ticket, outcome = self._worker, self._ticket, None
        self._scheduler.forbid_preemption(ticket)  # Its turn need not be waited for, since it will not run again.
        worker.cpu_seconds()  # The count goes when the process does.
        worker.kill()
        with suppress(FrameError):
            self._narrow()
        if failure := self._failure(trouble):
            seconds = time.monotonic() - budget.sent if budget else 0.0
            if budget:
                budget.switch(Account.SCRIPT, time.monotonic())
                self._meter.read()
            usage = self._meter.usage(self._job, self._image_pages, seconds, budget.tool_seconds if budget else 0.0)
            outcome = yield from _call(partial(self._cut_short, failure), self._buffer.bytes_in_use())
            self._add_measures(outcome, seconds, usage)
        is_lost = isinstance(trouble, EOFError) and not ticket.cancelled
        self._group.discard(ticket, lost=is_lost, killed=not is_lost)
        if self._group.logs_kills and failure is not _OVERTAKEN:
            yield from log_end_of_worker(self._job, worker.pid, failure, is_lost)
        return outcome

    def _add_measures(self, outcome: Outcome, seconds: float, usage: Usage) -> None:
        outcome.pid, outcome.tool_calls = self._worker.pid, self._waits.calls.close() if self._waits else ()
        if outcome.usage is NO_USAGE:  # One that was overtaken has its measures from the log.
            outcome.seconds = max(0.0, seconds - self._seconds_before - self._ticket.preempted_seconds)
            outcome.usage = usage

    def _is_slow_to_wake(self) -> bool:
        assert self._job.origin is not None
        layer = self._job.origin.layer
        return layer is not None and layer.total > MAX_INLINE_BYTES and not self._worker.holds(layer.item)

    def _begin(self) -> float:
        if recorder := self._recorder:
            return self._worker.begin(self._sent, recorder.chance, recorder.clock)
        return self._worker.begin(self._sent)

    def _take_logged(self) -> list[Outcome]:
        """The outcomes of the jobs from the current one on that the worker has finished, and gone on from."""
        unanswered, outcomes = self._sent[self._jobs_before :], []
        logged = self._buffer.take_results(len(unanswered) - 1, self._job.bounds.max_output_bytes)
        for (job, _), result in zip(unanswered, logged, strict=False):
            outcomes.append(outcome := finished(job, result.report, result.written))
            memory = peak_memory(job, self._image_pages, result.pages)
            outcome.seconds, outcome.usage = result.seconds, Usage(result.cpu_seconds * 1000, memory)
        return outcomes

    def _narrow(self) -> None:
        """Narrows the frame, if there is one that has not been. A worker that lies about it fails its first job."""
        if (frame := self._frame) is None:
            return
        self._frame, done = None, []
        self._buffer.end_frame()
        try:
            done = self._take_logged()
        finally:
            frame.narrow(done)
        self._jobs_before, self._seconds_before = len(done), sum(outcome.seconds for outcome in done)
        self._job, self._inputs = frame.jobs[0]

    def _overtaken(self) -> Outcome | None:
        """The worker may have gone on from the current job just as its frame ended. Then that job is in the log.

        What the worker did next is dropped. That job was given back, and will be run again, which nothing can tell.
        """
        late = self._take_logged() if len(self._sent) > 1 else None
        return late[0] if late else None

    def _finished(self, report: bytes) -> Outcome:
        worker, job = self._worker, self._job
        clock = self._buffer.take_clock() if self._recorder else None
        overtaken, mark = self._overtaken(), self._buffer.mark() if job.has_records else None
        written = self._buffer.take_output(job.bounds.max_output_bytes)
        outcome = overtaken or (records_done(job, written, mark) if mark else finished(job, report, written))
        if self._waits and (value := self._waits.calls.finished_with):
            finish_with(job, outcome, value)
        if job.prepared and job.origin and job.origin.layer:
            worker.now_holds(job.origin.layer.item)
        elif self._keeper and (change := self._keeper.change):
            worker.now_holds(change)
            worker.is_dedicated |= change.kept.is_dedicated
            if not (outcome.failure and outcome.failure.reason in messages.LIMIT_REASONS):
                outcome.change = change
        if self._recorder:
            self._recorder.finish(outcome, False, self._inputs, self._waits.calls if self._waits else None, clock)
        return outcome

    def _cut_short(self, failure: Failure) -> Outcome:
        job, mark = self._job, self._buffer.mark()
        clock = self._buffer.take_clock() if self._recorder else None
        written = Written(*self._buffer.printed(job.bounds.max_output_bytes))
        outcome = cut_short(written, failure)
        with suppress(FrameError):  # The log is read last, so if the job is not there, the output was still its own.
            outcome = self._overtaken() or outcome
        if job.has_records and failure is not CANCELLED:
            return records_done(job, written, mark)
        if self._recorder:
            self._recorder.finish(outcome, True, self._inputs, self._waits.calls if self._waits else None, clock)
        return outcome

    def _failure(self, trouble: Exception) -> Failure | None:
        """Why the job ended, or None if its script never began, in which case it can be run on another worker."""
        if self._ticket.cancelled:
            return CANCELLED
        if isinstance(trouble, ScriptError):
            return trouble.failure
        if isinstance(trouble, TapeEndedError):
            return _AS_RECORDED
        if not (self._heard or self._buffer.started_at()):
            return None
        how = f"broke the protocol with {trouble}" if isinstance(trouble, FrameError) else "died"
        return execution_failure("worker_crashed", f"the worker {how} while it ran the script")

    def _converse(self, budget: Budget) -> Task[bytes]:
        """Answers the worker's requests until it sends its report, and gives that."""
        bounds = self._job.bounds
        patience = min(_SPARE_AFTER_SECONDS, bounds.max_cpu_ms / 1000)
        frame = yield from self._receive(min(budget.deadline, budget.sent + patience))
        if frame is not None and frame.kind == messages.DEDICATED:
            self._worker.is_dedicated, self._heard = True, False
            frame = yield from self._receive(min(budget.deadline, time.monotonic() + patience))
        self._narrow()
        if frame is None or frame.kind != messages.DONE:
            frame = yield from self._see_to_end(budget, (yield from self._confirm_start(budget, frame)))
        if self._worker.unread:  # It would be taken for the answer to the next job.
            raise FrameError("more after its report")
        return frame.payload

    def _see_to_end(self, budget: Budget, frame: Frame | None) -> Task[Frame]:
        """For a job that did not simply end at once. Gives its last frame."""
        watch = Watch(self._job, self._worker, self._scheduler, self._ticket, budget, self._meter)
        while (frame := frame or (yield from self._receive(watch.until))) is None or frame.kind != messages.DONE:
            # The job is done and the worker is on a later one, which must not hold up its answer. See `_overtaken`.
            if len(self._sent) > 1 and self._buffer.has_new_results():
                raise ScriptError(_OVERTAKEN)
            if frame:
                yield from self._serve(frame, budget, watch)
            # This follows a request too, or a worker that always has another ready would never meet its deadline.
            if time.monotonic() >= watch.until:
                yield from watch.look()
            frame = None
        if self._ticket.is_preemptible:
            yield from watch.hold_still()
        if time.monotonic() > budget.sent + _SPARE_AFTER_SECONDS:
            self._meter.read()
        return frame

    def _serve(self, request: Frame, budget: Budget, watch: Watch) -> Task[None]:
        if request.kind == messages.READ:
            yield from self._serve_read(request.payload)
        elif request.kind == messages.DEDICATED:
            self._worker.is_dedicated = True
        elif request.kind in keeping.FRAMES:
            assert self._keeper is not None
            self._keeper.take(request)
            budget.extend(len(request.payload) / _LEAST_PATCH_BYTES_A_SECOND)
        elif request.kind == messages.CALL:
            assert self._waits is not None  # No call is allowed without tools.
            yield from _call(partial(self._waits.calls.start, request.payload), len(request.payload))
        else:
            if self._ticket.live_output:
                yield from watch.pass_on_output()
            if self._ticket.is_preemptible or self._ticket.crowded_seconds:
                yield from watch.hold_still()
            yield from (self._serve_sleep if request.kind == messages.SLEEP else self._serve_wait)(request, budget)
            watch.let_go()

    def _serve_wait(self, request: Frame, budget: Budget) -> Task[None]:
        assert self._waits is not None  # Nor is a wait.
        return self._waits.serve(request.payload, budget)

    def _serve_sleep(self, request: Frame, budget: Budget) -> Task[None]:
        until = time.monotonic() + sleeping.seconds_asked(request.payload)
        self._group.add_spare()  # This worker stays taken, and the next job should not have to wait for a fork.
        if not (yield from sleeping.sleep(self._worker, self._scheduler, self._ticket, budget, until)):
            raise timeout(self._job)
        if self._worker.send(messages.WAKE, b""):
            raise FrameError("sleeps whose ends it does not take")

    def _serve_read(self, payload: bytes) -> Task[None]:
        """Reads a piece of a file for the worker. The time that this takes is the script's own."""
        try:
            read = _read_read(payload)
        except (ValueError, RecursionError):
            raise FrameError("a read that cannot be understood") from None
        if (file := self._inputs.files.get(read.part)) is None and self._group.packages:
            file = self._group.packages.files.get(read.part)
        if file is None or read.offset > len(file):
            raise FrameError("a read of bytes that the job was not given")
        count = min(read.count, len(file) - read.offset)
        if isinstance(file, bytes):
            self._buffer.fill_window(file, read.offset, count)
        else:
            yield Offload(partial(self._buffer.fill_window, file, read.offset, count))
        if self._worker.send(messages.FILLED, b"%d" % count):
            raise FrameError("reads whose answers it does not take")

    def _confirm_start(self, budget: Budget, frame: Frame | None) -> Task[Frame | None]:
        """Waits until the script is known to have begun, and gives it back the time until then.

        A worker that does not begin soon is stopped or stuck. It is treated as dead, however long its job may take.
        """
        if frame is None:
            self._group.add_spare()
        while frame is None and not self._buffer.started_at():
            if (now := time.monotonic()) >= budget.sent + MAX_START_DELAY:
                raise EOFError
            frame = yield from self._receive(now + _START_POLL_SECONDS)
        budget.script_began(self._buffer.started_at())
        return frame

    def _receive(self, until: float) -> Task[Frame | None]:
        """The worker's next frame, or None if the whole of it has not come by that time."""
        worker, is_late = self._worker, False
        while (frame := worker.unread.take(self._allowed)) is None:
            # Once the time has passed there is only one more read, so that a drip of bytes cannot put off a deadline.
            if is_late or not (yield Wait(until, worker.descriptor, False)):
                return None
            is_late = time.monotonic() >= until
            worker.read()
        self._heard = True
        return frame
