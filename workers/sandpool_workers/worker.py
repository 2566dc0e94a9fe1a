"""A worker's life: confine itself, say hello, then run each job and clean up after it."""

import fcntl
import os
import time
from collections.abc import Callable
from typing import NoReturn

import orjson

from sandpool_workers import confinement, frames
from sandpool_workers.buffer import Layout
from sandpool_workers.confinement import LIFELINE, PAGEMAP, PIPE
from sandpool_workers.engines.base import REPLIES, Part, Stop
from sandpool_workers.lifeline import Lifeline
from sandpool_workers.sandbox import Sandbox

_FROM_COORDINATOR = {frames.RUN: 1 << 62, frames.RESUME: 1 << 62}
_LONGEST_WAIT_MS = 1e12
_DESCRIPTOR_LIMIT = 64  # the fork server inherits no descriptors, and opens only a few


class _Pipe:
    def __init__(self) -> None:
        self._reader = frames.FrameReader()
        self.most_call_bytes = 0
        self.called = False

    def send(self, kind: int, payload: bytes = b"") -> None:
        data = memoryview(frames.pack(kind, payload))
        while data:
            data = data[os.write(PIPE, data) :]

    def receive(self) -> bytes:
        while (frame := self._reader.take(_FROM_COORDINATOR)) is None:
            if not (data := os.read(PIPE, 1 << 16)):
                os._exit(0)
            self._reader.feed(data)
        return frame[1]

    def call(self, request: memoryview) -> None:
        if len(request) > self.most_call_bytes + frames.CALL_ENVELOPE_BYTES:
            message = f"a tool call's arguments take {len(request)} bytes, above maxToolBytes ({self.most_call_bytes})"
            raise Stop("tool_limit", message)
        self.called = True
        self.send(frames.CALL, bytes(request))

    def wait(self, milliseconds: float) -> bytes:
        milliseconds = min(_LONGEST_WAIT_MS, milliseconds)
        if not self.called:
            time.sleep(max(0.0, milliseconds) / 1000)
            return b""
        self.send(frames.WAIT, orjson.dumps(milliseconds))
        return self.receive()


def _keep_only(pipe_fd: int, lifeline_fd: int | None) -> None:
    """Move these descriptors to their fixed numbers, and close all the others."""
    if lifeline_fd is not None:
        lifeline_fd = fcntl.fcntl(lifeline_fd, fcntl.F_DUPFD, LIFELINE)  # it may have the number that the pipe needs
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
        job = sandbox.attach(buffer_fd, layout, pipe)
        _keep_only(pipe_fd, lifeline_fd)
        pipe_fd = PIPE
        sandbox.snapshot.track_writes(PAGEMAP)
        confinement.forbid_core_dumps()
        if confine:
            confine()
        sandbox.warm_up()
    except Exception as error:  # a worker has no stderr, so the cause goes in its hello
        hello = {"pid": pid, "denied": [], "error": f"{type(error).__name__}: {error}"[:300]}
        os.write(pipe_fd, frames.pack(frames.HELLO, orjson.dumps(hello)))
        os._exit(1)
    pipe.send(frames.HELLO, orjson.dumps({"pid": pid, "denied": confinement.denied() if confine else []}))
    while True:
        cap, pages, pipe.most_call_bytes, flags, sizes = orjson.loads(pipe.receive())
        parts: list[Part] = []
        at = 0
        for size in sizes:
            parts.append(job[at : (at := at + size)])
        parts.insert(REPLIES, b"")
        pipe.called = False
        report = sandbox.run(parts, flags, cap, pages)
        pipe.send(frames.DONE, orjson.dumps(report) if report else b"")
        sandbox.reset()  # after the answer, so that it overlaps with the caller's own work
