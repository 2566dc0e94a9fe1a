"""The clean process that one language's workers are forked from. It never sees a job.

Standard input is a socket to the coordinator. Its first line says what to load, and lines of JSON go the other way
until one says "ready". Each byte after that carries a new worker's pipe and buffer. Its end, however the coordinator
went, ends this process and every worker.
"""

import gc
import json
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
from typing import Any, NoReturn

import orjson
import wasmtime

from sandpool_workers import confinement, module_cache, runtime, worker
from sandpool_workers.buffer import Layout
from sandpool_workers.engines import ENGINES
from sandpool_workers.lifeline import Lifeline
from sandpool_workers.sandbox import Sandbox
from sandpool_workers.snapshot import PAGEMAP_SCAN

_CONTROL = 0
_HOST_STACK_BYTES = 8 << 20  # for wasmtime and our callbacks, on top of the deepest guest


def _say(**message: Any) -> None:
    os.write(_CONTROL, b"\n" + orjson.dumps(message) + b"\n")


def _fork_workers(sandbox: Sandbox, layout: Layout, confine: Callable[[], None] | None, lifeline: Lifeline) -> None:
    control = socket.socket(fileno=_CONTROL)
    gc.freeze()  # so that a worker's collections do not copy the pages that it shares
    while (request := socket.recv_fds(control, 1, 2))[0]:
        descriptors = request[1]
        # Without a fork, the coordinator sees the pipe close, as it would if the worker had died.
        with suppress(OSError):
            if len(descriptors) == 2 and os.fork() == 0:
                try:
                    worker.serve(sandbox, descriptors[0], descriptors[1], layout, confine, lifeline)
                finally:
                    os._exit(1)
        for descriptor in descriptors:
            os.close(descriptor)


def _end_workers() -> NoReturn:
    """Waits for them, so that none is left even as a zombie. Our own death is what ends one that ignores SIGTERM."""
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
    warnings.simplefilter("ignore", DeprecationWarning)  # of forking with threads: the only other one is idle
    os.environ["TZ"] = "UTC0"
    time.tzset()
    confine, unconfined_because = confinement.prepare(PAGEMAP_SCAN)
    if not (launch := sys.stdin.buffer.readline()):
        return
    language, file, sha256, cache, stride, input_room = json.loads(launch)  # not orjson: a path may not be UTF-8
    engine = ENGINES[language]
    try:
        runtime.check_bindings()
        lifeline = Lifeline()
    except (runtime.IncompatibleError, OSError) as error:
        _say(error=str(error))
        return
    folder = Path(cache) if cache else None
    try:
        compiler, module = module_cache.load(
            Path(file), sha256, engine.stack_bytes, folder, _CONTROL, lifeline, lambda: _say(compiling=True)
        )
    except (OSError, ValueError, wasmtime.WasmtimeError) as error:
        _say(error=f"its engine cannot be loaded: {error}")
        return

    def host() -> None:
        try:
            sandbox = Sandbox(engine, compiler, module)
            _say(
                ready={
                    "imports": [f"{entry.module}.{entry.name}" for entry in module.imports],
                    "least_memory": sandbox.least_memory,
                    "wasmtime": runtime.version(),
                    "unconfined_because": unconfined_because,
                }
            )
            _fork_workers(sandbox, Layout(stride, input_room), confine, lifeline)
        except runtime.IncompatibleError as error:
            _say(error=str(error))
        except Exception as error:
            why = " ".join(f"{type(error).__name__}: {error}".split())
            if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
                why = f"lift `ulimit -v`, since WebAssembly reserves gigabytes of addresses that it never uses: {why}"
            with suppress(OSError):
                print(why, file=sys.stderr)

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps workers
    # A worker is a copy of this thread alone, and needs a stack that the main thread may not be allowed.
    threading.stack_size(engine.stack_bytes + _HOST_STACK_BYTES)
    thread = threading.Thread(target=host)
    thread.start()
    thread.join()
    _end_workers()
