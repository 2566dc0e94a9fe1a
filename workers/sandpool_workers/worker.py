"""A worker's life: confine itself, say hello, then run each job and clean up after it."""

import os
import time
from collections.abc import Callable
from typing import NoReturn

import orjson

from sandpool_workers import confinement, frames
from sandpool_workers.buffer import Layout
from sandpool_workers.confinement import PAGEMAP, PIPE
from sandpool_workers.engines.base import REPLIES, Part, Stop
from sandpool_workers.sandbox import Sandbox

_FROM_COORDINATOR = {frames.RUN: 1 << 62, frames.RESUME: 1 << 62}
_LONGEST_WAIT_MS = 1e12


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


def serve(
    sandbox: Sandbox, pipe_fd: int, buffer_fd: int, layout: Layout, confine: Callable[[], None] | None
) -> NoReturn:
    pipe = _Pipe()
    job = sandbox.attach(buffer_fd, layout, pipe)
    os.dup2(pipe_fd, PIPE)
    os.closerange(0, PIPE)
    os.closerange(PIPE + 1, 64)  # the fork server inherits no others, and opens only a few
    sandbox.snapshot.track_writes(PAGEMAP)
    confinement.forbid_core_dumps()
    pid = os.getpid()
    if confine:
        confine()
    sandbox.warm_up()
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
