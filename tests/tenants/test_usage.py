"""What a job used, the limits on that, the totals, and the log."""

import logging

import psutil
import pytest

from sandpool import Job, Limits, Pool, RejectedError, Suspend, Usage
from tests.drivers import LANGUAGES, SPIN, Client, derive, eventually
from tests.pool.processes import spinning_worker, workers

MIB = 1 << 20
TAKE = {
    "javascript": "globalThis.held = new Uint8Array(40 << 20);",
    "jq": '("x" * 41943040 | length | empty),',
    "python": "held = bytes(40 << 20)\n",
}


def kernels_count_ms(process):
    with open(f"/proc/{process.pid}/schedstat") as file:  # noqa: PTH123
        return int(file.read().split()[0]) / 1e6


def test_cpu_time_is_the_kernels_count_and_leaves_out_sleep_and_tools():
    with Pool("python", workers=1, tools={"nap": lambda: __import__("time").sleep(0.2)}) as pool:
        pool.run("python", "1")
        before = {process: kernels_count_ms(process) for process in workers(pool)}
        spun = pool.run("python", "sum(range(5_000_000))").check().usage
        counted = max(kernels_count_ms(process) - count for process, count in before.items())
        assert spun.cpu_ms == pytest.approx(counted, rel=0.1, abs=5) and spun.tool_wait_ms == 0
        slept, waited = (
            pool.run("python", code).check() for code in ("import time; time.sleep(0.2)", "await tools.nap()")
        )
    assert 0 < slept.usage.cpu_ms < slept.duration_ms / 4 and slept.usage.tool_wait_ms == 0
    assert 0 < waited.usage.cpu_ms < waited.duration_ms / 4 and 100 < waited.usage.tool_wait_ms < waited.duration_ms


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_killed_job_has_its_usage_and_the_next_job_none_of_it(pool, language):
    killed = pool.run(
        language,
        f"{TAKE[language]} ({SPIN[language]})" if language == "jq" else TAKE[language] + SPIN[language],
        limits=Limits(max_cpu_ms=400),
    )
    assert (killed.status, killed.failure.reason, killed.failure.retryable) == ("failed", "cpu_limit", False)
    assert "maxCpuMs (400 ms)" in killed.failure.message and 400 <= killed.usage.cpu_ms <= killed.duration_ms
    small = pool.run(language, "1").usage
    assert 0 < small.cpu_ms < 100 and 0 < small.peak_memory_bytes <= killed.usage.peak_memory_bytes - 30 * MIB


def test_each_job_of_a_frame_has_its_own_usage(pool):
    with pool.prepare("js", "f = (n) => new Uint8Array(n << 20).length", entry="f") as script:
        sizes = [0] * 300 + [9, 0] * 20
        results = list(script.map(sizes))
    assert [each.usage.peak_memory_bytes > 9 * MIB for each in results] == [size == 9 for size in sizes]
    assert all(0 < each.usage.cpu_ms <= each.duration_ms + 0.1 for each in results)


def test_a_cell_is_charged_for_its_sessions_memory_and_is_undone_at_the_cpu_limit(pool):
    with pool.session("python", limits=Limits(max_cpu_ms=1000)) as session:
        grown = session.run(TAKE["python"] + "n = 1").check().usage.peak_memory_bytes
        assert session.run("n = 2\nwhile True: pass", limits=Limits(max_cpu_ms=20)).rolled_back
        assert (after := session.run("n")).value == 1 and after.usage.peak_memory_bytes == grown > 40 * MIB


def test_a_resumed_cell_is_charged_to_its_sessions_tenant(pool):
    def ask():
        raise Suspend("may I?")

    with pool.session("js", tenant="a", tools={"ask": ask}) as session:
        [call] = session.run("await tools.ask()").pending
        result = session.resume({call.id: 7})
    assert (result.value, result.tenant) == (7, "a") and result.usage.cpu_ms > 0


def test_sleeping_is_free_of_the_cpu_limit_and_the_owners_is_a_ceiling():
    with Pool("js", limits=Limits(max_cpu_ms=50)) as pool:
        assert pool.run("js", "await new Promise((wake) => setTimeout(wake, 150)); 1").value == 1
        assert pool.run("js", SPIN["javascript"]).failure.reason == "cpu_limit"
        with pytest.raises(RejectedError, match="above this pool's 50; its owner can raise that with --max-cpu-ms"):
            pool.run("js", "1", limits=Limits(max_cpu_ms=51))
        limits = pool.status()["limits"]
        assert (limits["maxCpuMs"], limits["maxQueueMs"], "at most 50 ms" in pool.describe("js")) == (50, None, True)


