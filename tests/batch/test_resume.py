"""Kills, resumes, and everything that protects a results file."""

import os
import random
import shutil
import signal
from pathlib import Path

import psutil
import pytest

from tests.batch.batches import batch, lines_in, mixed_jobs, refusal, results, running, write_jobs
from tests.drivers import SPIN, derive, eventually, gone

JS = ("--enable", "js", "--workers", "2", "--timeout-ms", "100000")
FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def begun(tmp_path):
    """A batch from format 1, killed as it wrote its fourth result."""
    shutil.copytree(FIXTURES / "format-1", tmp_path, dirs_exist_ok=True)
    return tmp_path / "results.jsonl"


def test_a_batch_killed_at_random_points_ends_with_the_results_of_an_unbroken_run(tmp_path):
    jobs, out, chance = write_jobs(tmp_path / "jobs", *mixed_jobs(400, 12)), tmp_path / "out", random.Random(1)
    batch(jobs, "--out", "unbroken", *JS, "--workers", "12")
    kept, cut_short = b"", 0
    for lines in [0, *sorted(chance.sample(range(1, 250), 4))]:
        with running(jobs, "--resume", *JS, out=out, lines=lines):
            eventually(out.exists)
        data = out.read_bytes()
        assert data.startswith(kept), "a result was lost or run again"
        cut_short += lines_in(out) < 400
        # A kill seldom lands within a write, so that is done here.
        os.truncate(out, length := max(len(kept), len(data) - chance.randrange(2000)))
        kept = data[: data.rfind(b"\n", 0, length) + 1]
    assert cut_short >= 3
    assert batch(jobs, "--out", out, "--resume", *JS).returncode == 1
    assert out.read_bytes().startswith(kept)
    assert results(out) == results(tmp_path / "unbroken")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_records_no_cancelled_job_and_leaves_no_process(tmp_path, number):
    jobs, out = write_jobs(tmp_path / "jobs", derive("1"), *[derive(SPIN["javascript"])] * 9), tmp_path / "out"
    with running(jobs, *JS, out=out, lines=1, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        workers = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        said = process.communicate()[1].decode()
    assert process.returncode == 128 + number
    assert said.startswith("1 of 10 jobs done: 1 success\n")
    assert said.endswith("run the same command with --resume\n")
    assert [answer["value"] for answer in results(out)] == [1]
    assert workers
    eventually(lambda: all(map(gone, workers)))


def test_a_results_file_of_format_1_resumes(begun):
    whole = begun.read_bytes().rpartition(b"\n")[0]
    ended = batch("jobs.jsonl", "--out", begun, "--resume", *JS)
    assert ended.stderr.startswith(b"5 of 5 jobs done: 3 success, 1 failed, 1 rejected\n")
    assert begun.read_bytes().startswith(whole + b"\n")
    assert [(answer["id"], answer.get("value")) for answer in results(begun)[3:]] == [("four", 4), (5, "five")]


def test_resuming_a_finished_batch_changes_nothing(tmp_path):
    jobs = write_jobs(tmp_path / "jobs", derive("[10n ** 30n, '\\u2028', {id: 1}].map(String)"), derive("2"))
    batch(jobs, "--out", "out", *JS)
    finished = (tmp_path / "out").read_bytes()
    assert batch(jobs, "--out", "out", "--resume", *JS).returncode == 0
    assert (tmp_path / "out").read_bytes() == finished


def without_line(number):
    return lambda data: b"".join(line for n, line in enumerate(data.splitlines(True), 1) if n != number)


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("jobs.jsonl", lambda data: data.replace(b"five", b"fiv3"), "the jobs file changed"),
        ("results.jsonl", without_line(2), "line 2 is not the answer to job 2"),
        ("results.jsonl", lambda data: b"\0" * 9 + data[9:], "line 1 is not the answer to job 1"),
        ("results.jsonl.resume", lambda data: data[:20], "cannot be read"),
        ("results.jsonl.resume", lambda data: b'{"format": 2}', "needs a later sandpool"),
        ("results.jsonl.resume", None, "No such file"),
    ],
)
def test_a_resume_that_could_mix_two_batches_is_refused_and_touches_nothing(begun, name, change, words):
    changed = begun.with_name(name)
    if change:
        changed.write_bytes(change(changed.read_bytes()))
    else:
        changed.unlink()
    before = begun.read_bytes()
    assert words in refusal("jobs.jsonl", "--out", begun, "--resume", *JS)
    assert begun.read_bytes() == before


def test_a_resume_is_refused_when_a_file_that_a_job_names_has_changed(tmp_path):
    (source := tmp_path / "source").write_text("one")
    step = derive("readText()", sources=[{"path": "source"}])
    arguments = write_jobs(tmp_path / "jobs", {"op": "batch", "steps": [step]}), "--root", ".", "--resume", *JS
    assert batch(*arguments, "--out", "out").returncode == 0
    assert "is an input" in refusal(*arguments, "--out", source)
    source.write_text("another")
    assert "the inputs changed" in refusal(*arguments, "--out", "out")


