import random
import re
import string
import subprocess
import tracemalloc
from pathlib import Path

import pytest

from bench.rows import OUTPUTS, Case, cases
from sandpool.capture.picks import Picks, pick
from sandpool.capture.process import Ending
from sandpool.capture.recording import Recording
from sandpool.capture.sample import FULLY_READ_LINES, Sample
from sandpool.capture.views import capture_answer, capture_prose, capture_rows
from sandpool.vault import Vault
from tests.rows.test_rows import quoted


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("vault")


@pytest.fixture(scope="module")
def real(folder: Path) -> list[Case]:
    return list(cases(folder))


def sampled(data: bytes, block: int = 1 << 16) -> dict[str, Sample]:
    sample = Sample()
    for at in range(0, len(data), block):
        sample.feed(data[at : at + block])
    sample.feed(b"", last=True)
    return {"stdout": sample}


def picked(data: bytes, *, failed: bool = True, block: int = 1 << 16) -> Picks:
    return pick(sampled(data, block), failed)


def rows_of(lines: list[str], exit_code: int = 1, max_bytes: int = 4096) -> str:
    """Also checks that the rows keep to their budget, and that each quoted line has its true number."""
    samples = sampled("\n".join(lines).encode())
    rows = capture_rows(
        Recording(Ending(exit_code), samples, pick(samples, exit_code != 0, max_bytes), None, None), max_bytes
    )
    assert len(rows.encode()) <= max_bytes
    assert all(text == lines[number - 1] for (_, number), text in quoted(rows).items())
    return rows


def counted(rows: str) -> dict[str, int]:
    return {text: int(count) for count, text in re.findall(r"^alike\|(\d+)\np\|.*\n>\|(.*)", rows, re.MULTILINE)}


def words(count: int) -> list[str]:
    chance = random.Random(1)
    return ["".join(chance.choices(string.ascii_lowercase[6:], k=7)) for _ in range(count)]


def texts(picks: Picks) -> list[str]:
    return [line.text for line in picks.lines["stdout"]]


def test_rows_of_real_outputs_show_every_fact(real: list[Case]) -> None:
    assert len(real) >= 25 and sum(len(case.facts) for case in real) >= 100
    assert [fact for case in real for fact in case.missing(case.views()["rows"])] == []


def test_alike_failures_are_counted_in_every_format(real: list[Case]) -> None:
    recording = next(case.recording for case in real if case.name == "pytest-alike")
    banner = " test_price[0] ".center(80, "_")
    assert counted(capture_rows(recording))[banner] == 60
    assert f"line 11 of 840, the first of 60 alike:\n{banner}\n" in capture_prose(recording)
    assert {"stream": "stdout", "line": 11, "text": banner, "alike": 60} in capture_answer(recording)["lines"]


@pytest.mark.parametrize(
    "form",
    [
        "src/m{n}.py:{n}: error: {message}",
        "src/m{n}.c:{n}:7: warning: {message}\n   {n} | int x;\n      |     ^",
        "src/m{n}.ts({n},7): error TS1: {message}",
        "C:\\src\\m{n}.py:{n}:1: X1 {message}",
        "X1 {message}\n --> src/m{n}.py:{n}:1\n  |\n",
        "2026-01-01 10:00:00 ERROR worker-{n}: {message}",
        '{{"level": "error", "job": {n}, "msg": "{message}"}}',
        'FAIL: test_{n} (t.T)\nTraceback (most recent call last):\n  File "t.py", line {n}\nValueError: {message}',
    ],
)
def test_every_kind_is_shown_before_a_second_of_any(form: str) -> None:
    rare = ["rates is not defined", "cannot return a value here", "the loop never ends"]
    messages = [f"unused name x_{word}" for word in words(300)]
    messages[100], messages[150], messages[200] = rare
    lines = "\n".join(form.format(n=n, message=message) for n, message in enumerate(messages, 1)).split("\n")
    rows = rows_of([*lines, *["done"] * 4], max_bytes=1000)
    assert all(message in rows for message in rare) and counted(rows)[lines[0]] == 297


def test_a_plain_word_is_taken_for_a_name_where_it_varies_but_a_rare_one_is_still_shown() -> None:
    users = words(9)
    lines = [f"job {n} done for {users[n % 9]} with status={'degraded' if n == 2000 else 'ok'}" for n in range(5000)]
    rows = rows_of(lines, exit_code=0, max_bytes=1200)
    assert counted(rows)[lines[0]] >= 4999 and "status=degraded" in rows


