"""One slow or greedy party makes the pool slower at worst. It never costs another job its answer, or us our memory."""

import asyncio
import json
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import Future, wait
from contextlib import closing

import psutil
import pytest

from sandpool import Job, Limits, Pool
from sandpool.model import json_check
from sandpool.service.requests import Batch, Derive
from sandpool.vault.database import FILE_NAME
from tests.batch.batches import running, write_jobs
from tests.drivers import SPIN, Client, derive, eventually

MIB = 1 << 20
SLEEP = "await new Promise((done) => setTimeout(done, {}))"


def counts(pool):
    return pool._coordinator.scheduler.counts()


def peak_memory(pid):
    with open(f"/proc/{pid}/status") as status:  # noqa: PTH123
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))


def wait_until_idle(pid):
    """Returns once the process has used almost no processor time for half a second."""
    process, before = psutil.Process(pid), -1
    while (used := sum(process.cpu_times()[:2])) - before > 0.03:
        before = used
        time.sleep(0.5)


def test_a_job_of_many_short_calls_does_not_wait_behind_another_job_after_each():
    with Pool("js", workers=1, tools={"lookup": lambda: time.sleep(0.005) or 1}) as pool:
        job = pool.submit("js", "let n = 0; for (let i = 0; i < 100; i++) n += await tools.lookup(); n")
        backlog = [pool.submit("js", SLEEP.format(200), tools={}) for _ in range(100)]
        assert job.result().check().value == 100
        assert sum(other.done() for other in backlog) < 30
        pool.close(cancel=True)


def test_a_wait_for_a_slot_never_counts_against_a_script():
    replied = threading.Event()
    with Pool("js", workers=1, limits=Limits(timeout_ms=100_000)) as pool:
        limits = Limits(timeout_ms=500, tool_timeout_ms=500)
        job = pool.submit("js", "await tools.get()", tools={"get": replied.wait}, limits=limits)
        blocker = pool.submit("js", SPIN["javascript"])
        eventually(lambda: counts(pool).waiting_for_tools)
        replied.set()
        assert wait([job], 1.2).not_done  # This is longer than both of its limits together.
        blocker.cancel()
        assert job.result().check().value is True


AT_THE_DESCRIPTOR_LIMIT = """
import asyncio, collections, json, resource, sys
from sandpool import Job, Pool
from sandpool.pool import attempt

attempt._NESTED_PATIENCE_SECONDS /= 5

async def nap():
    await asyncio.sleep(0.2)

async def nest():
    await asyncio.sleep(0.5)
    return (await pool.arun("js", "1")).status

async def main():
    await asyncio.to_thread(pool.status)
    await pool.arun("js", "await tools.nap()")
    resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48))
    results = await asyncio.gather(*(pool.arun(*job) for job in json.loads(sys.argv[1])))
    print(json.dumps(collections.Counter(result.failure.type if result.failure else "success" for result in results)))

with Pool("js,jq", workers=2, tools={"nap": nap, "nest": nest}) as pool:
    asyncio.run(main())
"""


def at_the_descriptor_limit(jobs):
    command = [sys.executable, "-c", AT_THE_DESCRIPTOR_LIMIT, json.dumps(jobs)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=50)  # A stall would last for 60 s.
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


def test_at_the_descriptor_limit_the_pool_only_gets_slower():
    assert at_the_descriptor_limit([["js", "await tools.nap()"], ["jq", "1"]] * 60) == ({"success": 120}, "")


def test_a_nested_job_that_can_never_have_a_worker_names_the_descriptor_limit():
    outcomes, log = at_the_descriptor_limit([["js", "await tools.nest()"]] * 20)
    assert sum(outcomes.values()) == 20
    assert outcomes.keys() <= {"success", "UnavailableError"}
    assert "ulimit -n" in log


@pytest.mark.parametrize("character", ["x", "\\0"])
def test_serve_starts_no_job_while_its_answers_are_unread(character):
    with Client("--enable", "js", "--workers", "2") as client:
        client.ask(derive("1"))
        before = peak_memory(client.process.pid)
        client.send(*[derive(f"writeText('{character}'.repeat(1e6))")] * 100)
        wait_until_idle(client.process.pid)
        assert peak_memory(client.process.pid) - before < 60 * MIB
        assert all(len(client.read()["stdout"]) == 1_000_000 for _ in range(12))  # It goes on as they are read.


