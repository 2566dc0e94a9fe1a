import asyncio
import concurrent.futures
import itertools
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import sandpool
from sandpool import Job, Limits, Output, Pool, RejectedError, ScriptError, ScriptTimeoutError, UnavailableError
from tests.drivers import SPIN, eventually

LONG = Limits(timeout_ms=60_000)


def running(pool):
    return pool.status()["pool"]["running"]


def test_a_result_has_output_a_value_and_the_jobs_id(pool):
    code = "console.log('out'); readLines('log').filter(l => l.includes(args.level)).length"
    result = pool.run("js", code, sources={"log": "INFO a\nERROR b\n"}, args={"level": "ERROR"}, id=7)
    assert (result.status, result.stdout, result.value, result.failure) == ("success", "out\n", 1, None)
    assert (result.id, result.language, result.output_id) == (7, "javascript", None)
    assert pickle.loads(pickle.dumps(result)) == result


def test_values_are_what_jq_printed(pool):
    assert pool.run(Job("jq", ".items[].id", input=b'{"items": [{"id": 1}, {"id": "a"}]}')).check().values == [1, "a"]
    with pytest.raises(RejectedError, match="not a series of JSON values"):
        _ = pool.run("jq", '"raw text"', flags=["-r"]).values


def test_check_raises_the_error_that_fits(pool):
    failed = pool.run("javascript", "console.log('before'); null.x")
    with pytest.raises(ScriptError, match="TypeError") as raised:
        failed.check()
    assert pickle.loads(pickle.dumps(raised.value)).result.stdout == "before\n"
    with pytest.raises(ScriptTimeoutError, match="20 ms"):
        pool.run("javascript", SPIN["javascript"], limits=Limits(timeout_ms=20)).check()


@pytest.mark.parametrize(
    ("job", "said"),
    [
        (Job("ruby", "1"), "'ruby' is not a language"),
        (Job("js", None), "script must be a str"),
        (Job("js", "'\ud83d'"), "surrogate"),
        (Job("js", "1" * 300_000), "maxScriptBytes"),
        (Job("js", "1", sources={"9lives": ""}), "alias '9lives'"),
        (Job("js", "1", sources={"a\n": ""}), "alias"),
        (Job("js", "1", sources=["text"]), "dict by alias"),
        (Job("js", "1", sources={"a": 1}), "source a must be"),
        (Job("js", "1", sources={"input": ""}, input=""), "given twice"),
        (Job("js", "1", input=b"ok\n\xff"), "offset 3, line 2"),
        (Job("js", "1", input="é" * 6, limits=Limits(max_input_bytes=11)), "maxInputBytes"),
        (Job("js", "1", input="12345", args={"a": 1}, limits=Limits(max_input_bytes=11)), "maxInputBytes"),
        (Job("js", "1", args=[1]), "args must be a dict"),
        (Job("js", "1", args={"a": float("nan")}), "no JSON form"),
        (Job("js", "1", args={"a": {1}}), "no JSON form"),
        (Job("js", "1", flags=["-r"]), "takes no flags"),
        (Job("jq", "1", flags="-r"), "list of strings"),
        (Job("js", "1", limits={"timeout_ms": 1}), "sandpool.Limits"),
        (Job("js", "1", limits=Limits(timeout_ms=0)), "at least 1"),
        (Job("js", "1", limits=Limits(timeout_ms=1.5)), "whole number"),
        (Job("js", "1", limits=Limits(timeout_ms=60_001)), "60001, above this pool's 60000; .* --timeout-ms"),
    ],
)
def test_a_job_that_cannot_start_raises_but_map_yields_it(pool, job, said):
    with pytest.raises(RejectedError, match=said):
        pool.run(job)
    with pytest.raises(RejectedError, match=said):
        pool.submit(job).result()
    assert [result.status for result in pool.map([job, Job("js", "1")])] == ["rejected", "success"]