def test_the_odd_one_in_a_flood_of_alike_failures_is_shown() -> None:
    failures = [f"___ test_{word} ___\n>   assert price(1) == 1\nE   assert 2 == 1" for word in words(200)]
    failures[120] = "___ test_sale ___\n>   assert discount(basket) == 225\nE   assert 250 == 225"
    assert "250 == 225" in rows_of("\n".join(failures).split("\n"))


def test_each_commit_of_a_log_is_shown_with_its_subject_and_too_many_are_shown_evenly(tmp_path: Path) -> None:
    subjects = [f"Mend the {word} error in {word[::-1]}" for word in words(200)]
    files = "".join(f"M 644 inline src/part_{k}.py\ndata <<END\nVERSION\nEND\n" for k in range(9))
    commit = "commit refs/heads/main\ncommitter A <a@example.com> 0 +0000\ndata <<END\n{}\n\nIt was wrong.\nEND\n"
    script = "".join(commit.format(subject) + files.replace("VERSION", subject) for subject in reversed(subjects))

    def git(*arguments: str, given: str = "") -> list[str]:
        command = ["git", "-C", tmp_path, *arguments]
        return subprocess.run(command, input=given, capture_output=True, text=True, check=True).stdout.splitlines()

    git("init")
    git("fast-import", given=script)
    rows = rows_of(log := git("log", "main", "-20", "--stat"), exit_code=0)
    assert counted(rows) == {log[0]: 20} and all(subject in rows for subject in subjects[:20])
    rows = rows_of(git("log", "main", "--stat"), exit_code=0)
    assert all(any(subject in rows for subject in subjects[at : at + 20]) for at in range(0, 200, 20))


def test_an_output_that_fits_is_shown_whole_and_a_raised_budget_is_filled() -> None:
    lines = [f"a.py:{n}: error: bad type" for n in range(500)]
    assert len(quoted(rows_of(lines, max_bytes=20_000))) == 500 and len(quoted(rows_of(lines))) < 10
    assert len(quoted(rows_of(lines, max_bytes=8000))) > 200


def test_failures_are_found_and_counted_past_the_lines_that_are_fully_read() -> None:
    lines = ["ERROR timeout" if n % 1000 == 9 else "ok" for n in range(FULLY_READ_LINES + 5000)]
    lines[-2000:-2000] = ["X1 rates is not defined", " --> a.py:1:1"]
    rows = rows_of(lines)
    assert counted(rows) == {"ERROR timeout": 55} and ">|X1 rates is not defined\n>| --> a.py:1:1\n" in rows


@pytest.mark.parametrize("form", ['"GET /a HTTP/1.1" {} 9', "GET /a {} 3 ms", "POST /a -> {}"])
def test_a_failed_request_is_found_past_the_lines_that_are_fully_read(form: str) -> None:
    lines = ["ok"] * (FULLY_READ_LINES + 50_000)
    lines[-1001] = form.format(503)
    assert lines[-1001] in rows_of(lines, exit_code=0)


def test_a_go_panic_shows_the_projects_frame_and_no_others() -> None:
    frames = ["/go/src/runtime/panic.go:860", "/shop/order_test.go:42", "/go/src/testing/testing.go:2036"]
    calls = ["panic({0x55b7c0?})", "shop.TestOrder(0x39?)", "created by testing.(*T).Run in goroutine 72"]
    trace = [line for call, frame in zip(calls, frames, strict=True) for line in (call, f"\t{frame} +0x13a")]
    rows = rows_of(["panic: nil map", "", "goroutine 7 [running]:", *trace, "FAIL\tshop\t0.1s", *["ok  \tpay"] * 20])
    assert "order_test.go:42" in rows and "/go/src/" not in rows and "created by" not in rows


def test_failures_whose_quoted_messages_differ_are_not_alike() -> None:
    messages = ["the database is down"] * 30 + ["test timed out"] * 2
    failures = (f"not ok {n} - pays\n  ---\n  error: '{message}'\n  ..." for n, message in enumerate(messages, 1))
    assert counted(rows_of("\n".join([*failures, "# fail 32"]).split("\n"))) == {
        "not ok 1 - pays": 30,
        "not ok 31 - pays": 2,
    }


