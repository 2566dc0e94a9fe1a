"""Files, packages and TypeScript in `sandpool derive`."""

import argparse
import os
from contextlib import closing
from pathlib import Path

import pytest

from sandpool import Job, RejectedError, SandpoolError
from sandpool.cli import derive
from sandpool.cli.options import read_settings
from sandpool.cli.out_dir import OutDir
from sandpool.cli.script_options import script_job
from sandpool.sources.base_names import with_sources_as_files
from tests.drivers import cli

EVERY_BYTE = bytes(range(256))


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def parsed(*arguments):
    derive.configure(parser := argparse.ArgumentParser())
    return parser.parse_intermixed_args(arguments)


def job_of(*arguments):
    return script_job(options := parsed(*arguments), read_settings(options))


def save(files, overwrite=False):
    with closing(OutDir("out", overwrite)) as folder:
        folder.save(files)


def test_files_go_in_and_come_out_exactly_and_one_that_does_not_fit_fails_the_command():
    write("data/bytes.bin", EVERY_BYTE), write("logs/app.log", "\ufeffa\r\n")
    code = """
import os, shutil
print(sorted(os.listdir()))
os.mkdir("copied")
shutil.copyfile("in/b", "copied/b")
shutil.copyfile("app.log", "\\x1b[2J")
open("large", "w").write("x" * 2000)
"""
    files = ("logs/app.log", "--with-file", "data/bytes.bin", "--with-file", "in/b=data/bytes.bin")
    done = cli("derive", "--python", code, *files, "--out-dir", "new/out", "--max-output-bytes", "1000")
    assert (done.returncode, done.stdout) == (1, b"['app.log', 'bytes.bin', 'in']\n"), done.stderr
    assert contents("new/out") == {"copied/b": EVERY_BYTE, "\x1b[2J": b"\xef\xbb\xbfa\r\n"}
    assert b"1 file was too large to return ('large'); raise --max-output-bytes" in done.stderr
    assert b"\x1b" not in done.stderr


def test_without_an_out_dir_files_are_named_and_not_saved():
    done = cli("derive", "--python", "open('a.txt', 'w').write('one')")
    assert (done.returncode, done.stdout, os.listdir()) == (0, b"3\n", [])  # noqa: PTH208
    assert b"made but not saved ('a.txt'); to save files, give --out-dir" in done.stderr


def test_a_file_is_replaced_only_when_asked_and_then_keeps_its_permissions_and_spares_its_hard_links():
    write("out/kept", "old").chmod(0o600)
    os.link("out/kept", "twin")
    with pytest.raises(RejectedError, match=r"'kept'.*only with --overwrite; no file was saved"):
        save({"a/first": b"1", "kept": b"new"})
    assert list(Path("out").iterdir()) == [Path("out/kept")]
    assert contents("out") == {"kept": b"old"}
    save({"a/first": b"1", "kept": b"new"}, overwrite=True)
    assert contents("out") == {"a/first": b"1", "kept": b"new"}
    assert (Path("out/kept").stat().st_mode & 0o777, Path("twin").read_text()) == (0o600, "old")


@pytest.mark.parametrize("name", ["to-folder/new", "to-folder/file", "to-file", "to-nothing", "folder", "plain/new"])
def test_nothing_is_saved_through_a_link_or_over_a_folder(name):
    write("outside/file", "private"), write("out/plain", ""), write("out/folder/inner", "")
    for link, target in {"to-folder": "", "to-file": "file", "to-nothing": "missing"}.items():
        Path("out", link).symlink_to(f"../outside/{target}")
    with pytest.raises(RejectedError, match=r"a link.*no file was saved"):
        save({"first": b"1", name: b"changed"}, overwrite=True)
    assert contents("outside") == {"file": b"private"}
    assert not Path("out/first").exists()


@pytest.mark.parametrize("folder", ["", "file", "file/inner"])
def test_an_out_dir_that_cannot_be_a_folder_is_refused(folder):
    write("file", "")
    with pytest.raises(RejectedError, match="as --out-dir"):
        OutDir(folder, overwrite=False)


