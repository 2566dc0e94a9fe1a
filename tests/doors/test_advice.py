"""The mistakes that a newcomer makes get an error that says what to do."""

import base64
import gzip
import json
import lzma

import pytest

from sandpool import Limits, RejectedError
from tests.drivers import Client, cli, derive


def test_an_unknown_field_is_refused_with_those_that_may_stand_there():
    cases = [
        ({"op": "release", "scriptId": "a"}, "target"),
        ({"op": "check", "code": "1"}, "operation"),
        (derive("1", limits={"timeout_ms": 1}), "timeoutMs"),
        (derive("1", files=[{"name": "a", "content": ""}]), "base64"),
        (derive("1", tools=["a", {"name": "b", "parameters": {}}]), "inputSchema"),
        ({"operation": {"script": "1"}}, "code"),
    ]
    with Client() as client:
        for request, meant in cases:
            assert meant in client.ask(request)["failure"]["message"].partition("; the fields are ")[2].split(", ")
        looks_like_a_path = client.ask({"op": "status", "a` - at `$.nothing": 1})
        assert looks_like_a_path["failure"]["reason"] == "invalid_request"


@pytest.mark.parametrize(
    ("command", "compress", "advice"),
    [
        (["derive"], lzma.compress, b"`xz -dc`"),
        (["map"], gzip.compress, b"`gzip -dc`"),
        (["batch", "--out", "results", "--each-line"], gzip.compress, b"`gzip -dc`"),
    ],
)
def test_a_compressed_file_is_not_blamed_on_its_encoding(command, compress, advice, tmp_path):
    (tmp_path / "log").write_bytes(compress(b'{"n": 1}\n'))
    ended = cli(*command, tmp_path / "log", "--jq", ".n", cwd=tmp_path)
    assert (ended.returncode, advice in ended.stderr, b"--encoding" in ended.stderr) == (2, True, False)


def test_derive_warns_a_script_that_looks_for_its_file_on_standard_input(tmp_path):
    (tmp_path / "log").write_text("line\n")
    command = ("derive", "--js", "require('fs').readFileSync(0).length", "--with-file", tmp_path / "log")
    assert b"standard input is empty; to read a file, open it by its name, such as 'log'" in cli(*command).stderr
    assert cli(*command, stdin=b"piped").stderr == b""


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--max-output-bytes", "1"], b"raise --max-output-bytes"),
        (["--timeout=60"], b"did you mean --timeout-ms?"),
        (["--colour"], b"see `sandpool derive --help`"),
        (["--with-file", "a=ffout_" + "0" * 24], b"save it first with `sandpool retrieve ffout_"),
    ],
)
def test_derive_names_the_flag_or_command_that_helps(arguments, advice):
    ended = cli("derive", "--jq", "100", *arguments)
    assert ended.returncode and advice in ended.stderr.splitlines()[-1]


def test_a_resumed_batch_says_that_its_failures_were_not_run_again(tmp_path):
    (tmp_path / "jobs").write_text("not a job\n")
    command = ("batch", tmp_path / "jobs", "--out", tmp_path / "results", "--resume")
    assert [b"does not run a failed job again" in cli(*command).stderr for _ in range(2)] == [False, True]


def test_the_library_says_where_a_misplaced_option_goes(pool):
    for option, advice in {"timeout": r"Limits\(timeout_ms=", "entry": "only `prepare`", "stdin": "input"}.items():
        with pytest.raises(TypeError, match=f"'{option}'; .*{advice}"):
            pool.check("js", "1", **{option: 1})
    with pytest.raises(RejectedError, match="or in max_limits"):
        pool.run("js", "1", limits=Limits(timeout_ms=600_000))
    with pytest.raises(RejectedError, match="b64decode"):
        pool.replay(base64.b64encode(pool.run("js", "1", record=True).recording).decode())


@pytest.mark.parametrize("indent", [None, 2])
def test_a_jobs_file_that_is_one_array_is_told_so(indent, tmp_path):
    (tmp_path / "jobs").write_text(json.dumps([derive("1")], indent=indent))
    assert b"write one object a line" in cli("batch", tmp_path / "jobs", "--out", tmp_path / "results").stderr


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("!head sales.csv", "no ! or % commands"),
        ("import csv\n%pip install openpyxl", "no ! or % commands"),
        ("display(1)", "use print"),
        ("import subprocess; subprocess.run(['ls'])", "do that work in Python"),
    ],
)
def test_a_habit_from_notebooks_is_told_what_works_here(pool, code, advice):
    assert advice in pool.run("python", code).failure.message.partition("\n")[0]
