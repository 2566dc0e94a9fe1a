"""Starts the process that becomes a fork server. It imports little, so that a command can call it first of all."""

import atexit
import importlib.util
import os
import socket
import subprocess
import sys

_START = "import sys; sys.path += sys.argv[1:]; from sandpool_workers.process.forkserver import main; main()"
_PACKAGES = ("sandpool_workers", "wasmtime", "msgspec", "multiprocess", "dill", "pyseccomp")
_TO_START_PYTHON = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")  # some builds find libpython in no other way

CleanProcess = tuple[subprocess.Popen[bytes], socket.socket]
_early: list[CleanProcess] = []


def _import_path() -> list[str]:
    """Where this process finds the packages. Not all of sys.path, which may hold the working directory."""
    specs = [spec for name in _PACKAGES if (spec := importlib.util.find_spec(name)) and spec.origin]
    places = (next(iter(spec.submodule_search_locations or ()), str(spec.origin)) for spec in specs)
    return list({place.rpartition(os.sep)[0]: None for place in places})


def start() -> CleanProcess:
    """By exec, without our environment or descriptors, and out of reach of the terminal's Ctrl-C."""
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
                env={name: os.environ[name] for name in _TO_START_PYTHON if name in os.environ},
                cwd="/",
                start_new_session=True,
            )
        except OSError:
            ours.close()
            raise
    return process, ours


def start_early() -> None:
    """Has the next `start` ready, so that its imports overlap with ours: a third of a one-shot command's time."""
    try:
        _early.append(start())
    except OSError:
        return  # the next `start` meets it too, where it is reported
    atexit.register(_end_unused)


def _end_unused() -> None:
    for process, control in _early:
        control.close()
        process.kill()
        process.wait()
