"""Workers and fork servers are killed or stopped at each stage. Each job gets one answer, and the next one works."""

import subprocess
import sys
import threading
from concurrent.futures import wait

import psutil
import pytest

from sandpool import Limits, Pool, UnavailableError
from sandpool.pool.processes import group, worker
from tests.drivers import LANGUAGES, SPIN, eventually, gone
from tests.pool.processes import (
    ECHO,
    PRINT_THEN_SPIN,
    assert_works,
    idle_workers,
    is_spinning,
    spinning_worker,
    workers,
)

PATIENT = Limits(timeout_ms=100_000)
each_language = pytest.mark.parametrize("language", LANGUAGES)


@each_language
def test_workers_killed_while_they_start_fail_no_job(sabotage, language):
    sabotage.plan("worker", "kill", 4)
    with Pool(language, workers=1, max_jobs_per_worker=1) as pool:
        assert_works(pool, language)
        sabotage.plan("worker", "kill", 2)
        for _ in range(4):
            assert_works(pool, language)
        assert not sabotage.pending()
        assert pool.status()["availableLanguages"] == [language]


@each_language
def test_a_worker_killed_as_it_idles_reads_or_runs_costs_only_a_script_that_had_begun(language):
    with Pool(language, workers=1, limits=PATIENT) as pool:
        assert_works(pool, language)
        for process in idle_workers(pool):
            process.kill()
            eventually(lambda process=process: gone(process))
        assert_works(pool, language)

        reader = idle_workers(pool)[-1]
        reader.suspend()  # so that its job stays unread
        future = pool.submit(language, ECHO[language], args={"n": 5})
        eventually(lambda: future.done() or workers(pool, "busy"))
        if not gone(reader):
            reader.kill()
        assert future.result().check().values == [5]

        future = pool.submit(language, PRINT_THEN_SPIN[language])
        spinning_worker(pool).kill()
        result = future.result()
        assert (result.status, result.failure.reason, result.failure.retryable) == ("failed", "worker_crashed", True)
        assert result.stdout == "7\n"
        assert_works(pool, language)


def test_a_dead_worker_fails_only_the_job_that_it_held():
    release, called = threading.Event(), threading.Event()
    with Pool("js", workers=2, limits=PATIENT, tools={"hold": lambda: called.set() or release.wait(60)}) as pool:
        bystander = pool.submit("js", "await tools.hold()")
        assert called.wait(60)
        for _ in range(group._MAX_LOSSES + 1):  # enough for the fork server to be replaced, too
            victim = pool.submit("js", SPIN["javascript"])
            spinning_worker(pool).kill()
            assert victim.result().failure.reason == "worker_crashed"
        release.set()
        assert bystander.result().check().value is True
        assert_works(pool, "javascript")
        assert len({process.ppid() for process in workers(pool)}) == 1


def test_a_worker_killed_while_it_waits_for_a_tool_is_noticed():
    release, called = threading.Event(), threading.Event()
    with Pool("js", tools={"hold": lambda: called.set() or release.wait(100)}) as pool:
        future = pool.submit("js", "await tools.hold()")
        assert called.wait(60)
        workers(pool, "busy")[0].kill()
        assert future.result().failure.reason == "worker_crashed"
        release.set()


def test_more_dead_idle_workers_than_a_job_has_tries_fail_no_job():
    count = len(group._PAUSES) + 2
    together = threading.Barrier(count)
    with Pool("js", workers=count, tools={"meet": lambda: together.wait(60)}) as pool:
        wait([pool.submit("js", "await tools.meet()") for _ in range(count)])
        victims = workers(pool, "idle")
        assert len(victims) >= count
        for process in victims:
            process.kill()
        assert_works(pool, "javascript")


