"""A worker that has been taken over can fail its own job, and nothing else."""

import pytest

from sandpool import Limits, Pool
from tests.drivers import LANGUAGES, eventually, gone
from tests.pool.processes import assert_works, idle_workers, workers

BREACHES = {
    "garbage": "an unexpected frame",
    "oversized": f"a frame of {1 << 60} bytes",
    "half_then_exit": "the worker died",
    "two_answers": "more after its report",
    "not_json": "a report that cannot be read",
    "invented_reason": "a report that cannot be read",
    "tool_call": "an unexpected frame",
    "past_the_cap": "bytes of output, where 4096 is the most",
}


def misbehave(pool, fault, language="jq", **options):
    """The result, once the worker that gave it is gone and another has worked."""
    assert_works(pool, language)
    culprit = idle_workers(pool)[-1]
    result = pool.run(language, f'"FAULT:{fault}"', **options)
    eventually(lambda: gone(culprit))
    assert_works(pool, language)
    return result


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_worker_that_breaks_the_protocol_is_killed_and_fails_only_its_job(sabotage, language):
    with Pool(language, limits=Limits(max_output_bytes=4096, timeout_ms=60_000)) as pool:
        for fault, message in BREACHES.items():
            result = misbehave(pool, fault, language)
            assert (fault, result.failure.reason) == (fault, "worker_crashed")
            assert message in result.failure.message
            assert len(result.stdout_bytes + result.stderr_bytes) <= 4096


def test_a_worker_cannot_return_or_read_a_file_that_a_script_could_not(sabotage):
    lies = {
        **dict.fromkeys(("file_above", "file_absolute", "file_twice", "file_in_file"), "whose name is not allowed"),
        **dict.fromkeys(("file_too_short", "files_too_many"), "too many files, or files whose sizes do not add up"),
        **dict.fromkeys(("read_of_no_file", "read_past_the_end"), "bytes that the job was not given"),
        "file_not_text": "a list of files that cannot be read",
        "file_past_the_cap": "4097 bytes of output",
        "file_list_too_long": f"a list of files of {1 << 30} bytes",
        "read_too_large": "a read that cannot be understood",
        "layer_unasked": "an unexpected frame",
    }
    with Pool("jq", limits=Limits(max_output_bytes=4096)) as pool:
        for fault, message in lies.items():
            result = misbehave(pool, fault, input="1", files={"given": "text"})
            assert (fault, result.failure.reason, result.files) == (fault, "worker_crashed", {})
            assert message in result.failure.message


def test_a_worker_that_lies_about_a_layer_has_its_cell_undone(sabotage):
    lies = {
        **dict.fromkeys(("patch_empty", "patch_after_the_end"), "a patch that is empty, or comes after the end"),
        **dict.fromkeys(("patches_without_end", "kept_too_large"), "a layer that is larger than its memory"),
        "patch_too_large": "where 1048576 is the most",
        "kept_unreadable": "a layer whose end cannot be read",
    }
    with Pool("js", limits=Limits(max_memory_bytes=16 << 20)) as pool, pool.session("js") as session:
        session.run("x = 1")
        for fault, message in lies.items():
            result = session.run(f'x = "FAULT:{fault}"')
            assert (fault, result.failure.reason, result.rolled_back) == (fault, "worker_crashed", True)
            assert message in result.failure.message
            assert session.run("x").value == 1


@pytest.mark.parametrize("language", ["javascript", "python"])
def test_no_byte_of_a_session_is_in_the_memory_that_a_stranger_runs_in(sabotage, language):
    look = '"FAULT:in_memory"'
    with Pool(language, workers=1, limits=Limits(max_memory_bytes=48 << 20)) as pool:
        owners = [pool.session(language) for _ in range(2)]
        for stranger in (pool.session(language).run, lambda code: pool.run(language, code)):
            for number, owner in enumerate(owners):  # Between them, they fill the worker and the spare.
                owner.run("x = [y, y + y]; 0", variables={"y": f"secret-{number}" * 99_999}).check()
            assert stranger(look).failure.message == "[]"
        assert owners[0].run(look).failure.message == '["secret-0"]'


def test_a_worker_cannot_put_off_its_deadline(sabotage):
    with Pool("jq") as pool:
        for fault in ("half_then_hang", "drip", "never_starting", "nan_start"):
            assert (fault, misbehave(pool, fault, limits=Limits(timeout_ms=100)).status) == (fault, "timed_out")


def test_a_worker_cannot_call_a_tool_that_its_job_was_not_given(sabotage):
    with Pool("js", tools={"present": lambda: 1}) as pool:
        result = misbehave(pool, "tool_call", "javascript")
    assert "a tool that this job does not have" in result.failure.message
    assert result.tool_calls == ()


def test_a_value_that_is_not_json_is_never_handed_on(sabotage):
    with Pool("js") as pool:
        result = pool.run("js", '"FAULT:broken_value"')
    assert (result.has_value, result.failure.reason) == (False, "script_error")


def test_a_bloated_worker_is_retired_and_a_lean_one_is_kept(sabotage):
    with Pool("js") as pool:
        assert misbehave(pool, "bloat", "javascript").status == "success"
        lean = idle_workers(pool)[-1]
        pool.run("js", "await new Promise(done => setTimeout(done, 30))").check()
        assert lean in workers(pool)
        assert all(1 << 20 < worker["memoryBytes"] < 96 << 20 for worker in pool.status()["pool"]["processes"])
