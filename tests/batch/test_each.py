"""One script over many files, or over the lines of one."""

import os
from pathlib import Path

import pytest

from sandpool.sessions.prepared import Prepared
from tests.batch.batches import batch, refusal, results

ECHO = ("--js", "readText()", "--out", "out")


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(files):
    for name, data in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(data)


def outcomes():
    return [(a["id"], a["failure"]["message"] if "failure" in a else a["value"]) for a in results(Path("out"))]


def test_files_folders_and_globs_each_give_one_result_that_names_the_file():
    names = ["z[1].txt", "d/b é.txt", "d/a/deep.txt", "d/.hidden", "d/.git/x", "g/1.json", "g/h/2.json", "g/3.txt"]
    make({name: name.encode() for name in names})
    assert batch(*ECHO, "--each", "z[1].txt", "d", "g/**/*.json", "--each", "g/1.json").returncode == 0
    expected = ["z[1].txt", "d/a/deep.txt", "d/b é.txt", "g/1.json", "g/h/2.json"]
    assert outcomes() == [(name, name) for name in expected]


def test_an_awkward_file_is_its_own_result_and_the_rest_go_on():
    make({"d/big": b"x" * 2000, "d/bom": b"\xef\xbb\xbfx", "d/cp1252": b"caf\xe9", "d/empty": b""})
    make({os.fsdecode(b"d/n\xe9"): b"named"})
    os.mkfifo("d/pipe")
    Path("d/stray").symlink_to("nowhere")
    assert batch(*ECHO, "--each", "d", "--max-input-bytes", "1000").returncode == 1
    found = dict(outcomes())
    assert (found["d/bom"], found["d/empty"], found["d/n\\xe9"]) == ("x", "", "named")
    troubles = {"big": "maxInputBytes", "cp1252": "--encoding", "pipe": "is a pipe", "stray": "No such file"}
    assert [name for name, words in troubles.items() if words not in found[f"d/{name}"]] == []


def test_a_path_that_matches_nothing_is_refused():
    make({"a": b""})
    assert "--each *.json: no file" in refusal(*ECHO, "--each", "a", "*.json")


def test_results_inside_the_input_folder_are_not_taken_for_inputs_on_resume():
    make({"a": b"1", "b": b"2"})
    batch(*ECHO, "--each", ".")
    os.truncate("out", Path("out").stat().st_size - 5)
    assert batch(*ECHO, "--each", ".", "--resume").returncode == 0
    assert outcomes() == [("./a", "1"), ("./b", "2")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_each_line_is_named_by_its_number_however_the_file_was_saved(encoding):
    make({"lines": ("é one\r\n\r\n" + "é" * 40000 + "\n  last").encode(encoding)})
    assert batch(*ECHO, "--each-line", "lines", "--encoding", encoding.removesuffix("-sig")).returncode == 0
    assert outcomes() == [(1, "é one"), (3, "é" * 40000), (4, "  last")]


@pytest.mark.parametrize(("encoding", "line"), [("utf-16", 1), ("cp1252", 70001)])
def test_lines_in_another_encoding_are_refused_before_any_is_misread(encoding, line):
    make({"lines": ("a\n" * 70000 + "é\n").encode(encoding)})
    assert f"lines is not UTF-8 (line {line}); if it is text, name" in refusal(*ECHO, "--each-line", "lines")
    assert not Path("out").exists()


def test_a_line_past_the_input_limit_is_that_lines_result():
    make({"lines": b"x" * 100_000 + b"\n" + b"y" * 10 + b"\r\n"})
    batch(*ECHO, "--each-line", "lines", "--max-input-bytes", "10")
    (_, refused), fitting = outcomes()
    assert ("line 1 takes the job's input past maxInputBytes" in refused, fitting) == (True, (2, "y" * 10))


def test_a_script_file_gets_its_arguments_and_flags():
    make({"greet.jq": b'"\\($word) \\(.name)"', "lines": b'{"name": "Ada"}\n'})
    assert batch("--file", "greet.jq", "-r", "--arg", "word=hi", "--each-line", "lines", "--out", "out").returncode == 0
    assert results(Path("out"))[0]["stdout"] == "hi Ada\n"


def test_a_resume_is_refused_when_the_script_its_arguments_or_its_inputs_changed():
    make({"d/a": b"1", "lines": b"1\n"})
    files, lines = ("--each", "d", "--out", "out", "--resume"), ("--each-line", "lines", "--out", "2", "--resume")
    batch("--js", "1", *files)
    batch("--js", "1", *lines)
    before = Path("out").read_bytes()
    assert "the script changed" in refusal("--js", "2", *files)
    assert "the script changed" in refusal("--jq", "1", *files)
    assert "the arguments changed" in refusal("--js", "1", "--arg", "a=b", *files)
    assert "the inputs changed" in refusal("--js", "1", "--encoding", "cp1252", *files)
    assert "it came from a single script" in refusal("lines", "--out", "out", "--resume")
    make({"d/a": b"12", "lines": b"2\n"})
    assert "the inputs changed" in refusal("--js", "1", *files)
    assert "the inputs changed" in refusal("--js", "1", *lines)
    assert Path("out").read_bytes() == before


def test_every_job_has_the_seed_and_the_time_and_a_resume_needs_the_same():
    make({"lines": b"a\nb\n"})
    script = ("--js", "[Math.random(), new Date().getFullYear()]", "--each-line", "lines", "--out", "out")
    assert batch(*script, "--seed", "7", "--now", "2030-06-01").returncode == 0
    (_, first), (_, second) = outcomes()
    assert first == [second[0], 2030]
    assert "--seed or --now changed" in refusal(*script, "--resume", "--seed", "8", "--now", "2030-06-01")
    assert 'its own "seed"' in refusal("lines", "--out", "other", "--seed", "0")


@pytest.mark.parametrize(
    ("script", "is_prepared"),
    [
        (("--jq", "1 / .n, input_filename, $a", "--arg", "a=b"), True),
        (("--ts", "require('fs').writeFileSync('f', readText()); [sources, readJson().n.toFixed() as string]"), True),
        (
            (
                "--js",
                "console.log(new Error().stack.split('\\n')[0], require.main === module); Math.random()",
                "--seed",
                "7",
            ),
            True,
        ),
        (("--python", "print(__name__, sorted(globals()), sources); 1 / read_json()['n']"), True),
        (("--python", "1 is 1"), False),
        (("--js", "a b"), False),
    ],
)
def test_a_prepared_script_gives_the_results_of_plain_jobs(script, is_prepared, monkeypatch):
    make({"lines": b'{"n": 2}\n{"n": 0}\n{}\n{"n\n"%b"\n' % ("é" * 500).encode(), "d/a": b'{"n": 1}', "d/b": b"\xe9"})
    calls, call = [], Prepared.call
    monkeypatch.setattr(Prepared, "call", lambda *given: calls.append(1) or call(*given))
    for inputs in (("--each-line", "lines"), ("--each", "d", "lines"))[: 2 if script[0] == "--jq" else 1]:
        flags = (*script, *inputs, "--max-input-bytes", "1000", "--workers", "1", "--overwrite", "--out")
        batch(*flags, "prepared")
        with monkeypatch.context() as patch:
            patch.setattr("sandpool.batch.each._Script.prepare", lambda *_: iter(()))
            batch(*flags, "plain")
        assert results(Path("prepared")) == results(Path("plain"))
    assert bool(calls) == is_prepared