def test_input_of_exactly_the_limit_is_taken(pool):
    assert pool.run("js", "readText()", input="é" * 6, limits=Limits(max_input_bytes=12)).value == "é" * 6


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"languages": ["cobol"]}, "cobol"),
        ({"workers": 0}, "workers"),
        ({"network": "on"}, "off"),
        ({"encoding": "klingon"}, "klingon"),
        ({"limits": Limits(timeout_ms=3_600_001)}, "3600000"),
        ({"limits": Limits(timeout_ms=9), "max_limits": Limits(timeout_ms=8)}, "max_limits"),
    ],
)
def test_bad_settings_are_refused_at_once(options, said):
    with pytest.raises(RejectedError, match=said):
        Pool(**options)


def test_nothing_runs_until_the_owner_names_a_language(monkeypatch):
    with Pool() as pool:
        assert pool.status()["executionStatus"] == "disabled"
        with pytest.raises(UnavailableError, match="not enabled") as raised:
            pool.run("jq", "1")
    assert raised.value.failure.kind == "script_derive_disabled"
    monkeypatch.setenv("SANDPOOL_ENABLE", "jq")
    with Pool() as pool:
        assert pool.run("jq", "1").values == [1]


def test_a_field_that_a_job_leaves_unset_is_the_pools():
    with Pool("js", limits=Limits(max_output_bytes=5)) as pool:
        assert pool.run("js", "writeText('123456')", limits=Limits(timeout_ms=4000)).stdout == "12345"


def test_a_path_is_read_as_text_without_its_bom(pool, tmp_path):
    (path := tmp_path / "données 1.json").write_bytes(b'\xef\xbb\xbf{"a": "\xc3\xa9"}\r\n')
    assert pool.run("js", "readJson().a", input=path).value == "é"
    assert pool.run("js", "readJson().a", input=path.read_bytes()).value == "é"
    for unreadable, said in ((tmp_path / "absent", "No such file"), (tmp_path, "folder")):
        with pytest.raises(UnavailableError, match=said):
            pool.run("js", "1", input=unreadable)
    with pytest.raises(RejectedError, match="maxInputBytes"):
        pool.run("js", "1", input=Path("/dev/zero"))


def test_threads_each_get_their_own_answers(pool):
    def ask(n):
        return pool.run(("javascript", "jq", "python")[n % 3], f"{n} + 0").values

    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        assert list(threads.map(ask, range(300))) == [[n] for n in range(300)]


def test_a_future_can_be_cancelled_queued_or_running(pool):
    futures = [pool.submit("js", SPIN["javascript"], limits=LONG) for _ in range(3)]
    eventually(lambda: running(pool) == 2)
    assert "2/2 running, 1 queued" in repr(pool)
    assert all(future.cancel() for future in reversed(futures))
    assert not concurrent.futures.wait(futures, 20).not_done
    assert pool.submit("js", "6 * 7").result().value == 42


def test_a_futures_callback_may_use_the_pool():
    seen = concurrent.futures.Future()
    with Pool("js", workers=1) as pool:
        first = pool.submit("js", "await new Promise(r => setTimeout(r, 20)); 6")
        first.add_done_callback(lambda done: seen.set_result(pool.run("js", f"{done.result().value} * 7").value))
        assert seen.result(20) == 42


def test_submit_waits_while_the_queue_is_full():
    with Pool("js", workers=1, max_queue=1, limits=LONG) as pool:
        pool.status()
        first, second = (pool.submit("js", code) for code in (SPIN["javascript"], "1"))
        third = threading.Thread(target=pool.submit, args=("js", "1"))
        third.start()
        third.join(0.2)
        assert third.is_alive()
        first.cancel()
        third.join()
        assert second.result().value == 1


def test_map_is_lazy_and_in_order_and_cancels_the_rest_when_closed(pool):
    taken = itertools.count()
    jobs = (Job("js", f"{n}" if n < 50 else SPIN["javascript"], id=n, limits=LONG) for n in taken)
    results = pool.map(jobs)
    assert [(r.id, r.value) for r in itertools.islice(results, 50)] == [(n, n) for n in range(50)]
    results.close()
    assert next(taken) < 100
    eventually(lambda: running(pool) == 0)


