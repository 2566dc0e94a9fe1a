"""A worker's life: confine itself, say hello, then run each job and clean up after it."""

import fcntl
import os
import time
from collections.abc import Callable
from typing import NoReturn

import msgspec

from sandpool_workers.engines.base import JobInput, Stop
from sandpool_workers.process import confinement
from sandpool_workers.process.confinement import LIFELINE, PAGEMAP, PIPE
from sandpool_workers.process.lifeline import Lifeline
from sandpool_workers.sandbox import Sandbox
from sandpool_workers.wire import frames, messages
from sandpool_workers.wire.buffer import Layout

_ANY_SIZE = 1 << 62  # The coordinator is trusted, so its frames may have any size.
_MAX_WAIT_MS = 1e12
_DESCRIPTOR_LIMIT = 64  # The fork server inherits no descriptors and opens only a few, so all of them are below this.
_read_run = msgspec.json.Decoder(messages.Run).decode


class _Pipe:
    """This worker's end of its pipe to the coordinator. It is the sandbox's `ToolLine`."""

    def __init__(self) -> None:
        self._reader = frames.FrameReader()
        self._max_tool_bytes = 0
        self._has_called = False

    def begin_job(self, max_tool_bytes: int) -> None:
        self._max_tool_bytes, self._has_called = max_tool_bytes, False

    def send(self, kind: int, payload: bytes = b"") -> None:
        data = memoryview(frames.pack(kind, payload))
        while data:
            data = data[os.write(PIPE, data) :]

    def receive(self, kind: int) -> bytes:
        """Waits for a frame of this kind. The process ends if the coordinator has closed the pipe."""
        while (frame := self._reader.take({kind: _ANY_SIZE})) is None:
            if not (data := os.read(PIPE, 1 << 16)):
                os._exit(0)
            self._reader.feed(data)
        return frame.payload

    def call(self, request: memoryview) -> None:
        if len(request) > self._max_tool_bytes + messages.CALL_ENVELOPE_BYTES:
            message = f"a tool call's arguments take {len(request)} bytes, above maxToolBytes ({self._max_tool_bytes})"
            raise Stop("tool_limit", message)
        self._has_called = True
        self.send(messages.CALL, bytes(request))

    def wait(self, milliseconds: float) -> bytes:
        """Returns the tools' replies, or empty bytes if the time passes first. A negative time means no timeout."""
        milliseconds = min(_MAX_WAIT_MS, milliseconds)
        if not self._has_called:  # No reply can come, so the coordinator need not be involved.
            time.sleep(max(0.0, milliseconds) / 1000)
            return b""
        self.send(messages.WAIT, messages.encode(messages.Wait(milliseconds if milliseconds >= 0 else None)))
        return self.receive(messages.REPLIES)


def _keep_only(pipe_fd: int, lifeline_fd: int | None) -> None:
    """Move these descriptors to their fixed numbers, and close all the others."""
    if lifeline_fd is not None:
        # Move it first, since it may have the number that the pipe needs.
        lifeline_fd = fcntl.fcntl(lifeline_fd, fcntl.F_DUPFD, LIFELINE)
    os.dup2(pipe_fd, PIPE)
    if lifeline_fd is not None:
        os.dup2(lifeline_fd, LIFELINE)
    os.closerange(0, PIPE)
    os.closerange(PIPE + 1, LIFELINE)
    os.closerange(LIFELINE if lifeline_fd is None else LIFELINE + 1, _DESCRIPTOR_LIMIT)


def serve(
    sandbox: Sandbox,
    pipe_fd: int,
    buffer_fd: int,
    layout: Layout,
    confine: Callable[[], None] | None,
    lifeline: Lifeline,
) -> NoReturn:
    pipe, pid = _Pipe(), os.getpid()
    try:
        lifeline_fd = lifeline.attach()
        inputs = sandbox.attach(buffer_fd, layout, pipe)
        _keep_only(pipe_fd, lifeline_fd)
        pipe_fd = PIPE
        sandbox.snapshot.track_writes(PAGEMAP)
        confinement.forbid_core_dumps()
        if confine:
            confine()
        sandbox.warm_up()
    except Exception as error:  # A worker has no stderr, so it reports the cause in its hello.
        hello = messages.Hello(pid, error=f"{type(error).__name__}: {error}"[:300])
        os.write(pipe_fd, frames.pack(messages.HELLO, messages.encode(hello)))
        os._exit(1)
    pipe.send(messages.HELLO, messages.encode(messages.Hello(pid, confinement.denied() if confine else [])))

    def part(span: messages.Span) -> memoryview:
        return inputs[span.offset : span.offset + span.size]

    while True:
        run = _read_run(pipe.receive(messages.RUN))
        sources = {alias: part(span) for alias, span in run.sources.items()}
        pipe.begin_job(run.max_tool_bytes)
        job = JobInput(part(run.script), part(run.context), sources)
        report = sandbox.run(job, run.max_output_bytes, run.memory_pages)
        pipe.send(messages.DONE, messages.encode(report) if report else b"")
        sandbox.reset()  # This comes after the report, so that it overlaps with the coordinator's own work.
