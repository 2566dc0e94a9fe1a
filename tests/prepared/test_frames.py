"""Small jobs go to a worker many at a time, and each still has its own state, deadline and cap."""

import threading
from contextlib import suppress

import psutil
import pytest

from sandpool import Job, Limits, Pool
from sandpool.model.failure import Failure
from sandpool.pool.processes.shared_buffer import SharedBuffer
from sandpool.pool.processes.worker import Worker
from sandpool.service.records import map_records
from tests.drivers import eventually
from tests.pool.processes import workers

PLANTED = {
    "javascript": """let changed = false;
        function f({ n, trap }) {
          if (changed) return "a global was changed";
          if (trap === "loop") for (;;);
          if (trap === "flood") for (;;) console.log("x".repeat(99));
          if (trap === "bomb") for (const all = []; ; ) all.push(new Uint8Array(1e7));
          if (trap === "throw") throw new Error(n);
          changed = trap === "global";
          return n;
        }""",
    "python": """changed = False
def f(record):
    global changed
    if changed: return "a global was changed"
    trap = record.get("trap")
    while trap == "loop": pass
    while trap == "flood": print("x" * 99)
    if trap == "bomb": bytes(1 << 30)
    if trap == "throw": raise ValueError
    changed = trap == "global"
    return record["n"]""",
    "jq": """if .trap == "loop" then until(false; .) elif .trap == "flood" then repeat("x" * 99)
        elif .trap == "bomb" then "x" * (.n + 1e9) elif .trap == "throw" then error else .n end""",
}
TRAPS = {0: "loop", 777: "flood", 778: "bomb", 2500: "global", 4999: "loop", 5000: "throw", 7001: "bomb", 9999: "flood"}
REASONS = {"loop": "timeout", "flood": "output_limit", "bomb": "memory_limit", "throw": "script_error"}
LIMITS = Limits(timeout_ms=400, max_output_bytes=20_000, max_memory_bytes=48 << 20)


@pytest.fixture
def frame_sizes(monkeypatch):
    sizes = []

    def begin(worker, jobs, *rest, real=Worker.begin):
        sizes.append(len(jobs))
        return real(worker, jobs, *rest)

    monkeypatch.setattr(Worker, "begin", begin)
    return sizes


def mapped(pool, script, blocks):
    return [done for turn in map_records(pool._coordinator, script._prepared, blocks) for done in turn]


@pytest.mark.parametrize("language", list(PLANTED))
def test_among_ten_thousand_records_exactly_those_fail_that_should(pool, language, frame_sizes):
    lines = [f'{{"n": {n}, "trap": "{TRAPS.get(n)}"}}\n'.encode() for n in range(10_000)]
    with pool.prepare(language, PLANTED[language], entry=None if language == "jq" else "f", limits=LIMITS) as script:
        done = mapped(pool, script, (b"".join(lines[at : at + 1000]) for at in range(0, 10_000, 1000)))
    failing = {n: REASONS[trap] for n, trap in TRAPS.items() if trap in REASONS}
    assert {each.line - 1: each.failure.reason for each in done if each.failure} == failing
    assert b"".join(each.output for each in done) == b"".join(b"%d\n" % n for n in range(10_000) if n not in failing)
    assert sum(each.records for each in done) == 10_000 and len(frame_sizes) < 5000


@pytest.mark.parametrize("flags", [[], ["-s"], ["-e"], ["-n"], ["-r", "--stream"]])
@pytest.mark.parametrize(
    "code",
    ["[., [inputs]]", "if . == 2 then halt else ., input_line_number end", "debug", "., (numbers | error)", "false"],
)
def test_a_block_of_jq_records_gives_what_a_job_for_each_would(pool, code, flags):
    lines = [b"[1]", b"", b"2\r", b' "a" "b"', b"{", b" \t", b'{"a":null}', b"null"]
    with pool.prepare("jq", code, flags=flags) as script:
        done = mapped(pool, script, [b"".join(line + b"\n" for line in lines)])
    alone = {
        n: pool.run("jq", code, flags=flags, input=line.strip(b"\r")) for n, line in enumerate(lines, 1) if line.strip()
    }
    assert b"".join(each.output for each in done) == b"".join(result.stdout_bytes for result in alone.values())
    assert {each.line: each.failure for each in done if each.failure} == {
        n: r.failure for n, r in alone.items() if r.failure
    }