@each_language
def test_a_worker_stopped_as_it_runs_is_killed_at_the_deadline(language):
    with Pool(language, limits=PATIENT) as pool:
        assert_works(pool, language)
        for timeout in (400, 4000, 40_000):  # longer only if a busy machine made us miss the job
            future = pool.submit(language, SPIN[language], limits=Limits(timeout_ms=timeout))
            if stopped := _stop_once_spinning(pool, future):
                break
        assert future.result().status == "timed_out"
        eventually(lambda: gone(stopped))
        assert_works(pool, language)


def _stop_once_spinning(pool, future):
    while not future.done():
        try:
            for process in workers(pool, "busy"):
                if is_spinning(process):
                    process.suspend()
                    return process
        except psutil.NoSuchProcess:
            pass
        wait([future], 0.01)
    return None


def test_a_worker_stopped_as_it_idles_is_killed_and_its_job_moves():
    with Pool("jq", limits=PATIENT) as pool:
        assert_works(pool)
        stopped = idle_workers(pool)[-1]
        stopped.suspend()
        assert_works(pool)
        eventually(lambda: gone(stopped))


def test_a_worker_stopped_as_it_starts_fails_no_job_and_is_not_left_behind(sabotage, monkeypatch):
    monkeypatch.setattr(worker.Worker.greet, "__defaults__", (1.0,))
    sabotage.plan("worker", "stop", 1)
    with Pool("jq") as pool:
        assert_works(pool)
        eventually(lambda: not psutil.pid_exists(sabotage.started("worker")[0]))


@each_language
def test_a_killed_fork_server_takes_its_workers_with_it_and_is_replaced(language):
    with Pool(language, limits=PATIENT) as pool:
        future = pool.submit(language, SPIN[language])
        server = spinning_worker(pool).parent()
        children = server.children()
        server.kill()
        assert future.result().failure.reason == "worker_crashed"
        eventually(lambda: all(map(gone, children)))
        assert_works(pool, language)


def test_a_fork_server_killed_while_it_starts_fails_no_job(sabotage):
    sabotage.plan("server", "kill", 4)
    with Pool("jq") as pool:
        assert_works(pool)
    assert not sabotage.pending()


def test_a_stopped_fork_server_is_replaced(monkeypatch):
    monkeypatch.setattr(worker.Worker.greet, "__defaults__", (1.0,))
    with Pool("jq", max_jobs_per_worker=1) as pool:
        pool.status()
        server = idle_workers(pool)[0].parent()
        server.suspend()
        for _ in range(4):
            assert_works(pool)
        eventually(lambda: gone(server))  # Another thread closes it.


@pytest.mark.parametrize(("stage", "said"), [("server", "a planned crash"), ("worker", "died while it started")])
def test_an_engine_that_crashes_at_every_start_is_reported_without_spinning_and_recovers(
    sabotage, monkeypatch, stage, said
):
    monkeypatch.setattr(group, "_PAUSES", (0, 0, 0, 0.01, 0.01))
    sabotage.plan(stage, "crash")
    with Pool("jq") as pool:
        for _ in range(200):
            with pytest.raises(UnavailableError, match=said) as caught:
                pool.run("jq", "1")
        assert (caught.value.failure.reason, caught.value.failure.retryable) == ("worker_start_failed", True)
        assert len(sabotage.started(stage)) <= 30
        assert said in pool.status()["unavailableLanguages"]["jq"]
        sabotage.stop()
        eventually(lambda: pool.status()["availableLanguages"], 60)
        assert_works(pool)


def test_a_hello_that_cannot_be_read_fails_no_job(sabotage):
    sabotage.plan("worker", "garbage", 2)
    with Pool("jq") as pool:
        assert_works(pool)


def test_a_dead_workers_id_that_now_names_a_stranger_is_never_signalled(sabotage):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as stranger:
        (sabotage.folder / "stranger").write_text(str(stranger.pid))
        sabotage.plan("worker", "impostor", 1)
        with Pool("jq") as pool:
            assert_works(pool)
        stranger.communicate(b"\n")
    assert stranger.returncode == 0