def test_batch_starts_no_job_while_its_window_is_full_behind_a_slow_one(tmp_path):
    wordy = [derive("writeText('x'.repeat(4e6))")] * 150
    jobs = write_jobs(tmp_path / "jobs", derive("1"), derive(SLEEP.format(100_000)), *wordy)
    flags = ("--enable", "js", "--workers", "2", "--timeout-ms", "200000", "--max-output-bytes", "4MiB")
    with running(jobs, *flags, out=tmp_path / "out", lines=1) as process:
        wait_until_idle(process.pid)
        assert 128 * MIB < peak_memory(process.pid) < 230 * MIB


def test_jobs_that_wait_for_the_vault_hold_no_slot(tmp_path):
    with Pool("js", workers=2, vault=tmp_path) as pool:
        pool.run("js", "0").check()
        with closing(sqlite3.connect(tmp_path / FILE_NAME, isolation_level=None)) as other_writer:
            other_writer.execute("BEGIN IMMEDIATE")
            stuck = [pool.submit("js", f"{number}") for number in range(40)]
            eventually(lambda: counts(pool).storing >= 16 and not counts(pool).running)
            assert pool.run("js", "2", persist=False).value == 2
            assert not any(job.done() for job in stuck)
            assert counts(pool).queued > 20  # Their outputs are not piling up in memory.
        assert all(job.result().check().output_id for job in stuck)


DERIVE = b'"operation":{"language":"js","code":"1"}'


@pytest.mark.parametrize(
    ("before", "element", "after", "said"),
    [
        (DERIVE + b',"sources":[', b"{}", b"]", "at most 4096 sources"),
        (DERIVE + b',"tools":[', b'"ab"', b"]", "tools has more than 4096"),
        (DERIVE[:-1] + b',"flags":[', b'"-r"', b"]}", "operation.flags has more than 4096"),
        (b'"op":"batch","steps":[', b"0", b"]", "steps has more than 4096"),
        (b'"op":"batch","steps":[{' + DERIVE + b',"sources":[', b"{}", b"]}]", "at most 4096 sources"),
    ],
    ids=["sources", "tools", "flags", "steps", "a step's sources"],
)
def test_a_line_with_a_huge_list_is_refused_in_a_few_times_its_size(before, element, after, said):
    line = b'{"id":1,' + before + (element + b",") * (10 * MIB // (len(element) + 1)) + element + after + b"}\n"
    with Client("--enable", "js") as client:
        client.ask({"op": "cancel", "target": 0})
        at_rest = peak_memory(client.process.pid)
        client.write(line)
        answer = client.read()
        assert (answer["id"], said in json.dumps(answer)) == (1, True)
        assert peak_memory(client.process.pid) - at_rest < 5 * len(line)


def test_a_timeout_is_kept_while_another_jobs_large_value_is_being_checked(pool, monkeypatch):
    checking, timed_out = threading.Event(), threading.Event()
    monkeypatch.setattr(json_check, "let_other_threads_run", lambda: checking.set() or timed_out.wait(60))
    large = pool.submit("js", "Array(100_000).fill([])")
    assert checking.wait(60)
    assert pool.submit("js", SPIN["javascript"], limits=Limits(timeout_ms=20)).result(30).status == "timed_out"
    assert not large.done()
    timed_out.set()
    assert len(large.result().value) == 100_000


def test_a_timeout_is_kept_while_the_large_args_of_a_batchs_step_are_being_checked(pool, monkeypatch):
    checking, timed_out, answered = threading.Event(), threading.Event(), Future()
    monkeypatch.setattr(json_check, "let_other_threads_run", lambda: checking.set() or timed_out.wait(60))
    step = Derive(Job("js", "args.rows.length", args={"rows": [[]] * 100_000}))
    pool._coordinator.start(Batch((("large", step),), ()), answered.set_result)
    assert checking.wait(60)
    assert pool.submit("js", SPIN["javascript"], limits=Limits(timeout_ms=20)).result(30).status == "timed_out"
    timed_out.set()
    assert answered.result(60).steps[0].response.value == 100_000


def test_calls_of_arun_wait_their_turn_outside_a_full_queue_without_blocking_the_loop():
    async def main(pool):
        blocker = asyncio.create_task(pool.arun("js", SPIN["javascript"]))
        calls = [asyncio.create_task(pool.arun("js", f"{number}")) for number in range(500)]
        await asyncio.sleep(0)
        seen = pool.status()["pool"]
        assert (seen["running"], seen["queued"], seen["waitingForRoom"]) == (1, 2, 498)
        calls.pop().cancel()
        blocker.cancel()
        while not calls[-1].done():
            assert counts(pool).queued <= 2
            await asyncio.sleep(0)
        assert [result.value for result in await asyncio.gather(*calls)] == list(range(499))

    with Pool("js", workers=1, max_queue=2, limits=Limits(timeout_ms=100_000)) as pool:
        pool.status()
        asyncio.run(main(pool))