def test_a_path_may_hold_an_equals_sign_or_be_a_pipe():
    write("year=2024/sales.csv", "1")
    reading, writing = os.pipe()
    os.write(writing, EVERY_BYTE)
    os.close(writing)
    job = job_of("--js", "1", "--with-file", "year=2024/sales.csv", "--with-file", f"piped=/dev/fd/{reading}")
    os.close(reading)
    assert job.files == {"sales.csv": Path("year=2024/sales.csv"), "piped": EVERY_BYTE}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["a/x", "b/x"], "two files are called x"),
        (["x="], "names no file"),
        (["missing"], "missing: No such file"),
        (["a"], "a: it is a folder"),
        (["n=a/x"], "write ./n=a/x for that file"),
    ],
)
def test_a_file_that_is_missing_or_ambiguous_is_refused(words, cause):
    write("a/x", ""), write("b/x", ""), write("n=a/x", "")
    with pytest.raises(SandpoolError, match=cause):
        job_of("--js", "1", *(f"--with-file={word}" for word in words))


def test_a_source_whose_name_clashes_is_left_out_of_the_folder_and_is_still_a_source(pool):
    names = ["a/twice", "b/twice", "a/taken", "a/folder", "a/json.py", "a/helpers.py", "a/once", "a/once", "a/own.py"]
    sources = {f"s{number}": write(name, "raise SystemExit(9)") for number, name in enumerate(names)}
    code = "import json, os; [sorted(os.listdir()), open('taken').read(), len(sources), json.dumps(1)]"
    job = Job("python", code, sources=sources, files={"taken": "given", "folder/inner": ""})
    result = pool.run(with_sources_as_files(job, {"python": ["helpers"]})).check()
    assert result.value == [["folder", "once", "own.py", "taken"], "given", len(names), "1"]


def test_a_source_that_is_too_large_is_advised_to_be_a_file():
    done = cli("derive", "--jq", ".", write("big.json", "1" * 99), "--max-input-bytes", "10")
    assert (done.returncode, b"--with-file" in done.stderr) == (2, True)


def test_jq_takes_host_paths_in_its_own_flags_and_its_files_as_one_stream():
    write("a/data.json", "1 2"), write("b/data.json", "raw"), write("data.json", "3"), write("more.json", "4")
    write("lib/twice.jq", "def twice: . * 2;")
    flags = ["--slurpfile", "s", "a/data.json", "--rawfile", "r", "b/data.json", "--package", "jq:lib"]
    flags += ["--with-file", "data.json", "--with-file", "more.json", "--package", "python:not-used"]
    done = cli("derive", "--jq", 'include "twice"; [input_filename, twice, $s, $r]', *flags)
    assert done.stdout == b'["data.json",6,[1,2],"raw"]\n["more.json",8,[1,2],"raw"]\n', done.stderr


def test_typescript_is_chosen_by_its_flag_or_its_suffix():
    script = write("sum.ts", "const n: number = 6\nn * 7")
    chosen = [("--ts", "1"), ("--typescript", "1"), ("--file", str(write("s", "1")), "--language", "ts")]
    assert {job_of(*arguments).language for arguments in chosen} == {"typescript"}
    assert (
        cli("derive", "--file", script, "--format", "rows").stdout
        == b"derive|success|lang=typescript\np|value:1-1\n>|42\n"
    )


def test_packages_come_from_flags_a_variable_or_a_file_of_settings(tmp_path, monkeypatch):
    def packages(*flags):
        return read_settings(parsed("--js", "1", *flags)).packages

    write("conf/s.toml", 'package = ["python:pyyaml", "ts:lib"]'), write("pyyaml/__init__.py", "")
    assert packages("--config", "conf/s.toml") == {"python": ("pyyaml",), "javascript": (tmp_path / "conf/lib",)}
    monkeypatch.setenv("SANDPOOL_PACKAGE", "jq:lib, python:a.py")
    assert packages() == {"jq": (tmp_path / "lib",), "python": (tmp_path / "a.py",)}
    assert packages("--package=python:./a,b", "--package=python:c") == {"python": (tmp_path / "a,b", "c")}
    for entry in ("lodash", "ruby:rails", "js:"):
        with pytest.raises(RejectedError, match="must be LANGUAGE:NAME_OR_PATH"):
            packages("--package", entry)
