"""Writes down one attempt at a job, and holds a replay to the run that it repeats."""

import functools
import hashlib
import os
import time

from sandpool.model.checked_job import CheckedJob
from sandpool.model.failure import INTERRUPTIONS, SUSPENDED, execution_failure
from sandpool.model.job import EmptyPipe
from sandpool.model.limits import Bounds
from sandpool.pool.outcome import Outcome, whole_characters
from sandpool.recordings.format import Ending, Run, Waited
from sandpool.recordings.tape import Tape, diverged, learnt_size
from sandpool.sources.reader import Inputs
from sandpool.tools.calls import Calls
from sandpool_workers.wire.buffer import CLOCK_ENTRY, CLOCK_ROOM
from sandpool_workers.wire.messages import CLOCK_ORIGIN_NS, Chance

_ALL_WAITS = 1 << 62
# A replay that ends for one of these reasons was stopped by something other than the script, so it has not diverged.
_NOT_THE_SCRIPTS = (*INTERRUPTIONS, "file_changed", "session_limit", "replay_diverged")
_OTHER_OUTPUT = "its output, value or files are not the same"


def _digest(*parts: bytes) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8))
        digest.update(part)
    return digest.digest()


def _ending(outcome: Outcome, was_stopped: bool) -> Ending:
    """A failure's message and traceback are left out, since an upgrade may well word them differently."""
    failure, stdout, stderr = outcome.failure, outcome.stdout, outcome.stderr
    if failure is None:
        files = (part for name, data in sorted(outcome.files.items()) for part in (name.encode(), data))
        return Ending(_digest(stdout, stderr, outcome.value or b"", *files))
    if was_stopped:
        return Ending(_digest(stdout, stderr), failure.reason, None, failure.message, len(stdout), len(stderr))
    return Ending(_digest(stdout), failure.reason, failure.type)


@functools.lru_cache(maxsize=16)
def _shared_limits(bounds: Bounds) -> dict[str, int]:
    """Most cells have the same limits, so their recordings share one dict."""
    return bounds._asdict()


def _monotonic_start(job: CheckedJob) -> int:
    """A prepared script has the host's own clock, since those of its calls that are not recorded go on from there."""
    if job.origin is None:
        return CLOCK_ORIGIN_NS
    return job.origin.started_ns if job.cell else time.monotonic_ns()


