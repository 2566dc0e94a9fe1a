"""A file of requests: order, failures, bounds, and what a person is shown."""

import codecs
import json
import os
import pty
import re

import psutil
import pytest

from sandpool import Job
from sandpool.batch.ordered import OrderedRun
from sandpool.batch.plan import Item
from sandpool.batch.tally import Tally, Verdict
from sandpool.model.limits import Limits
from sandpool.model.settings import Settings
from sandpool.runners.local import LocalRunner
from sandpool.service.coordinator import Coordinator
from sandpool.service.requests import Derive
from sandpool.wire.answers import derive_answer
from tests.batch.batches import PAUSE, batch, mixed_jobs, refusal, results, running, timeless, write_jobs
from tests.drivers import SPIN, cli, derive

JS = ("--enable", "js")


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_results_are_the_answers_of_serve_in_the_order_of_the_jobs(tmp_path):
    others = [
        derive(SPIN["javascript"], id="spins", limits={"timeoutMs": 50}),
        derive("1", "python", id="disabled"),
        derive("'x'", id="rows", format="rows"),
        {"id": "search", "op": "search", "query": "x"},
        {"id": "steps", "op": "batch", "steps": [derive("'a'"), derive("b")], "queries": ["a"]},
    ]
    jobs = write_jobs(tmp_path / "jobs", *others, *mixed_jobs(50, pause_ms=3))
    ended = batch(jobs, "--out", "out", "--workers", "2", *JS)
    served = [timeless(json.loads(line)) for line in cli("serve", *JS, stdin=jobs.read_bytes()).stdout.splitlines()]
    by_id = {answer["id"]: answer for answer in served}
    assert results(tmp_path / "out") == [by_id[name] for name in [*(job["id"] for job in others), *range(50)]]
    said = ended.stderr.decode().splitlines()
    assert ended.returncode == 1
    assert said[0] == "55 of 55 jobs done: 47 success, 3 failed, 2 unavailable, 2 rejected, 1 timed_out"
    assert re.fullmatch(r"latency in ms: p50 \S+, p90 \S+, p99 \S+, max \S+", said[2])
    assert said[3].startswith("first failure, in result 1: ")


def test_ops_that_need_a_conversation_still_get_one_answer_each(tmp_path):
    jobs = {"op": "cancel", "target": 1}, {"op": "toolResult", "callId": 1}, derive("1", tools=["t"])
    batch(write_jobs(tmp_path / "jobs", *jobs), "--out", "out", *JS)
    assert ["`serve`" in answer["failure"]["message"] for answer in results(tmp_path / "out")] == [True] * 3


def test_fail_fast_stops_at_the_first_failure_in_order_and_resumes_after_it(tmp_path):
    jobs = write_jobs(tmp_path / "jobs", derive(PAUSE.format(50)), derive("nope"), derive("3"))
    assert batch(jobs, "--out", "out", "--fail-fast", *JS).returncode == 1
    assert [answer["deriveExecution"]["status"] for answer in results(tmp_path / "out")] == ["success", "failed"]
    assert batch(jobs, "--out", "out", "--fail-fast", "--resume", *JS).returncode == 1
    assert results(tmp_path / "out")[2]["value"] == 3


def test_a_jobs_file_as_windows_saves_it_gives_the_same_results(tmp_path):
    lines = [json.dumps(derive(f"'é{n}\u2028'", id=n), ensure_ascii=False).encode() for n in range(3)]
    (tmp_path / "mes tâches").write_bytes(codecs.BOM_UTF8 + b"\r\n\r\n".join(lines))
    assert cli("batch", "mes tâches", "--out", "out", *JS, env={"LANG": "C", "LC_ALL": "C"}).returncode == 0
    assert [answer["value"] for answer in results(tmp_path / "out")] == [f"é{n}\u2028" for n in range(3)]


def test_a_utf16_jobs_file_runs_nothing_and_says_why(tmp_path):
    (tmp_path / "jobs").write_text(json.dumps(derive("1")) + "\n", encoding="utf-16")
    ended = batch("jobs", "--out", "out", *JS)
    assert (ended.returncode, b"save or send it as UTF-8" in ended.stderr, b"success" in ended.stderr) == (
        1,
        True,
        False,
    )


def test_an_empty_jobs_file_gives_an_empty_results_file(tmp_path):
    assert batch(write_jobs(tmp_path / "jobs"), "--out", "out").returncode == 0
    assert results(tmp_path / "out") == []