def test_a_flood_of_different_warnings_does_not_crowd_out_an_error() -> None:
    lines = [f"warning: {word} {word[::-1]} {word[1:]}" for word in words(4000)]
    lines[3500] = "error: the disk is full"
    assert lines[3500] in rows_of(lines)


def test_rows_of_real_outputs_quote_the_lines_that_their_recovery_row_leads_to(real: list[Case], folder: Path) -> None:
    with Vault(folder) as vault:
        for case in real:
            first, *middle, last = (rows := case.views()["rows"]).splitlines()
            assert re.fullmatch(r"capture\|(success|failed)\|exit=\d+\|parser=[a-z-]+\|raw=ffout_[0-9a-f]{24}", first)
            assert {row.split("|")[0] for row in middle} <= {"s", "alike", "p", ">", "omit"}
            tag, where, output_id, stream, lines = last.split("|")
            assert (tag, where, vault.retrieve(output_id, stream, lines).data) == ("rec", "vault", case.raw)
            for (name, number), text in quoted(rows).items():
                assert vault.retrieve(output_id, name, str(number)).text == text + "\n"


def test_each_runners_summary_is_read(real: list[Case]) -> None:
    assert {case.name: case.recording.picks.summary for case in real if case.recording.picks.parser != "generic"} == {
        "pytest-failing": "4 failed, 369 passed",
        "pytest-passing": "12 passed",
        "pytest-collection": "1 error",
        "node-tap": "2 failed, 24 passed",
        "node-spec": "2 failed, 24 passed",
        "jest-failing": "2 failed, 18 passed",
        "jest-passing": "17 passed",
        "go-verbose": "1 failed, 1 package failed, 1 passed",
        "go-panic": "2 failed, 2 packages failed",
        "cargo-failing": "2 failed, 30 passed",
        "pytest-alike": "63 failed",
        "go-alike": "61 failed, 1 package failed",
    }


@pytest.mark.parametrize("name", ["pytest-failing.stdout", "node-spec.stdout", "python-crash.stderr"])
def test_picks_do_not_depend_on_how_the_output_was_written(name: str) -> None:
    data = (OUTPUTS / name).read_bytes()
    clean = picked(data)
    coloured = b"".join(b"\x1b[1;31m" + line + b"\x1b[0m\n" for line in data.splitlines())
    for variant in (data, b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"), data.removesuffix(b"\n"), coloured):
        assert [picked(variant, block=block) for block in (5, 1000)] == [clean, clean]


def test_an_error_is_found_in_the_middle_of_a_long_output() -> None:
    filler = b"copied src/error.c: 0 errors, failed=0\n" * 20_000
    picks = picked(filler + b"FATAL: disk offline\n  while writing /data\n" + filler)
    middle = [(line.number, line.text) for line in picks.lines["stdout"] if 10 < line.number < 39_000]
    assert {(20_001, "FATAL: disk offline"), (20_002, "  while writing /data")} <= set(middle) and len(middle) < 15


def test_a_failure_that_the_tests_do_not_explain_is_still_shown() -> None:
    data = (OUTPUTS / "pytest-passing.stdout").read_bytes() + b"a.py:1: error: bad type\n" + b"cleaning\n" * 50
    assert "a.py:1: error: bad type" in texts(picked(data))


def test_pytests_short_tracebacks_show_the_projects_frames_and_no_others() -> None:
    frames = ["test_tax.py:6: in test_tax", "shop.py:7: in tax", ".venv/lib/site-packages/rates.py:9: in get"]
    lines = [""] * 20 + [
        "___ test_tax ___",
        *frames,
        "E   KeyError: 'CH'",
        "FAILED test_tax.py::test_tax",
        "1 failed in 0.10s",
    ]
    assert texts(picked("\n".join(lines).encode())) == [*lines[20:23], *lines[-3:]]


def test_a_flood_of_failures_or_one_huge_line_takes_bounded_memory() -> None:
    for data in (b"--- FAIL: TestX (0.00s)\n    x_test.go:1: error\n" * 8000, b"error: " * 3_000_000):
        tracemalloc.start()
        try:
            picks = picked(data)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert texts(picks) and peak < 3 << 20


def test_what_is_kept_of_failures_that_all_differ_is_bounded() -> None:
    lines = [f"ERROR {word} {word[::-1]}\n  {word * 250}\n{word * 250}\n" for word in words(3000)]
    assert sum(map(len, picked("".join(lines).encode()).kept["stdout"].values())) < 4 << 20