class Recorder:
    """One attempt's recorder.

    Attributes:
        chance: What decides the job's random bytes and its clocks.
        clock: The log of the earlier run's clock, which the worker reads back first.
    """

    def __init__(self, job: CheckedJob) -> None:
        self._job = job
        self._earlier = earlier = job.replay.run if job.replay else None
        self.tape = Tape(job.bounds.max_recording_bytes, earlier)
        if job.replay and earlier:
            self.clock, self._wall_skew_ns = earlier.clock, earlier.wall_skew_ns
            self.chance = Chance(earlier.seed, earlier.started_ns, earlier.wall_lead_ns)
            self.chance.clock_entries, self.chance.waits_to_skip = len(earlier.clock) // CLOCK_ENTRY.size, _ALL_WAITS
            if job.replay.answers is not None:  # Time has passed since, and the script is to see that.
                self.chance.wall_skew_ns = earlier.wall_skew_ns
                self.chance.waits_to_skip = 1 + sum(isinstance(event, Waited) for event in earlier.events)
            return
        started, wall = _monotonic_start(job), time.time_ns()
        self.clock, self._wall_skew_ns = b"", 0 if job.now_ns is None else job.now_ns - wall
        self.chance = Chance(job.seed or os.urandom(32), started, wall + self._wall_skew_ns - started)
        if job.now_ns is None:
            self.chance.wall_skew_ns = 0

    def check_output_so_far(self, stdout: bytes, stderr: bytes) -> None:
        """Raises ScriptError unless a resumed job has printed just what it had when it was suspended."""
        assert self._earlier is not None
        if _digest(whole_characters(stdout), whole_characters(stderr)) != self._earlier.ending.output:
            raise diverged("what it printed before it was suspended is not the same")

    def finish(
        self, outcome: Outcome, was_stopped: bool, inputs: Inputs, calls: Calls | None, clock: bytes | None
    ) -> None:
        """Gives the outcome its run, if anything needs that. `clock` is None if its log overflowed."""
        job, earlier = self._job, self._earlier
        if earlier and not (calls and calls.is_live):
            self._check_replay(outcome, was_stopped, earlier)
        elif job.record or job.keep or outcome.failure is SUSPENDED:
            outcome.run = run = self._run(outcome, was_stopped, inputs)
            if calls and outcome.failure is SUSPENDED:
                run.held, run.pending = calls.held(), calls.pending()
            self._add_events(run, clock)
            if run.outgrew and outcome.failure is SUSPENDED:
                outcome.fail(execution_failure("recording_limit", f"the job cannot be suspended, since {run.outgrew}"))
                run.ending = _ending(outcome, True)
            outcome.pending = tuple(run.pending)

    def _run(self, outcome: Outcome, was_stopped: bool, inputs: Inputs) -> Run:
        job, chance = self._job, self.chance
        run = Run(
            language=job.dialect,
            script=job.script,
            limits=_shared_limits(job.bounds),
            seed=chance.seed,
            started_ns=chance.started_ns,
            wall_lead_ns=chance.wall_lead_ns,
            wall_skew_ns=self._wall_skew_ns,
            ending=_ending(outcome, was_stopped),
            sources=inputs.sources,
            empty_pipes=[alias for alias, source in job.sources.items() if type(source) is EmptyPipe],
            args=job.args,
            flags=list(job.given_flags),
            tools=job.tool_names,
            functions=job.function_names,
            cell=job.cell,
            variables=job.variables,
            file_count=len(inputs.files.entries),
            entry=job.entry,
        )
        if job.prepared:  # The run that prepared the script has all that its calls share.
            run.script, run.args, run.arguments = b"", b"{}", job.arguments
            run.sources = {} if job.entry else {"input": inputs.sources["input"]}
        return run

    def _add_events(self, run: Run, clock: bytes | None) -> None:
        max_bytes = self._job.bounds.max_recording_bytes
        if clock is None:
            run.outgrew = f"it read the clock in more than {CLOCK_ROOM // CLOCK_ENTRY.size} different milliseconds"
        elif self.tape.size + len(clock) + learnt_size(run) > max_bytes:
            advice = "the pool's owner can raise that with --max-recording-bytes"
            run.outgrew = f"its recording passed maxRecordingBytes ({max_bytes}); {advice}"
        else:
            run.clock, run.events = clock, self.tape.events
            return
        run.held, run.pending = [], []

    def _check_replay(self, outcome: Outcome, was_stopped: bool, earlier: Run) -> None:
        """Makes the outcome the earlier run's, or else a failure. It must never be a success that differs."""
        assert self._job.replay is not None
        reason, ending = outcome.failure and outcome.failure.reason, earlier.ending
        is_resume = self._job.replay.answers is not None
        if ending.stopped_because is not None and not is_resume and reason not in ("replay_diverged", "cancelled"):
            if not self.tape.has_unread() and self._cut_to(ending, outcome):
                outcome.run, outcome.pending = earlier, tuple(earlier.pending)
                return
        elif not (was_stopped or is_resume) and _ending(outcome, False) == ending and not self.tape.has_unread():
            outcome.run = earlier
            return
        if reason in _NOT_THE_SCRIPTS:
            return
        if reason == "tape_ended":
            how = _OTHER_OUTPUT
        elif outcome.failure and reason != ending.reason:
            how = f"it failed where the recorded run did not: {outcome.failure.message}"
        elif ending.reason and reason != ending.reason:
            how = f"it succeeded, where the recorded run ended with {ending.reason}"
        else:
            how = _OTHER_OUTPUT
        outcome.fail(diverged(how).failure)

    @staticmethod
    def _cut_to(ending: Ending, outcome: Outcome) -> bool:
        """Ends the outcome where the earlier run was stopped, if it printed the same until there.

        A replay may get further than that before it is stopped, since it skips sleeps.
        """
        assert ending.reason is not None and ending.stopped_because is not None
        stdout, stderr = outcome.stdout[: ending.stdout_bytes], outcome.stderr[: ending.stderr_bytes]
        if _digest(stdout, stderr) != ending.output:
            return False
        outcome.stdout, outcome.stderr = stdout, stderr
        outcome.fail(execution_failure(ending.reason, ending.stopped_because))
        return True
