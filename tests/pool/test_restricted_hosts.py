"""Hosts that lack or refuse something: a library search, libseccomp, prctl, or the wasmtime that we know."""

import json
import logging
import signal
import subprocess
import sys
import textwrap

import psutil
import pytest

from sandpool import Pool, UnavailableError
from sandpool.pool.processes import clean_process, group
from tests.drivers import eventually, gone
from tests.pool.processes import assert_works, spinning_descendant


def before_the_fork_server(monkeypatch, code):
    start = f"import sys; sys.path += sys.argv[1:]\n{textwrap.dedent(code)}\n{clean_process._START}"
    monkeypatch.setattr(clean_process, "_START", start)


def refusing(*rules, action="ERRNO(errno.EPERM)"):
    """Code that has the kernel refuse these system calls to a process and its children, as a host's policy would."""
    lines = ["import errno, fcntl", "from pyseccomp import *", "host = SyscallFilter(ALLOW)"]
    return "\n".join([*lines, *(f"host.add_rule({action}, {rule})" for rule in rules), "host.load()", ""])


def warnings_in(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


def test_workers_are_confined_where_find_library_finds_nothing(monkeypatch, caplog):
    before_the_fork_server(monkeypatch, "import ctypes.util; ctypes.util.find_library = lambda name: None")
    with Pool("jq") as pool:
        assert pool.status()["confinement"]["status"] == "seccomp"
    assert warnings_in(caplog) == []


def test_a_pool_without_the_second_wall_logs_one_warning_however_many_languages_and_workers(monkeypatch, caplog):
    before_the_fork_server(monkeypatch, "sys.modules['pyseccomp'] = None")
    with Pool("js,jq", max_jobs_per_worker=1) as pool:
        for language in ("jq", "javascript") * 2:
            assert_works(pool, language)
    (warning,) = warnings_in(caplog)
    assert "NOT confined" in warning
    assert "install libseccomp2" in warning


def test_where_prctl_is_refused_an_engine_compiles_and_passes_its_proofs(monkeypatch, tmp_path, caplog):
    before_the_fork_server(monkeypatch, refusing("'prctl'", "'setpriority'"))
    with Pool("jq", cache=tmp_path) as pool:
        assert_works(pool)
    (warning,) = warnings_in(caplog)
    assert "the kernel refused a seccomp filter" in warning


@pytest.mark.parametrize("with_fork_server", [False, True])
def test_where_prctl_is_refused_a_spinning_worker_ends_with_its_killed_coordinator(with_fork_server):
    code = refusing("'prctl'") + textwrap.dedent("""
        from sandpool import Limits, Pool
        pool = Pool("jq", limits=Limits(timeout_ms=60_000))
        print(pool.run("jq", "42").values, flush=True)
        pool.run("jq", "def f: f; f")
    """)
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as coordinator:
        try:
            assert coordinator.stdout.readline() == b"[42]\n"
            worker = spinning_descendant(coordinator.pid)
            family = psutil.Process(coordinator.pid).children(recursive=True)
            if with_fork_server:  # then only the kernel is left to end the worker
                coordinator.send_signal(signal.SIGSTOP)
                worker.parent().kill()
        finally:
            coordinator.kill()
    try:
        eventually(lambda: all(map(gone, family)))
    finally:
        if not gone(worker):
            worker.kill()


@pytest.mark.parametrize(
    ("host", "cause"),
    [
        (refusing("'prctl'", "'fcntl', Arg(1, EQ, fcntl.F_SETSIG)"), "refuses both prctl .* could outlive its pool"),
        (refusing("'prctl'", action="KILL_PROCESS"), "the host's seccomp policy killed it"),
        (refusing("'dup2'", "'dup3'"), "a worker could not start: PermissionError"),
    ],
    ids=["no way to end workers", "prctl is fatal", "a worker's own call"],
)
def test_a_host_where_workers_cannot_start_is_told_why(monkeypatch, host, cause):
    monkeypatch.setattr(group, "_PAUSES", (0, 0, 0))
    before_the_fork_server(monkeypatch, "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n" + host)
    with Pool("jq") as pool, pytest.raises(UnavailableError, match=cause):
        pool.run("jq", "1")


def test_asking_a_dead_fork_server_for_a_worker_raises_no_sigpipe():
    code = """
        import os, signal
        from sandpool import Pool
        from sandpool.pool.processes.forkserver import ForkServer
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)

        def die_first(server, *descriptors, fork=ForkServer.fork):
            ForkServer.fork = fork
            os.kill(server.pid, signal.SIGKILL)
            os.waitid(os.P_PID, server.pid, os.WEXITED | os.WNOWAIT)
            fork(server, *descriptors)

        ForkServer.fork = die_first
        with Pool("jq") as pool:
            print(pool.run("jq", "42").values)
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True)
    assert (done.returncode, json.loads(done.stdout or "null")) == (0, [42])


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("del wasmtime._ffi", "_ffi"),
        ("del wasmtime._ffi.wasmtime_trap_code", "wasmtime_trap_code"),
        ("wasmtime._ffi.dll.wasmtime_func_call_unchecked.argtypes += [ctypes.c_int]", "wasmtime_func_call_unchecked"),
        ("wasmtime._ffi.wasmtime_val_raw_t = ctypes.c_char * 32", "wasmtime_val_raw_t"),
        ("del wasmtime.Config.memory_may_move", "memory_may_move"),
        ("wasmtime.Global._global = property(None, lambda *_: None)", "_global"),
    ],
)
def test_a_wasmtime_whose_private_bindings_changed_is_refused_with_advice(monkeypatch, change, named):
    before_the_fork_server(monkeypatch, f"import ctypes, wasmtime\n{change}")
    with Pool("jq") as pool, pytest.raises(UnavailableError, match=f"wasmtime-.*{named}.*pip install 'wasmtime"):
        pool.run("jq", "1")
