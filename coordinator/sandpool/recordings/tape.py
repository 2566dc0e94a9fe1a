"""The tool calls and waits of one run, in order: read back from an earlier run, and then written down."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from sandpool.model.errors import ScriptError
from sandpool.model.failure import execution_failure
from sandpool.model.tools import PendingAnswer
from sandpool.recordings.format import Called, Event, File, Reply, Run, Waited

_BYTES_PER_EVENT = 192  # About what one takes in memory, which is more than it takes when stored.
_BYTES_PER_RUN, _BYTES_PER_CHARACTER = 1024, 3


class Replay(NamedTuple):
    """An earlier run that a job must repeat."""

    run: Run
    # The answers to its pending calls, by their numbers. With None it is only replayed, and no tool is ever called.
    answers: dict[int, PendingAnswer] | None = None
    files: Sequence[File] = ()  # Those that it was given, unless its session has them.
    packages: str = ""  # The hash of the packages that it ran with.


class TapeEndedError(Exception):
    """A replay has come as far as the earlier run did before that was stopped."""


def diverged(how: str) -> ScriptError:
    return ScriptError(execution_failure("replay_diverged", f"the replay departed from its recording: {how}"))


def call_event(name: str, args: bytes, keywords: bytes) -> Called:
    digest = hashlib.sha256(args)
    digest.update(keywords)
    return Called(name, digest.digest())


def size_of(replies: list[Reply]) -> int:
    errors = (len(reply.error_type) + len(reply.error_message) for reply in replies if reply.value is None)
    return sum(_BYTES_PER_EVENT + len(reply.value or b"") for reply in replies) + _BYTES_PER_CHARACTER * sum(errors)


def _event_size(event: Event) -> int:
    return _BYTES_PER_EVENT + (size_of(event.replies) if isinstance(event, Waited) else 0)


def input_size(run: Run) -> int:
    """The bytes of a run that count against `max_input_bytes`."""
    args = len(run.args) if run.args != b"{}" else 0
    return sum(map(len, run.sources.values())) + args + len(run.variables or b"") + len(run.arguments)


def learnt_size(run: Run) -> int:
    """The bytes of a run that count against `max_recording_bytes`."""
    pending = sum(_BYTES_PER_EVENT + len(call.args) + len(call.kwargs) + len(call.payload) for call in run.pending)
    return len(run.clock) + sum(map(_event_size, run.events)) + size_of(run.held) + pending


def memory_size(run: Run) -> int:
    """About how much memory a run takes."""
    names = _BYTES_PER_EVENT * len(run.sources) + sum(map(len, run.tools))
    return _BYTES_PER_RUN + len(run.script) + names + input_size(run) + learnt_size(run)


class Tape:
    """Records a run's events, and checks them against those of an earlier run, if there is one.

    Past `max_bytes` it drops them all and only counts their size, so that a long job takes no more memory.
    """

    def __init__(self, max_bytes: int, earlier: Run | None = None) -> None:
        self.events: list[Event] = []
        self.size = 0
        self._max_bytes, self._earlier = max_bytes, earlier
        self._unread = iter(earlier.events if earlier else ())

    def add(self, event: Event) -> None:
        self.size += _event_size(event)
        if self.size <= self._max_bytes:
            self.events.append(event)
        elif self.events:
            self.events = []

    def expect_call(self, call: Called) -> None:
        """Raises unless the earlier run made this same call next."""
        recorded = next(self._unread, None)
        if recorded == call:
            return
        if recorded is None:
            self._end_of_tape(f"it called {call.name}, where the recorded run made no more calls", may_be_waiting=False)
        if isinstance(recorded, Called) and recorded.name == call.name:
            raise diverged(f"it called {call.name} with other arguments")
        instead = f"called {recorded.name}" if isinstance(recorded, Called) else "waited"
        raise diverged(f"it called {call.name}, where the recorded run {instead}")

    def expect_wait(self) -> list[Reply] | None:
        """Returns what the earlier run was given at its next wait, or None if this is where it was suspended."""
        recorded = next(self._unread, None)
        if isinstance(recorded, Called):
            raise diverged(f"it waited, where the recorded run called {recorded.name}")
        if recorded is None:
            self._end_of_tape("it waited, where the recorded run had ended", may_be_waiting=True)
            return None
        return recorded.replies

    def has_unread(self) -> bool:
        return next(self._unread, None) is not None

    def _end_of_tape(self, how: str, may_be_waiting: bool) -> None:
        assert self._earlier is not None
        if self._earlier.pending:
            if not may_be_waiting:
                raise diverged(how)
        elif self._earlier.ending.stopped_because is None:
            raise diverged(how)
        else:
            raise TapeEndedError