def test_map_can_yield_as_jobs_finish(pool):
    results = pool.map([Job("js", SPIN["javascript"], limits=LONG), Job("js", "1", id="quick")], ordered=False)
    assert next(results).id == "quick"
    results.close()


def test_arun_leaves_the_loop_free_and_cancelling_it_kills_the_job():
    async def main():
        async with Pool("js", workers=1, limits=LONG) as pool:
            stuck = asyncio.create_task(pool.arun("js", SPIN["javascript"]))
            behind = asyncio.gather(*(pool.arun("js", f"{n}") for n in range(300)))
            await asyncio.sleep(0.3)
            stuck.cancel()
            assert [result.value for result in await behind] == list(range(300))
            with pytest.raises(UnavailableError):
                await pool.arun("jq", "1")
            return stuck.cancelled()

    assert asyncio.run(main())


def test_leaving_a_pool_finishes_its_jobs_unless_an_error_is_leaving_it():
    with Pool("js") as pool:
        pending = pool.submit("js", "await new Promise(r => setTimeout(r, 50)); 1")
    assert pending.result(0).value == 1
    with pytest.raises(RejectedError, match="closed"):
        pool.run("js", "1")
    with pytest.raises(KeyError), Pool("js", limits=LONG) as pool:
        stuck = pool.submit("js", SPIN["javascript"])
        raise KeyError
    assert not concurrent.futures.wait([stuck], 20).not_done
    assert stuck.cancelled()


@pytest.mark.parametrize("how", [["-"], ["-i"], ["script.py"]], ids=["piped", "repl", "file"])
def test_it_works_with_no_main_guard_and_no_close(tmp_path, how):
    code = "from sandpool import Pool\nprint('once'); pool = Pool('js'); print(pool.run('js', '6 * 7').value)\n"
    (tmp_path / "script.py").write_text(code)
    done = subprocess.run(
        [sys.executable, "-W", "error", *how], input=code, text=True, capture_output=True, cwd=tmp_path
    )
    assert (done.stdout, done.returncode, "Traceback" in done.stderr) == ("once\n42\n", 0, False)


def test_outputs_are_stored_only_when_a_vault_is_named_and_can_be_derived_from(pool, tmp_path):
    with pytest.raises(UnavailableError, match="no vault"):
        pool.run("js", "1", input=Output("ffout_" + "0" * 24))
    with Pool("js", vault=tmp_path) as kept:
        first = kept.run("js", "/* private script */ console.log('a\\nb')")
        second = kept.run("js", "readLines().join('+')", input=Output(first.output_id))
        assert kept.vault.retrieve(second.output_id).text == "a+b"
        assert f"rec|vault|{second.output_id}|value|" in second.rows()
        assert kept.run("js", "1", persist=False).output_id is None
        assert kept.run("js", "writeText('cut short')", limits=Limits(max_output_bytes=3)).output_id is None
        assert kept.run("js", "throw 'private error'").output_id is None
        assert kept.vault.stats().records == 2
    assert not any(b"private" in path.read_bytes() for path in tmp_path.iterdir())


def test_a_full_vault_is_a_storage_failure_that_keeps_the_output(tmp_path):
    with Pool("js", vault=tmp_path, max_vault_bytes=100_000) as pool:
        result = pool.run("js", "for (let i = 0; i < 40000; i++) console.log(Math.random())")
    assert (result.status, result.failure.kind, result.output_id) == ("success", "storage_failure", None)
    assert result.stdout.count("\n") == 40000
    with pytest.raises(sandpool.StorageError):
        result.check()


def test_a_named_pipe_is_read_when_its_writer_comes_and_can_be_cancelled_until_then(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with Pool("js") as pool:
        abandoned = pool.submit("js", "1", input=pipe)
        eventually(lambda: running(pool))
        abandoned.cancel()
        assert not concurrent.futures.wait([abandoned], 20).not_done
        fed = pool.submit("js", "readText()", input=pipe)
        eventually(lambda: running(pool))
        pipe.write_text("late")
        assert fed.result().value == "late"


def test_rows_say_that_a_value_was_left_out_for_what_was_printed(pool):
    assert "omit|value|" in pool.run("js", "console.log('done'); 3").rows()
