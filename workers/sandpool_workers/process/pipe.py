"""A worker's end of its pipe to the coordinator, and the requests that it makes there in the middle of a job."""

import os
import time

from sandpool_workers.engines.base import Stop
from sandpool_workers.process.confinement import PIPE
from sandpool_workers.wire import frames, messages
from sandpool_workers.wire.buffer import WINDOW_BYTES

_ANY_SIZE = 1 << 62  # The coordinator is trusted, so its frames may have any size.
_LEAST_READ_BYTES = 1 << 16


class Pipe:
    """Sends and receives frames. To the sandbox it is the `CoordinatorLink`.

    Attributes:
        window: The part of the shared buffer into which the coordinator reads a file.
    """

    def __init__(self) -> None:
        self.window = memoryview(b"")
        self._reader = frames.FrameReader()
        self.begin_job(0, False)

    def begin_job(self, max_tool_bytes: int, reports_sleep: bool) -> None:
        self._max_tool_bytes, self._reports_sleep, self.has_called = max_tool_bytes, reports_sleep, False
        self._in_window = (0, 0, 0)  # The file's part, and where the bytes in the window start and end.

    def send(self, kind: int, payload: bytes = b"") -> None:
        self.write(frames.pack(kind, payload))

    def write(self, packed: bytes) -> None:
        data = memoryview(packed)
        while data:
            data = data[os.write(PIPE, data) :]

    def receive(self, *kinds: int) -> frames.Frame:
        """Waits for a frame of one of these kinds. The process ends if the coordinator has closed the pipe."""
        allowed = dict.fromkeys(kinds, _ANY_SIZE)
        while (frame := self._reader.take(allowed)) is None:
            if not (data := os.read(PIPE, 1 << 16)):
                os._exit(0)
            self._reader.feed(data)
        return frame

    def call(self, request: memoryview) -> None:
        if len(request) > self._max_tool_bytes + messages.CALL_ENVELOPE_BYTES:
            message = f"a tool call's arguments take {len(request)} bytes, above maxToolBytes ({self._max_tool_bytes})"
            raise Stop("tool_limit", message)
        self.has_called = True
        self.send(messages.CALL, bytes(request))

    def wait(self, milliseconds: float | None) -> bytes:
        """Returns the tools' replies, or empty bytes if this time passes first."""
        self.send(messages.WAIT, messages.encode(messages.Wait(milliseconds)))
        return self.receive(messages.REPLIES).payload

    def sleep(self, seconds: float) -> None:
        if self._reports_sleep and seconds >= messages.MIN_SLEEP_SECONDS:
            self.send(messages.SLEEP, messages.encode(messages.Sleep(seconds)))
            self.receive(messages.WAKE)
        else:
            time.sleep(seconds)

    def read_file(self, part: int, offset: int, max_bytes: int) -> memoryview:
        """Returns some of a file's bytes from this offset on. They are valid until the next call."""
        held, start, end = self._in_window
        if held != part or not start <= offset < end:
            # A script that reads straight through gets twice as much each time, and one that jumps about gets little.
            ahead = 2 * (end - start) if (held, end) == (part, offset) else 0
            count = min(WINDOW_BYTES, max(_LEAST_READ_BYTES, max_bytes, ahead))
            self.send(messages.READ, messages.encode(messages.Read(part, offset, count)))
            _, start, end = self._in_window = (part, offset, offset + int(self.receive(messages.FILLED).payload))
        return self.window[offset - start : min(end, offset + max_bytes) - start]
