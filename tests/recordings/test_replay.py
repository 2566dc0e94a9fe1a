"""A recorded job runs again exactly, and `seed` and `now` choose its chance."""

import asyncio
import time
from datetime import UTC, datetime

import pytest

from sandpool import Limits, RejectedError

CHANCY = {
    "python": "import random, time, uuid, os\n"
    "print(random.random(), uuid.uuid4(), os.urandom(3), list({'a', 'b', 'c'}))\n"
    "[time.time_ns(), time.monotonic(), time.perf_counter(), time.process_time(), read_text()]",
    "javascript": "console.log(Math.random(), crypto.randomUUID()); [Date.now(), performance.now(), readText()]",
    "jq": "[now, .]",
}
EVERY = pytest.mark.parametrize("language", list(CHANCY))


def seen(result):
    failure = result.failure and (result.failure.reason, result.failure.message)
    return result.status, result.stdout_bytes, result.stderr_bytes, result.value_json, result.files, failure


@EVERY
def test_a_replay_gives_the_same_result(pool, language):
    first = pool.run(language, CHANCY[language], input="7", record=True).check()
    time.sleep(0.002)
    assert seen(pool.run(language, CHANCY[language], input="7")) != seen(first)
    again = pool.replay(first.recording)
    assert seen(again) == seen(first) == seen(asyncio.run(pool.areplay(first.recording)))
    assert pool.run(language, CHANCY[language], input="7").recording is None


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("js", "o = []; await Promise.all([3, 1, 2].map(async (n) => o.push(await tools.slow(n).catch(String)))); o"),
        (
            "python",
            "import asyncio\no = []\nasync def f(n):\n  try: o.append(await tools.slow(n))\n"
            "  except Exception as e: o.append(str(e))\nawait asyncio.gather(*map(f, [3, 1, 2]))\no",
        ),
    ],
)
def test_a_replay_has_the_replies_in_the_same_order_and_calls_no_tool(pool, language, code):
    calls = []

    def slow(n):
        calls.append(n)
        time.sleep(n / 50)
        return 1 / (n - 2)

    first = pool.run(language, code, tools={"slow": slow}, record=True).check()
    assert seen(pool.replay(first.recording, tools={"slow": slow})) == seen(first)
    assert sorted(calls) == [1, 2, 3]


@pytest.mark.parametrize(
    ("language", "code", "limits"),
    [
        ("python", "import random; print(1); raise ValueError(random.random())", None),
        ("js", "console.log(Math.random()); for (;;);", Limits(timeout_ms=50)),
        ("js", "for (;;) console.log(Math.random())", Limits(max_output_bytes=500)),
        ("jq", "now | error", None),
    ],
)
def test_a_failure_is_replayed(pool, language, code, limits):
    first = pool.run(language, code, record=True, limits=limits)
    assert first.status != "success" and seen(pool.replay(first.recording)) == seen(first)


def test_a_script_that_reads_the_clock_in_a_loop_has_a_small_recording(pool):
    code = "let n = 0; const end = Date.now() + 200; while (Date.now() < end) n++; n"
    first = pool.run("js", code, record=True).check()
    assert len(first.recording) < 150_000 and pool.replay(first.recording).value == first.value


def test_a_replay_does_not_sleep(pool):
    first = pool.run("python", "import time; time.sleep(0.3); time.time()", record=True)
    assert pool.replay(first.recording, limits=Limits(timeout_ms=250)).value == first.value


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import random, secrets; [random.random(), secrets.token_hex()]"),
        ("js", "[Math.random(), crypto.randomUUID()]"),
    ],
)
def test_a_seed_chooses_the_random_numbers(pool, language, code):
    first, again, other = (pool.run(language, code, seed=seed).check().value for seed in (0, 0, 1))
    assert first == again and not set(first) & set(other)


@pytest.mark.parametrize(
    ("language", "code"), [("python", "import time; time.time()"), ("js", "Date.now() / 1000"), ("jq", "now")]
)
def test_now_chooses_where_the_clock_starts(pool, language, code):
    start = datetime(2001, 2, 3, tzinfo=UTC)
    [seconds] = pool.run(language, code, now=start).check().values
    assert 0 <= seconds - start.timestamp() < 5


def test_a_file_given_by_path_is_recorded_only_by_its_hash(pool, tmp_path):
    (path := tmp_path / "data").write_text("on the disk")
    first = pool.run("python", "open('a').read() + open('b').read()", files={"a": path, "b": "!"}, record=True)
    assert str(tmp_path).encode() not in first.recording
    assert pool.replay(first.recording, files={"a": path}).value == "on the disk!"
    with pytest.raises(RejectedError, match="'a' is not in files"):
        pool.replay(first.recording)
    path.write_text("on the disc")
    with pytest.raises(RejectedError, match="other contents"):
        pool.replay(first.recording, files={"a": path})


def test_a_job_runs_on_past_the_limit_of_its_recording(pool):
    options = {"tools": {"text": lambda: "x" * 9999}, "limits": Limits(max_recording_bytes=5000), "record": True}
    result = pool.run("js", "(await tools.text()).length", **options)
    assert result.value == 9999
    with pytest.raises(RejectedError, match="maxRecordingBytes"):
        pool.replay(result.recording)