def test_a_job_that_waits_too_long_is_refused_and_can_be_sent_again():
    hurried = Limits(max_queue_ms=30)
    with Pool("js", workers=1, max_queue=1, limits=Limits(timeout_ms=60_000)) as pool:
        assert pool.run("js", "1", limits=hurried).value == 1  # Starting the language does not count.
        session = pool.session("js", limits=hurried)
        recorded_call = pool.prepare("js", "f = (n) => n", entry="f", record=True).call(1).recording
        ahead = [pool.submit("js", SPIN["javascript"]) for _ in range(2)]
        for ask in (
            lambda: pool.run("js", "1", limits=hurried),
            lambda: pool.submit("js", "1", limits=hurried).result(),
            lambda: session.run("1"),
            lambda: pool.replay(recorded_call, limits=hurried),
        ):
            with pytest.raises(RejectedError, match=r"maxQueueMs \(30\)") as refusal:
                ask()
            result = refusal.value.result
            assert (result.status, result.failure.reason, result.failure.retryable) == (
                "rejected",
                "queue_timeout",
                True,
            )
            assert result.queue_ms >= 30 and result.usage == Usage()
        assert [each.status for each in pool.map([Job("js", "1", limits=hurried)] * 3)] == ["rejected"] * 3
        assert (
            all(future.cancel() for future in reversed(ahead))
            and session.run("2", limits=Limits(max_queue_ms=60_000)).value == 2
        )


def test_the_totals_and_the_log_tell_of_every_job_and_kill_but_of_no_script_or_data(caplog):
    caplog.set_level(logging.DEBUG, "sandpool")
    with Pool("js", workers=1, limits=Limits(timeout_ms=60_000)) as pool:
        code = "console.log(readText()); /* private script */ for (;;);"
        results = [*pool.map([Job("js", "1")] * 50), *pool.map([Job("cobol", ""), Job("js", "throw 1")])]
        results.append(pool.run("js", code, input="private data", tenant="acme", limits=Limits(timeout_ms=30)))
        crashing = pool.submit("js", code, input="private data")
        (victim := spinning_worker(pool)).kill()
        results.append(crashing.result())
        totals = pool.status()["totals"]
    jobs = {"success": 50, "rejected": 1, "failed": 2, "timed_out": 1, "cancelled": 0, "unavailable": 0, "suspended": 0}
    assert (totals["jobs"], totals["kills"], totals["lostWorkers"]) == (jobs, 1, 1)
    assert totals["cpuMs"] == pytest.approx(sum(each.usage.cpu_ms for each in results), abs=0.01)
    assert totals["peakMemoryBytes"] == max(each.usage.peak_memory_bytes for each in results)
    killed, lost = caplog.records
    assert (
        killed.getMessage() == f"killed the javascript worker {killed.pid} during a job of the tenant 'acme': timeout"
    )
    assert lost.getMessage() == f"lost the javascript worker {victim.pid} during a job: worker_crashed"
    assert "private" not in caplog.text and not psutil.pid_exists(killed.pid)


def test_usage_and_both_limits_are_on_the_wire():
    with Client("--enable", "js", "--workers", "1", "--timeout-ms", "60000") as client:
        answer = client.ask(derive(SPIN["javascript"], limits={"maxCpuMs": 20}))
        assert answer["failure"]["reason"] == "cpu_limit" and answer["usage"]["cpuMs"] >= 20
        assert answer["usage"].keys() == {"cpuMs", "peakMemoryBytes", "toolWaitMs"}
        client.send(derive(SPIN["javascript"], id=1))
        late = client.ask(derive("1", id=2, limits={"maxQueueMs": 10}))
        assert (late["toolStatus"], late["deriveExecution"]["status"], late["failure"]["retryable"]) == (
            "ok",
            "rejected",
            True,
        )
        assert eventually(lambda: client.ask({"op": "status"})["totals"]["jobs"])["rejected"] == 1
