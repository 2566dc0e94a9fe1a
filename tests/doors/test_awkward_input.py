"""Input as it really arrives gives the right answer or a clear error, and nothing is dropped without a word."""

import json
import subprocess

import pytest

from sandpool import Output, Pool, RejectedError
from tests.batch.batches import batch, refusal, results, write_jobs
from tests.drivers import SANDPOOL, Client, cli, derive

BAD_LOG = b"ok\nERROR caf\xe9\nERROR disk\n"
MENDED_LINES = ["ok", "ERROR caf\ufffd", "ERROR disk"]
PRINTS_AND_ENDS_IN_A_MAP = "console.log('done'); new Map([[1, 2]])"


def test_javascript_reads_lines_and_json_past_a_byte_order_mark(pool):
    assert pool.run("js", "readLines()", input="\ufeffsku,qty\r\nA1,2\r\n").check().value == ["sku,qty", "A1,2"]
    assert pool.run("js", "readLines()", input="\ufeff").check().value == []
    assert pool.run("js", "readJson('a').n", sources={"a": '\ufeff{"n": 1}'}).check().value == 1


def test_jq_reads_lines_past_a_byte_order_mark(pool):
    assert pool.run("jq", ".", input="\ufeffsku\nA1", flags=["-R"]).check().values == ["sku", "A1"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"a": 1,\r\n"b": }', "at line 2, column 6"),
        ('{\n"a" 1}', "at line 2, column 5: Expected ':' after property name (script.js:2)"),
        ('{"a": 1}\n{"a": 2}\n', "use readLines"),
        ("\n", "it is empty"),
    ],
)
def test_bad_json_in_javascript_names_the_source_and_its_line(pool, text, said):
    failure = pool.run("js", "\nreadJson('orders')", sources={"orders": text}).failure
    assert (failure.type, failure.line) == ("SyntaxError", 2)
    assert "the source orders is not JSON" in failure.message
    assert said in failure.message


@pytest.mark.parametrize(
    ("flag", "code"),
    [("--js", "[readLines().length, sources]"), ("--python", "[len(read_lines()), sources]")],
    ids=["javascript", "python"],
)
def test_an_empty_pipe_has_no_lines_and_is_not_listed(flag, code):
    assert cli("derive", flag, code, stdin=b"").stdout == b"[0,[]]\n"
    assert b"no source called" in cli("derive", flag, code, "--no-stdin").stderr


def test_an_empty_pipe_fails_a_jq_filter_only_under_exit_status():
    failed = cli("derive", "-e", "--jq", ".error == null", stdin=b"")
    assert (failed.returncode, failed.stdout, b"status 4" in failed.stderr) == (1, b"", True)
    assert cli("derive", "--jq", "6 * 7", stdin=b"").stdout == b"42\n"
    assert cli("derive", "-e", "-n", "--jq", "6 * 7", stdin=b"").stdout == b"42\n"
    nothing_piped = subprocess.check_output([*SANDPOOL, "derive", "-e", "--jq", "6 * 7"], stdin=subprocess.DEVNULL)
    assert nothing_piped == b"42\n"


def test_a_bad_byte_names_the_flag_that_reads_past_it():
    refused = cli("derive", "--js", "readLines()", stdin=BAD_LOG)
    assert (refused.returncode, b"--encoding-errors replace" in refused.stderr) == (2, True)
    read = cli("derive", "--js", "readLines()", "--encoding-errors", "replace", stdin=BAD_LOG)
    assert json.loads(read.stdout) == MENDED_LINES


@pytest.mark.parametrize("kind", ["bytes", "file", "stored"])
def test_bad_bytes_are_replaced_in_every_kind_of_source_only_on_request(tmp_path, kind):
    (path := tmp_path / "app.log").write_bytes(BAD_LOG)
    vault = tmp_path / "vault"
    with Pool("js", vault=vault) as strict, Pool("js", vault=vault, encoding_errors="replace") as lenient:
        source = {"bytes": BAD_LOG, "file": path, "stored": Output(strict.vault.store(BAD_LOG).output_id)}[kind]
        with pytest.raises(RejectedError, match='encoding_errors="replace"'):
            strict.run("js", "readLines()", input=source)
        assert lenient.run("js", "readLines()", input=source).value == MENDED_LINES


def test_no_way_of_handling_bad_bytes_drops_them_silently():
    with pytest.raises(RejectedError, match="strict or replace"):
        Pool("js", encoding_errors="ignore")


@pytest.mark.parametrize("flags", [["--encoding-errors", "replace"], ["--encoding", "cp1252"]], ids=" ".join)
def test_another_encodings_byte_order_mark_is_never_read_as_text(tmp_path, flags):
    (path := tmp_path / "saved.txt").write_bytes("a\nb".encode("utf-16"))
    assert b"mark of UTF-16" in cli("derive", "--js", "readLines()", path, *flags).stderr
    assert "mark of UTF-16" in refusal("--js", "readText()", "--each-line", path, "--out", tmp_path / "out", *flags)


def test_a_batch_replaces_bad_bytes_and_does_not_resume_under_another_rule(tmp_path):
    (path := tmp_path / "app.log").write_bytes(BAD_LOG)
    for number, inputs in enumerate(["--each-line", "--each"]):
        command = ("--js", "readLines()", inputs, path, "--out", out := tmp_path / f"out{number}")
        assert batch(*command, "--encoding-errors", "replace").returncode == 0
        assert [line for answer in results(out) for line in answer["value"]] == MENDED_LINES
    assert "inputs changed" in refusal(*command, "--resume")


@pytest.mark.parametrize("shown_as", ["text", "json"])
def test_derive_warns_of_a_value_that_was_left_out(shown_as):
    done = cli("derive", "--js", PRINTS_AND_ENDS_IN_A_MAP, "--format", shown_as)
    assert (done.returncode, b"done" in done.stdout) == (0, True)
    assert done.stderr.startswith(b"sandpool: the script's value was left out: Map objects")


def test_a_batch_counts_the_values_that_were_left_out_even_before_a_resume(tmp_path):
    unfit = derive(PRINTS_AND_ENDS_IN_A_MAP)
    jobs = write_jobs(tmp_path / "jobs", derive("1"), unfit, {"op": "batch", "steps": [unfit, derive("1"), unfit]})
    for _ in range(2):
        summary = batch(jobs, "--enable", "js", "--out", tmp_path / "out", "--resume").stderr.decode()
        assert "3 values were left out (see valueOmitted); the first, in result 2: Map objects" in summary


def test_an_integer_may_be_written_with_a_point_but_not_with_a_fraction(tmp_path):
    with Client("--enable", "js", "--vault", tmp_path) as client:
        answer = client.ask(derive("for (;;);", id=7.0, limits={"timeoutMs": 20.0, "maxOutputBytes": 1e3}))
        assert (repr(answer["id"]), "after 20 ms" in answer["failure"]["message"]) == ("7", True)
        assert "outputId" in client.ask({"op": "store", "text": "a\na\n", "exitCode": 1.0})
        assert len(client.ask({"op": "search", "query": "a", "limit": 1.0})["hits"]) == 1
        assert client.ask({"op": "cancel", "target": 3.0})["cancelled"] is False
        for number in (20.5, 1e300):
            failure = client.ask(derive("1", limits={"timeoutMs": number}))["failure"]
            assert f"`timeoutMs` is {number}, which is not a whole number" in failure["message"]
