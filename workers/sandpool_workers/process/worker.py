"""A worker's life: confine itself, say hello, and then run jobs."""

import fcntl
import os
from collections.abc import Callable
from typing import NoReturn

from sandpool_workers.process import confinement
from sandpool_workers.process.confinement import LIFELINE, PAGEMAP, PIPE
from sandpool_workers.process.jobs import JobLoop
from sandpool_workers.process.lifeline import Lifeline
from sandpool_workers.process.pipe import Pipe
from sandpool_workers.process.result_log import ResultLog
from sandpool_workers.sandbox import Sandbox
from sandpool_workers.wire import frames, messages
from sandpool_workers.wire.buffer import Layout

_DESCRIPTOR_LIMIT = 64  # The fork server inherits no descriptors and opens only a few, so all of them are below this.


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
    pipe, pid = Pipe(), os.getpid()
    try:
        lifeline_fd = lifeline.attach()
        shared = sandbox.attach(buffer_fd, layout, pipe)
        pipe.window = shared[layout.window_at : layout.input_at]
        sandbox.layers.prepare_file()
        _keep_only(pipe_fd, lifeline_fd)
        pipe_fd = PIPE
        sandbox.snapshot.tracker.start(PAGEMAP)
        confinement.forbid_core_dumps()
        if confine:
            confine()
        sandbox.warm_up()
    except Exception as error:  # A worker has no stderr, so it reports the cause in its hello.
        hello = messages.Hello(pid, error=f"{type(error).__name__}: {error}"[:300])
        os.write(pipe_fd, frames.pack(messages.HELLO, messages.encode(hello)))
        os._exit(1)
    pipe.send(messages.HELLO, messages.encode(messages.Hello(pid, confinement.denied() if confine else [])))
    JobLoop(sandbox, pipe, shared[layout.input_at :], ResultLog(shared, layout)).serve()