def test_a_record_that_cannot_be_read_fails_alone_and_cannot_pass_for_two_arguments(pool):
    lost = Failure("derive_validation_failure", "input_limit", "too long")
    with pool.prepare("js", "f = (...all) => all[0] === 0 ? null : all", entry="f") as script:
        done = mapped(pool, script, [b"1\n1,2\n\n0\n", lost, b'"\xff"\n12345678901234567890\n'])
    assert [(each.line, each.failure and each.failure.reason, each.output) for each in done] == [
        *[(1, None, b"[1]\n"), (2, "invalid_record", b""), (4, None, b""), (5, "input_limit", b"")],
        *[(6, "invalid_record", b""), (7, None, b"[12345678901234567890]\n")],
    ]


def test_plain_jobs_share_frames_but_no_state_and_keep_their_own_output(pool, frame_sizes):
    code = "console.log(typeof left); console.error(args.n); left = 1; if (args.n % 7 == 0) throw args.n; args.n"
    results = list(pool.map(Job("js", code, args={"n": n}, id=n) for n in range(1500)))
    assert [(r.id, r.stdout, r.stderr, r.value) for r in results] == [
        (n, "undefined\n", f"{n}\n", n if n % 7 else None) for n in range(1500)
    ]
    assert max(frame_sizes) > 4


def test_each_job_of_a_frame_has_its_whole_time(pool):
    jobs = (
        Job("python", f"import time; time.sleep({0.2 * (n % 100 > 97)})", limits=Limits(timeout_ms=390))
        for n in range(200)
    )
    assert {result.status for result in pool.map(jobs)} == {"success"}


def test_the_jobs_of_a_frame_count_against_a_workers_life(frame_sizes):
    with Pool("jq", workers=1, max_jobs_per_worker=10) as pool:
        pool.status()
        frame_sizes.clear()
        assert [r.values for r in pool.map(Job("jq", str(n)) for n in range(200))] == [[n] for n in range(200)]
        assert 1 < max(frame_sizes) <= 10 and all(each["jobs"] < 10 for each in pool.status()["pool"]["processes"])


def test_a_killed_worker_fails_at_most_the_job_that_it_was_running():
    kills, stop = [], threading.Event()

    def kill_now_and_then():
        while not stop.wait(0.03):
            for worker in workers(pool)[:1]:
                kills.append(worker)
                with suppress(psutil.Error):
                    worker.kill()

    with Pool("js", workers=2) as pool, pool.prepare("js", "f = (n) => (console.log(n), n)", entry="f") as script:
        (killer := threading.Thread(target=kill_now_and_then)).start()
        try:
            results = list(script.map(range(10_000)))
        finally:
            stop.set()
            killer.join()
    crashed = {n for n, result in enumerate(results) if result.failure}
    assert {results[n].failure.reason for n in crashed} == {"worker_crashed"} and len(crashed) <= len(kills)
    assert all(result.stdout in (f"{n}\n", "") and result.value in (n, None) for n, result in enumerate(results))
    assert sum(result.has_value for result in results) == 10_000 - len(crashed)


def test_results_that_nobody_takes_hold_back_later_jobs(pool, frame_sizes):
    with pool.prepare("js", "f = (n) => 'x'.repeat(n < 1000 ? 1 : 1e6)", entry="f") as script:
        results = script.map(range(2000))
        for _ in range(1000):
            next(results)
        window = results.gi_frame.f_locals["window"]
        eventually(lambda: window._is_holding_back and pool.status()["pool"]["running"] == 0)
        assert any(place.result is None for place in window._places)
        assert len([next(results) for _ in range(40)][-1].value) == 10**6
        results.close()


def test_a_finished_job_is_answered_though_its_worker_went_on_to_an_endless_one(monkeypatch, frame_sizes):
    # A worker that is never told of its frame's end does what one does that is told a moment too late.
    monkeypatch.setattr(SharedBuffer, "end_frame", lambda buffer: None)
    slow, endless = "const until = Date.now() + 50; while (Date.now() < until); 'slow'", "for (;;);"
    jobs = [Job("javascript", code) for code in ["0"] * 300 + [slow, endless]]
    pool, results = Pool("js", workers=1, limits=Limits(timeout_ms=600_000)), []
    (reader := threading.Thread(target=lambda: results.extend(pool.map(jobs)))).start()
    try:
        eventually(lambda: len(results) == 301)
    finally:
        pool.close(cancel=True)
        reader.join()
    assert [result.value for result in results[:301]] == [0] * 300 + ["slow"]
    assert results[301].status == "cancelled" and max(frame_sizes) > 1
