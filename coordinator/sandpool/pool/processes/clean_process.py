"""Starts the process that becomes a fork server. It imports little, so that a command can call it first of all."""

import atexit
import importlib.util
import os
import socket
import subprocess
import sys

_START = "import sys; sys.path += sys.argv[1:]; from sandpool_workers.process.forkserver import main; main()"
_PACKAGES = ("sandpool_workers", "wasmtime", "msgspec", "multiprocess", "dill", "pyseccomp")
TO_START_PYTHON = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")  # Some builds of Python need these to find libpython.

CleanProcess = tuple[subprocess.Popen[bytes], socket.socket]
_early: list[CleanProcess] = []


def _import_path() -> list[str]:
    """Returns the folders in which this process finds the packages that a fork server needs.

    The rest of sys.path is left out, since it may hold the working directory.
    """
    specs = [spec for name in _PACKAGES if (spec := importlib.util.find_spec(name)) and spec.origin]
    places = (next(iter(spec.submodule_search_locations or ()), str(spec.origin)) for spec in specs)
    return list({place.rpartition(os.sep)[0]: None for place in places})


def start() -> CleanProcess:
    """Starts a new interpreter, and returns it with a socket to it.

    It inherits neither our descriptors nor our environment, apart from the library path. It has its own session, so the
    terminal's Ctrl-C does not reach it.
    """
    if _early:
        return _early.pop()
    ours, theirs = socket.socketpair()
    with theirs:
        try:
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _START, *_import_path()],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=theirs.fileno(),
                env={name: os.environ[name] for name in TO_START_PYTHON if name in os.environ},
                cwd="/",
                start_new_session=True,
            )
        except OSError:
            ours.close()
            raise
    return process, ours


def start_early() -> None:
    """Starts the process that the next `start` will return.

    Its imports then overlap with ours, which saves a third of a one-shot command's time.
    """
    try:
        _early.append(start())
    except OSError:
        return  # The next `start` will meet the same error, and its caller reports it.
    atexit.register(_end_unused)


def _end_unused() -> None:
    for process, control in _early:
        control.close()
        process.kill()
        process.wait()
