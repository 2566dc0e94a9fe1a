"""The few functions that an engine may call. guests/host.h describes them from the other side."""

from typing import Protocol

from sandpool_workers import runtime
from sandpool_workers.engines.base import Part
from sandpool_workers.wire import buffer
from sandpool_workers.world import StillWorld, World

_MAX_WAIT_MS = 1e12


class CoordinatorLink(Protocol):
    """What a script can ask of the coordinator: its tools, a sleep, and the bytes of its files."""

    has_called: bool  # Whether this job has called a tool.

    def call(self, request: memoryview) -> None: ...

    def wait(self, milliseconds: float | None) -> bytes: ...

    def sleep(self, seconds: float) -> None: ...

    def read_file(self, part: int, offset: int, max_bytes: int) -> memoryview: ...


class Imports:
    """Answers an engine's imports. The sandbox keeps its attributes up to date for the job that is running."""

    coordinator: CoordinatorLink

    def __init__(self) -> None:
        self.heap = memoryview(b"")
        self.parts: list[Part] = []
        self.world: World = StillWorld()

    def define_in(self, host: runtime.Host) -> None:
        host.define("size", "i>I", lambda part: len(self.parts[part]))
        host.define("read", "iqII>I", self._read)
        host.define("now", "I>q", lambda clock: self.world.now(clock))
        host.define("random", "II>", lambda to, count: self.world.fill(self._range(to, count)))
        host.define("sleep", "q>", lambda nanoseconds: self._sleep(nanoseconds / 1e9))
        host.define("call", "II>", lambda at, count: self.coordinator.call(self._range(at, count)))
        host.define("wait", "d>I", self._wait)

    def _range(self, at: int, size: int) -> memoryview:
        """Returns a view of the guest's memory, after checking its bounds.

        Every address from the guest passes through here.
        """
        if at + size > len(self.heap):
            raise IndexError("an address outside its memory")
        return self.heap[at : at + size]

    def _read(self, part: int, offset: int, to: int, max_bytes: int) -> int:
        if part < buffer.FIRST_FILE:
            data = self.parts[part][offset : offset + max_bytes]
        else:
            data = self.coordinator.read_file(part, offset, max_bytes)
        self._range(to, len(data))[:] = data
        return len(data)

    def _sleep(self, seconds: float) -> None:
        if not self.world.skips_sleep:
            self.coordinator.sleep(max(0.0, seconds))

    def _wait(self, milliseconds: float) -> bool:
        """Returns whether tools have replied, as opposed to the time having passed. A negative time is no limit."""
        milliseconds = min(_MAX_WAIT_MS, milliseconds)
        if not self.coordinator.has_called:  # No reply can come, so this is a plain sleep.
            self._sleep(milliseconds / 1000)
            return False
        self.parts[buffer.Part.REPLIES] = replies = self.coordinator.wait(milliseconds if milliseconds >= 0 else None)
        self.world.count_wait()
        return bool(replies)
