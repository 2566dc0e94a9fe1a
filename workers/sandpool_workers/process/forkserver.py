"""The clean process that one language's workers are forked from. It never sees a job.

Standard input is a socket to the coordinator. The coordinator first sends a `Launch` line, and this process sends
`Progress` lines until it is ready. Each byte that arrives after that carries the descriptors of a new worker's pipe and
buffer. When the socket closes, for whatever reason, this process ends itself and every worker.
"""

import gc
import os
import resource
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import msgspec
import wasmtime

from sandpool_workers import runtime
from sandpool_workers.engines import ENGINES
from sandpool_workers.memory.tracking import PAGEMAP_SCAN
from sandpool_workers.process import confinement, module_cache, worker
from sandpool_workers.process.lifeline import Lifeline
from sandpool_workers.sandbox import Sandbox
from sandpool_workers.wire import messages
from sandpool_workers.wire.buffer import Layout

_CONTROL = 0
_HOST_STACK_BYTES = 8 << 20  # This is for wasmtime and our callbacks, on top of the guest's own stack.


def _say(progress: messages.Progress) -> None:
    """Sends a line to the coordinator.

    The leading newline ends anything that a library has printed, since stderr is the same socket.
    """
    os.write(_CONTROL, b"\n" + messages.encode(progress) + b"\n")


def _fork_workers(sandbox: Sandbox, layout: Layout, confine: Callable[[], None] | None, lifeline: Lifeline) -> None:
    control = socket.socket(fileno=_CONTROL)
    gc.freeze()  # Freeze, so that garbage collection in a worker does not copy the pages that it shares.
    while (request := socket.recv_fds(control, 1, 2))[0]:
        descriptors = request[1]
        # If the fork fails, the coordinator sees the pipe close, as it would if the worker had died.
        with suppress(OSError):
            if len(descriptors) == 2 and os.fork() == 0:
                try:
                    worker.serve(sandbox, descriptors[0], descriptors[1], layout, confine, lifeline)
                finally:
                    os._exit(1)
        for descriptor in descriptors:
            os.close(descriptor)


def _end_workers() -> NoReturn:
    """Ends the workers and waits for them, so that none is left even as a zombie, and then exits.

    If one ignores SIGTERM, the alarm kills this process, and the lifeline then kills that worker.
    """
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.alarm(1)
    os.killpg(0, signal.SIGTERM)
    os.killpg(0, signal.SIGCONT)
    with suppress(ChildProcessError):
        os.wait()
    os._exit(0)


def main() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    # Python warns about forking with threads. That is safe here, since the only other thread is idle.
    warnings.simplefilter("ignore", DeprecationWarning)
    os.environ["TZ"] = "UTC0"
    time.tzset()
    confine, unconfined_because = confinement.prepare(PAGEMAP_SCAN)
    try:
        launch = msgspec.json.decode(sys.stdin.buffer.readline(), type=messages.Launch)
    except msgspec.DecodeError:  # The coordinator went away before it had sent the whole line.
        return
    engine = ENGINES[launch.language]
    try:
        runtime.check_bindings()
        lifeline = Lifeline()
    except (runtime.IncompatibleError, OSError) as error:
        _say(messages.Progress(error=str(error)))
        return
    file = Path(os.fsdecode(launch.engine_file))
    folder = Path(os.fsdecode(launch.cache_folder)) if launch.cache_folder else None
    try:
        compiler, module = module_cache.load(
            file,
            launch.sha256,
            engine.stack_bytes,
            folder,
            _CONTROL,
            lifeline,
            lambda: _say(messages.Progress(compiling=True)),
        )
    except (OSError, ValueError, wasmtime.WasmtimeError) as error:
        _say(messages.Progress(error=f"its engine cannot be loaded: {error}"))
        return

    def host() -> None:
        try:
            sandbox = Sandbox(engine, compiler, module, launch.packages)
            launch.packages = None  # The image has them now.
            imports = [f"{entry.module}.{entry.name}" for entry in module.imports]
            image = sandbox.image_sha256, sandbox.image_pages
            facts = messages.Facts(imports, sandbox.least_memory, runtime.version(), unconfined_because, *image)
            _say(messages.Progress(ready=facts))
            _fork_workers(sandbox, Layout(launch.output_stride, launch.input_room), confine, lifeline)
        except runtime.IncompatibleError as error:
            _say(messages.Progress(error=str(error)))
        except Exception as error:
            why = " ".join(f"{type(error).__name__}: {error}".split())
            if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
                why = f"lift `ulimit -v`, since WebAssembly reserves gigabytes of addresses that it never uses: {why}"
            with suppress(OSError):
                print(why, file=sys.stderr)

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # This makes the kernel reap workers that end.
    # Fork workers from a new thread with a large stack. A worker is a copy of the thread that forked it, and the main
    # thread's stack may be limited to less than the engine needs.
    threading.stack_size(engine.stack_bytes + _HOST_STACK_BYTES)
    thread = threading.Thread(target=host)
    thread.start()
    thread.join()
    _end_workers()
