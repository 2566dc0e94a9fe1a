"""Ctrl-C and SIGKILL, at any point, leave no process, no lost slot and no traceback."""

import inspect
import itertools
import os
import select
import signal
import subprocess
import sys
import threading

import psutil
import pytest

from sandpool import Job, Limits, Pool
from tests.drivers import LANGUAGES, SANDPOOL, SPIN, Client, derive, eventually, gone
from tests.pool.processes import assert_at_rest, assert_works, spinning_descendant

LONG = ("--timeout-ms", "100000")
# No Python code can hold on to a descriptor when it is interrupted just as the call that opened it returns.
MAY_DROP_A_DESCRIPTOR = pytest.mark.keeps_descriptors


def interrupted(action, point):
    """Raises KeyboardInterrupt at this one of the places where Python would: a call's start, or a C call's end."""
    points, reached = itertools.count(), []

    def profile(frame, event, _):
        ours = frame.f_globals.get("__name__", "").startswith("sandpool")
        starts = event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR
        if ours and (starts or event == "c_return") and next(points) == point:
            reached.append(point)
            raise KeyboardInterrupt

    assert threading.current_thread() is threading.main_thread()
    sys.setprofile(profile)
    try:
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    assert not reached, "the interrupt was swallowed"
    return False


ACTIONS = {
    "run": lambda pool: pool.run("js", "1"),
    "timeout": lambda pool: pool.run("js", SPIN["javascript"], limits=Limits(timeout_ms=1)),
    "submit": lambda pool: pool.submit("js", "1").result(),
    "map": lambda pool: list(pool.map([Job("js", "1")] * 2)),
}


@MAY_DROP_A_DESCRIPTOR
@pytest.mark.parametrize("action", ACTIONS)
def test_ctrl_c_at_any_point_of_a_job_loses_no_slot_and_no_worker(action):
    with Pool("js", workers=1) as pool:
        for point in itertools.count():
            assert_works(pool, "javascript")
            if not interrupted(lambda: ACTIONS[action](pool), point):
                break
            assert_at_rest(pool)
        assert point > 20


@MAY_DROP_A_DESCRIPTOR
def test_ctrl_c_at_any_point_loses_no_job_that_was_queued_behind():
    with Pool("js", workers=1) as pool:
        scheduler, behind = pool._coordinator.scheduler, []

        class QueuesAnother(os.PathLike):
            """A source is opened while its job has the slot."""

            def __fspath__(self):
                if scheduler.counts().running and not behind:
                    other = threading.Thread(target=lambda: behind.append(pool.submit("js", "2")))
                    other.start()
                    other.join()
                return __file__

        answered = 0
        for point in itertools.count():
            assert_works(pool, "javascript")
            if not interrupted(lambda: pool.run("js", "1", input=QueuesAnother()), point):
                break
            if behind:
                assert behind.pop().result(30).value == 2
                answered += 1
            assert_at_rest(pool)
        assert answered > 20


def test_ctrl_c_while_a_check_is_being_started_does_not_hold_the_language_for_ever():
    for point in itertools.count():
        with Pool("jq") as pool:
            if not interrupted(lambda: pool._coordinator.prepare("jq"), point):
                break
            assert not pool._coordinator.scheduler._dispatcher.unproven or pool.submit("jq", "1").result(60).values == [
                1
            ]


def assert_ends_quietly(process, number, status):
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    assert process.wait(30) == status
    eventually(lambda: all(map(gone, family)))
    assert process.stderr.read() == b""


@pytest.mark.parametrize("language", LANGUAGES)
def test_no_worker_outlives_a_killed_coordinator(language):
    with Client("--enable", language, *LONG) as client:
        client.send(derive(SPIN[language], language))
        spinning_descendant(client.process.pid)
        assert_ends_quietly(client.process, signal.SIGKILL, -signal.SIGKILL)


def test_a_stopped_worker_does_not_outlive_a_killed_coordinator():
    with Client("--enable", "jq", *LONG) as client:
        client.send(derive(SPIN["jq"], "jq"))
        spinning_descendant(client.process.pid).suspend()
        assert_ends_quietly(client.process, signal.SIGKILL, -signal.SIGKILL)


def test_ctrl_c_ends_serve_with_jobs_running_and_queued():
    with Client("--enable", "jq", "--workers", "1", *LONG) as client:
        client.send(*[derive(SPIN["jq"], "jq")] * 5)
        spinning_descendant(client.process.pid)
        assert_ends_quietly(client.process, signal.SIGINT, 130)


@pytest.mark.parametrize(
    ("number", "status", "cold"), [(signal.SIGINT, 130, False), (signal.SIGINT, 130, True), (signal.SIGKILL, -9, True)]
)
def test_a_signal_ends_derive_as_it_runs_or_compiles(tmp_path, number, status, cold):
    command = [*SANDPOOL, "derive", "--jq", SPIN["jq"], "--no-stdin", *LONG, *["--cache", str(tmp_path)] * cold]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        try:
            spinning_descendant(process.pid)  # the compiler is the fork server's child, as a worker is
            assert_ends_quietly(process, number, status)
        finally:
            process.kill()


def flood_without_reading(client, lines):
    """Gives how many it took before it stopped reading."""
    line = b'{"operation": {"language": "js", "code": "\'x\'.repeat(100000)"}}'.ljust(4095) + b"\n"
    os.set_blocking(requests := client.process.stdin.fileno(), False)
    for sent in range(lines):
        if not select.select([], [requests], [], 0.5)[1]:
            return sent
        assert os.write(requests, line) == len(line)
    return lines


def test_a_client_that_does_not_read_is_pushed_back_and_loses_no_answer():
    with Client("--enable", "js", "--max-queue", "4", "--workers", "2") as client:
        client.ask(derive("1"))
        sent = flood_without_reading(client, 1000)
        assert sent < 200
        client.process.stdin.close()
        assert all(client.read()["deriveExecution"]["status"] == "success" for _ in range(sent))
        assert client.process.wait(30) == 0
        assert client.process.stdout.read() == b""


def test_ctrl_c_ends_serve_while_its_client_does_not_read():
    with Client("--enable", "js", "--max-queue", "4") as client:
        client.ask(derive("1"))
        flood_without_reading(client, 1000)
        assert_ends_quietly(client.process, signal.SIGINT, 130)


@pytest.mark.parametrize("new", ["new_lock", "new_reentrant_lock"])
def test_a_real_signal_never_leaves_a_lock_held(new):
    """It runs in a process of its own, since pytest's timeout needs the same timer."""
    code = f"""
import signal
from sandpool.model import locks
lock = locks.{new}()
def take():
    with lock:
        pass
signal.signal(signal.SIGALRM, signal.default_int_handler)
for turn in range(500):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.0001 + turn % 50 / 1e6)
        while True:
            take()
    except KeyboardInterrupt:
        assert "unlocked" in repr(lock)
"""
    assert subprocess.run([sys.executable, "-c", code], check=False, timeout=60).returncode == 0
