"""Slots, the queue, cancelling and closing."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from sandpool import Job, Limits, Pool, UnavailableError
from sandpool.concurrency import threads
from sandpool.model.cpu_quota import cpu_quota
from sandpool.vault import Vault
from tests.drivers import LANGUAGES, SPIN, eventually, gone
from tests.pool.processes import ECHO, PRINT_THEN_SPIN, assert_works, idle_workers, spinning_worker, workers

PATIENT = Limits(timeout_ms=100_000)


def counts(pool):
    found = pool.status()["pool"]
    return found["running"], found["queued"]


def test_there_is_a_slot_for_each_usable_core_by_default():
    cores = os.sched_getaffinity(0)
    try:
        for usable in (cores, {min(cores)}):
            os.sched_setaffinity(0, usable)
            with Pool([]) as pool:
                assert pool.status()["pool"]["workers"] == min(len(usable), cpu_quota() or len(usable))
    finally:
        os.sched_setaffinity(0, cores)


def test_languages_share_the_slots_and_a_cancel_frees_one_whether_running_or_queued():
    with Pool("js,jq", workers=1, limits=PATIENT) as pool:
        pool.status()
        running = pool.submit("js", SPIN["javascript"])
        spinner = spinning_worker(pool)
        dropped, last = pool.submit("jq", SPIN["jq"]), pool.submit("jq", "3", limits=Limits(timeout_ms=5000))
        assert counts(pool) == (1, 2)
        assert dropped.cancel()
        assert counts(pool) == (1, 1)
        assert running.cancel()
        assert last.result().values == [3]
        eventually(lambda: gone(spinner))


def test_a_full_queue_pushes_back_until_there_is_room():
    with Pool("jq", workers=1, max_queue=2, limits=PATIENT) as pool, ThreadPoolExecutor(1) as caller:
        pool.status()
        blocker, *queued = [pool.submit("jq", code) for code in (SPIN["jq"], "1", "2")]
        pushed_back = caller.submit(pool.submit, "jq", "3")
        assert wait([pushed_back], 0.1).not_done
        assert counts(pool) == (1, 2)
        blocker.cancel()
        assert [future.result().values for future in (*queued, pushed_back.result())] == [[1], [2], [3]]


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_timeout_kills_the_worker_and_a_spare_is_ready_already(language):
    with Pool(language, workers=1) as pool:
        assert_works(pool, language)
        spare, used = idle_workers(pool)
        assert pool.run(language, PRINT_THEN_SPIN[language], limits=Limits(timeout_ms=50)).status == "timed_out"
        eventually(lambda: gone(used))
        assert_works(pool, language)
        assert idle_workers(pool)[-1] == spare


def test_answers_are_never_crossed_between_threads(pool):
    def ask(number):
        language = LANGUAGES[number % len(LANGUAGES)]
        return pool.run(language, ECHO[language], args={"n": number}).check().values[0]

    with ThreadPoolExecutor(8) as callers:
        assert list(callers.map(ask, range(300))) == list(range(300))


def test_closing_waits_until_every_result_has_been_delivered_and_leaves_no_process():
    delivered, go = [], threading.Event()

    def slowly(future):
        threading.Event().wait(0.3)
        delivered.append(future.result().value)

    with Pool("js", tools={"hold": lambda: go.wait(60)}) as pool:
        pool.status()
        family = [*workers(pool), workers(pool)[0].parent()]
        pool.submit("js", "await tools.hold(); 4").add_done_callback(slowly)
        go.set()
    assert delivered == [4]
    eventually(lambda: all(map(gone, family)))


def test_a_results_callback_can_close_its_own_pool():
    closed, go = threading.Event(), threading.Event()
    pool = Pool("js", tools={"hold": lambda: go.wait(60)})
    pool.submit("js", "await tools.hold()").add_done_callback(lambda _: (pool.close(), closed.set()))
    go.set()
    assert closed.wait(60)


def test_closing_with_cancel_answers_running_and_queued_jobs():
    pool = Pool("jq", workers=1, limits=PATIENT)
    futures = [pool.submit("jq", SPIN["jq"]) for _ in range(5)]
    spinning_worker(pool)
    pool.close(cancel=True)
    assert not wait(futures, 60).not_done
    assert all(future.cancelled() for future in futures)


def test_jobs_are_answered_when_no_thread_can_be_started(monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    with Pool("js,jq") as pool:
        assert_works(pool)
        with monkeypatch.context() as patch:
            patch.setattr(threads, "_idle", {})
            patch.setattr(threading.Thread, "start", refuse)
            results = list(pool.map([Job("jq", "1"), Job("js", "1")]))
            assert [(result.status, result.failure.retryable) for result in results] == [("unavailable", True)] * 2
            with pytest.raises(UnavailableError, match="ulimit -u"):
                pool.submit("jq", "1").result()
        assert_works(pool)


def test_a_job_is_answered_whatever_goes_wrong_in_storing_it(tmp_path, monkeypatch):
    def run_out(*_, **__):
        raise MemoryError

    monkeypatch.setattr(Vault, "store", run_out)
    with Pool("jq", vault=tmp_path / "vault") as pool:
        result = pool.submit("jq", "1").result(60)
    assert (result.status, result.stdout, result.failure.kind) == ("success", "1\n", "storage_failure")