def test_a_resume_is_refused_when_a_jobs_file_from_a_path_has_changed_and_counts_what_was_left_out(tmp_path):
    (given := tmp_path / "given").write_text("x" * 200)
    code, files = "open('copy', 'w').write(open('in').read())", [{"name": "in", "path": "given"}]
    jobs = write_jobs(tmp_path / "jobs", derive(code, "python", files=files, limits={"maxOutputBytes": 100}))
    arguments = jobs, "--root", ".", "--resume", "--enable", "python"
    for _ in ("run", "resumed"):
        assert b"1 file was left out (see filesOmitted)" in batch(*arguments, "--out", "out").stderr
    assert "is an input" in refusal(*arguments, "--out", given)
    given.write_text("another")
    assert "the inputs changed" in refusal(*arguments, "--out", "out")


def test_a_resume_is_refused_when_the_scripts_files_or_packages_have_changed_come_or_gone(tmp_path):
    (tmp_path / "lines").write_text("1\n2\n")
    (rate := tmp_path / "rate.json").write_text("10")
    (module := tmp_path / "scale.jq").write_text("def scale(n): . * n;")
    script = "--jq", 'include "scale"; scale($rate[0])', "--slurpfile", "rate", rate, "--each-line", "lines"
    arguments, package = (*script, "--resume", "--out", "out"), ("--package", "jq:scale.jq")
    assert batch(*arguments, *package).returncode == 0
    assert [answer["stdout"] for answer in results(tmp_path / "out")] == ["10\n", "20\n"]
    assert batch(*arguments, *package).returncode == 0
    assert "the packages changed" in refusal(*arguments)
    assert "the files changed" in refusal(*arguments, *package, "--with-file", "lines")
    module.write_text("def scale(n): . / n;")
    rate.write_text("100")
    assert "the packages and the files changed" in refusal(*arguments, *package)


def test_results_from_before_there_were_packages_do_not_resume_with_some(begun):
    Path("module.jq").write_text("def one: 1;")
    flags = "--enable", "js,jq", "--package", "jq:module.jq"
    assert "the packages changed" in refusal("jobs.jsonl", "--out", begun, "--resume", *flags)


def test_existing_results_are_replaced_only_with_overwrite(begun):
    before, jobs = begun.read_bytes(), write_jobs(begun.with_name("other"), derive("7"))
    assert "results.jsonl exists; go on with --resume" in refusal(jobs, "--out", begun, *JS)
    assert begun.read_bytes() == before
    assert batch(jobs, "--out", begun, "--overwrite", *JS).returncode == 0
    assert batch(jobs, "--out", begun, "--resume", *JS).returncode == 0
    assert [answer["value"] for answer in results(begun)] == [7]


@pytest.mark.parametrize(
    "arguments",
    [
        "in.resume --out link",
        "in.resume --out in",
        "--js 1 --each-line in.resume --out ./link",
        "--js 1 --each link --out in.resume",
        "--js 1 --each . --out in.resume",
        "--js 1 --with-file in.resume --each other --out link",
        "--file in.resume --language js --each other --out link",
    ],
)
def test_an_input_is_never_written_over(tmp_path, arguments):
    (given := tmp_path / "in.resume").write_text("1\n")
    (tmp_path / "link").symlink_to(given)
    assert "is an input" in refusal(*arguments.split(), "--overwrite")
    assert given.read_text() == "1\n"


def test_a_second_batch_cannot_write_the_same_results(tmp_path):
    jobs, out = write_jobs(tmp_path / "jobs", derive("1"), derive(SPIN["javascript"])), tmp_path / "out"
    with running(jobs, *JS, out=out, lines=1):
        for flag in ("--resume", "--overwrite"):
            assert "another batch is writing" in refusal(jobs, "--out", out, flag, *JS)
    assert lines_in(out) == 1


def test_a_jobs_file_that_changes_under_a_batch_stops_it(tmp_path):
    jobs, out = write_jobs(tmp_path / "jobs", *mixed_jobs(5000, 3)), tmp_path / "out"
    with running(jobs, *JS, out=out, lines=1) as process:
        write_jobs(jobs, *[derive("'changed'")] * 20000)
        assert b"changed while the batch was reading it" in process.communicate()[1]
    assert process.returncode == 2
    assert [answer["id"] for answer in results(out)] == list(range(lines_in(out)))


def test_no_script_text_is_written_anywhere(tmp_path):
    (tmp_path / "lines").write_text("1\n")
    batch("--js", "/* pelican */ 1", "--arg", "key=pelican", "--each-line", "lines", "--out", "out", "--vault", "vault")
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(written) >= 4
    assert not [path for path in written if b"pelican" in path.read_bytes()]
