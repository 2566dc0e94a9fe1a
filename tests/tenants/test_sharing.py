"""Tenants on real workers. Nothing is timed: a job that would wait for a flooder's would wait for a minute."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from sandpool import Job, Limits, Pool, RejectedError
from tests.drivers import SPIN, Client, cli, derive, eventually, gone
from tests.pool.processes import assert_at_rest, workers

LONG = Limits(timeout_ms=60_000)
SLEEP = {"javascript": "await new Promise((wake) => setTimeout(wake, 50_000))", "python": "import time; time.sleep(50)"}


def counts(pool):
    return pool._coordinator.scheduler.counts()


@pytest.fixture
def busy_pool():
    pool = Pool("all", workers=2, limits=LONG)
    yield pool
    pool.close(cancel=True)


@pytest.mark.parametrize("flooders", [["a"], ["a", "b", "c", "d"], [None], [None, "a"]], ids=str)
def test_a_quiet_tenants_jobs_end_while_no_flooders_does(busy_pool, flooders):
    floods = [busy_pool.submit("js", SPIN["javascript"], tenant=tenant) for tenant in flooders for _ in range(10)]
    eventually(lambda: counts(busy_pool).running >= 2)
    with busy_pool.session("js", tenant="quiet") as session, busy_pool.prepare("jq", ". + 1", tenant="quiet") as script:
        assert [busy_pool.run("js", f"{n}", tenant="quiet").value for n in range(5)] == list(range(5))
        assert [session.run("globalThis.n = (globalThis.n ?? 0) + 1").value for _ in range(3)] == [1, 2, 3]
        assert [(each.values, each.tenant) for each in script.map(range(50))] == [([n + 1], "quiet") for n in range(50)]
    assert not any(flood.done() for flood in floods)
    processes = workers(busy_pool)
    for flood in reversed(floods):
        flood.cancel()
    assert_at_rest(busy_pool)
    busy_pool.close()
    assert all(map(gone, processes))


def test_a_job_that_is_paused_for_longer_than_its_timeout_does_not_time_out():
    with Pool("python", workers=1, max_limits=LONG) as pool:
        pool.status()
        floods = [pool.submit("python", SPIN["python"], tenant=str(n), limits=LONG) for n in range(11)]
        eventually(lambda: len(workers(pool, "busy")) == len(floods))
        result = pool.run("python", SPIN["python"], tenant="innocent", limits=Limits(timeout_ms=300))
        for flood in floods:
            flood.cancel()
    assert result.status == "timed_out"
    assert result.duration_ms >= 299 and result.queue_ms > 300


def test_a_stopped_worker_that_is_killed_fails_its_own_job_alone():
    with Pool("jq", workers=1, limits=LONG) as pool:
        floods = [pool.submit("jq", SPIN["jq"], tenant=tenant) for tenant in "ab"]
        # A killed worker's time is known only up to the last look at it, so it must have run for longer than one.
        eventually(lambda: sum(each.cpu_times().user > 0.3 for each in workers(pool)) == 2)
        eventually(lambda: [each for each in workers(pool) if each.status() == psutil.STATUS_STOPPED])[0].kill()
        (crashed,) = eventually(lambda: [flood for flood in floods if flood.done()])
        assert crashed.result().failure.reason == "worker_crashed" and crashed.result().usage.cpu_ms > 0
        assert pool.run("jq", "7", tenant="c").values == [7]
        assert sum(flood.cancel() for flood in floods) == 1


@pytest.mark.parametrize("language", SLEEP)
@pytest.mark.parametrize("after_a_call", [False, True])
def test_a_tenants_sleeping_script_gives_up_its_slot_and_no_others_does(busy_pool, language, after_a_call):
    code = "await tools.ping()\n" * after_a_call + SLEEP[language]
    for _ in range(4):
        busy_pool.submit(language, code, tenant="a", tools={"ping": lambda: 1})
    eventually(lambda: counts(busy_pool)[:3] == (0, 0, 4))
    assert busy_pool.run("jq", "1", tenant="a").values == [1]
    for _ in range(3):
        busy_pool.submit(language, SLEEP[language])
    eventually(lambda: counts(busy_pool)[:3] == (2, 1, 4))


def test_a_tenants_sleep_lasts_and_counts_against_its_timeout_and_replays(pool):
    code = "import time\nbegan = time.monotonic()\ntime.sleep(0.05)\ntime.monotonic() - began"
    result = pool.run("python", code, tenant="a", record=True)
    assert result.value >= 0.05 and pool.replay(result.recording).value == result.value
    assert pool.replay(result.recording, tenant="b").tenant == "b"
    assert pool.run("python", SLEEP["python"], tenant="a", limits=Limits(timeout_ms=50)).status == "timed_out"


def test_submit_blocks_only_for_the_tenant_whose_share_is_full():
    with Pool("jq", workers=1, limits=LONG, max_queued_per_tenant=2) as pool, ThreadPoolExecutor(1) as thread:
        pool.status()
        floods = [pool.submit("jq", SPIN["jq"], tenant="a") for _ in range(3)]
        blocked = thread.submit(pool.submit, "jq", "1", tenant="a")
        assert [pool.submit("jq", "2", tenant=tenant).result().values for tenant in ("b", None)] == [[2], [2]]
        assert not blocked.done()
        for flood in floods:
            flood.cancel()
        assert blocked.result().result().values == [1]


def test_max_running_per_tenant_counts_the_jobs_that_wait_for_tools():
    inside, most = [], []

    def visit():
        inside.append(1)
        threading.Event().wait(0.02)
        most.append(len(inside))
        inside.pop()

    with Pool("js", workers=2, max_running_per_tenant=1, tools={"visit": visit}) as pool:
        assert {each.status for each in pool.map([Job("js", "await tools.visit()", tenant="a")] * 6)} == {"success"}
    assert most == [1] * 6


def test_serve_refuses_a_full_share_and_reads_on():
    with Client("--enable", "js", "--workers", "1", "--timeout-ms", "60000", "--max-queued-per-tenant", "2") as client:
        client.ask({"op": "status"})
        client.send(*(derive(SPIN["javascript"], id=n, tenant="a") for n in range(5)), derive("7", id="b", tenant="b"))
        first, second, quiet = client.read(), client.read(), client.read()
        assert [first["id"], second["id"], quiet["value"], quiet["tenant"]] == [3, 4, 7, "b"]
        assert (first["toolStatus"], first["failure"]["reason"], first["failure"]["retryable"]) == (
            "ok",
            "queue_full",
            True,
        )
        opened = client.ask({"op": "open", "language": "js", "tenant": "c"})["sessionId"]
        assert client.ask(derive("1", sessionId=opened))["tenant"] == "c"
        assert "its session's tenant" in client.ask(derive("1", sessionId=opened, tenant="b"))["failure"]["message"]
        steps = client.ask({"op": "batch", "tenant": "d", "steps": [derive("1"), derive("2", tenant="e")]})["steps"]
        assert [step["tenant"] for step in steps] == ["d", "e"]


def test_a_batch_holds_back_a_full_share_and_refuses_nothing(tmp_path):
    jobs = [derive(f"{n}", id=n, tenant=f"t{n % 3}", seed=n % 2 or None) for n in range(60)]
    (path := tmp_path / "jobs.jsonl").write_text("".join(json.dumps(job) + "\n" for job in jobs))
    done = cli(
        "batch",
        path,
        "--out",
        out := tmp_path / "out.jsonl",
        "--enable",
        "js",
        "--max-queued-per-tenant",
        "1",
        "--isolate-tenants",
    )
    assert done.returncode == 0
    assert [(each["value"], each["tenant"]) for each in map(json.loads, out.read_text().splitlines()[-60:])] == [
        (n, f"t{n % 3}") for n in range(60)
    ]


@pytest.mark.parametrize("bound", [{"max_session_bytes": 12 << 20}, {"max_session_bytes_per_tenant": 6 << 20}], ids=str)
def test_one_tenants_sessions_leave_room_for_the_others(bound):
    grow = "(globalThis.kept ??= []).push(new Uint8Array(1 << 20).fill(7)); kept.length"
    with Pool("js", **bound) as pool:
        greedy, modest = pool.session("js", tenant="a"), pool.session("js", tenant="b")
        full = eventually(lambda: (result := greedy.run(grow)).failure and result)
        assert (full.failure.reason, full.rolled_back) == ("session_limit", True)
        assert "the tenant 'a'" in full.failure.message and 2 <= greedy.run("kept.length").value <= 6
        assert modest.run(grow).value == 1
        with pytest.raises(RejectedError, match="the tenant 'a'"):
            pool.restore(greedy.dump(), tenant="a")
        greedy.close()
        assert pool.session("js", tenant="a").run(grow).value == 1
        greedy = modest = None
        eventually(lambda: not pool._coordinator._account._tenants)
        assert pool.status()["pool"]["sessionBytes"] == 0


@pytest.mark.parametrize("isolated", [True, False])
def test_with_tenants_isolated_no_process_serves_two_in_jobs_frames_cells_or_calls(isolated, monkeypatch):
    from sandpool.pool.processes.worker import Worker

    served, begin = {}, Worker.begin

    def noting(worker, jobs, *rest):
        served.setdefault(worker.pid, set()).update(job.tenant for job, _ in jobs)
        return begin(worker, jobs, *rest)

    with Pool("js", workers=2, isolate_tenants=isolated) as pool:
        pool.status()
        monkeypatch.setattr(Worker, "begin", noting)
        tenants = [None, *"abcdefghijklmnopqrstuvwxyz"]
        assert [each.value for each in pool.map(Job("js", "1", tenant=name) for name in tenants * 4)] == [1] * 108
        for tenant in tenants[:4]:
            with pool.session("js", tenant=tenant) as session, pool.prepare("js", "2", tenant=tenant) as script:
                assert (session.run("1").value, session.fork().run("1").value, script.call(0).value) == (1, 1, 2)
    assert all(len(each) == 1 for each in served.values()) == isolated


@pytest.mark.parametrize("tenant", ["", 7, "a\nb", "x" * 257, ["a"]], ids=repr)
def test_a_tenant_must_be_a_short_printable_name(pool, tenant):
    for ask in (pool.run, pool.prepare, lambda *given, **named: pool.submit(*given, **named).result()):
        with pytest.raises(RejectedError, match="1 to 256 printable characters"):
            ask("js", "1", tenant=tenant)
    with pytest.raises(RejectedError, match="1 to 256 printable characters"):
        pool.session("js", tenant=tenant)