def test_a_line_past_the_limit_is_that_lines_result(tmp_path):
    jobs = write_jobs(tmp_path / "jobs", {"id": "big", **derive("1" * (2 << 20))}, derive("2"))
    batch(jobs, "--out", "out", "--max-input-bytes", "1KiB", "--max-script-bytes", "1KiB", *JS)
    big, small = results(tmp_path / "out")
    assert (big["id"], big["failure"]["reason"], small["value"]) == ("big", "input_limit", 2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("missing --out out", "cannot read missing: No such file"),
        ("folder --out out", "folder is a folder"),
        ("pipe --out out", "pipe is a pipe"),
        ("jobs --out folder --overwrite", "not a regular file"),
        ("jobs --out pipe --resume", "not a regular file"),
        ("jobs --out missing/out", "cannot write missing/out: No such file"),
        ("--out out", "exactly one of"),
        ("jobs --out out --js 1", "holds its own scripts"),
        ("--each jobs --out out", "need a script"),
        ("jobs --out out --shared-sources", "give --scheduler too"),
        ("--js 1 -r --each jobs --out out", "flags"),
    ],
)
def test_a_batch_that_cannot_start_says_why_and_writes_nothing(tmp_path, arguments, words):
    write_jobs(tmp_path / "jobs", derive("1"))
    (tmp_path / "folder").mkdir()
    os.mkfifo("pipe")
    assert words in refusal(*arguments.split())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["folder", "jobs", "pipe"]


def test_a_full_disk_stops_the_batch_and_leaves_it_ready_to_resume(tmp_path):
    jobs, out = write_jobs(tmp_path / "jobs", *(derive(PAUSE.format(20), id=n) for n in range(30))), tmp_path / "out"
    with running(jobs, "--workers", "1", *JS, out=out, lines=1) as process:
        size = out.stat().st_size + 100
        psutil.Process(process.pid).rlimit(psutil.RLIMIT_FSIZE, (size, size))
        said = process.communicate()[1].decode()
    assert (process.returncode, said.endswith("File too large; mend that, then go on with --resume\n")) == (2, True)
    assert batch(jobs, "--out", out, "--resume", *JS).returncode == 0
    assert [answer["id"] for answer in results(out)] == list(range(30))


def test_a_terminal_shows_progress_and_no_script_can_act_on_it(tmp_path):
    jobs = write_jobs(tmp_path / "jobs", derive("throw new Error('\\x1b]0;title\\x07')"), derive(PAUSE.format(500)))
    ours, theirs = pty.openpty()
    batch_env = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    with running(jobs, *JS, out=tmp_path / "out", lines=99, stderr=theirs, env=batch_env):
        shown = os.read(ours, 1 << 16).decode(errors="replace")
    os.close(ours)
    os.close(theirs)
    assert re.search(r"1/2 +[\d.]+ jobs/s +1 failed .* left", shown)
    assert "\\x1b]0;title" in shown
    assert "\x1b]0" not in shown


@pytest.mark.parametrize(("code", "most"), [("1", 400), ("'x'.repeat(10_000)", 150)])
def test_only_a_window_of_jobs_is_read_behind_a_slow_one(code, most, monkeypatch):
    monkeypatch.setattr("sandpool.batch.ordered._MAX_EARLY", 300)
    monkeypatch.setattr("sandpool.batch.ordered._MAX_BYTES", 1 << 20)
    taken = 0

    def items():
        nonlocal taken
        yield Item(None, Derive(Job("js", SPIN["javascript"])), derive_answer)
        for taken in range(1, 2 * most):  # noqa: B007
            yield Item(None, Derive(Job("js", code)), derive_answer)

    coordinator = Coordinator(Settings(enable=("js",), workers=2, max_queue=14, limits=Limits(timeout_ms=100_000)))
    try:
        before = None
        for turn in OrderedRun(coordinator).turns(items()):
            assert not turn
            if before == (before := (taken, coordinator.scheduler.counts().running)) and before[1] == 1:
                break
    finally:
        coordinator.close(cancel=True)
    assert 90 < taken < most


@pytest.mark.parametrize("workers", ["1", "2"])
def test_jobs_in_frames_and_by_themselves_all_end_in_order_while_answers_are_held_back(workers, tmp_path, monkeypatch):
    monkeypatch.setattr("sandpool.batch.ordered._MAX_BYTES", 2000)
    sizes, execute = [], LocalRunner.execute_frame
    monkeypatch.setattr(
        LocalRunner, "execute_frame", lambda *given: sizes.append(len(given[2].jobs)) or execute(*given)
    )
    jobs = [derive(str(n), **({"seed": n} if n % 7 == 0 else {})) for n in range(400)]
    jobs[50] = derive(SPIN["javascript"], limits={"timeoutMs": 100})
    batch(write_jobs(tmp_path / "jobs", *jobs), "--enable", "js", "--workers", workers, "--out", tmp_path / "out")
    assert [answer.get("value") for answer in results(tmp_path / "out")] == [*range(50), None, *range(51, 400)]
    assert max(sizes) > 1


def test_percentiles_are_by_nearest_rank():
    tally = Tally()
    for ms in range(200, 0, -1):
        tally.add(Verdict("success", ms))
    assert tally.percentiles(50, 90, 99, 100) == [100, 180, 198, 200]
