"""The file system that the three engines share, and how files reach it and come back. Python drives it here."""

import hashlib
import json
import os
import random
import subprocess
import sys

import pytest

from sandpool import Limits, Output, Pool, RejectedError, UnavailableError

EVERY_BYTE = bytes(range(256)) + b"\xef\xbb\xbf\r\n\x00"

# Makes random system calls, and prints what each gave. Linux and the guest must agree on every one.
RANDOM_CALLS = """
import errno, hashlib, os, random
choose = random.Random(args["seed"])
opened = []
def name(): return "/".join(choose.choices(["a", "b", "given", "given"], k=choose.choice([1, 1, 1, 2, 2, 3])))
def file(): return choose.choice(opened)
def size(): return choose.choice([0, 1, 7, 4095, 4096, 4097, 9000, 70000])
def digest(data): return len(data), hashlib.md5(data).hexdigest()
def open_file():
    flags = choose.choice([os.O_RDONLY, os.O_WRONLY, os.O_RDWR, os.O_RDWR])
    for flag, odds in ((os.O_CREAT, 0.5), (os.O_EXCL, 0.1), (os.O_TRUNC, 0.05), (os.O_APPEND, 0.1)):
        if choose.random() < odds and flags != os.O_RDONLY: flags |= flag
    descriptor = os.open(name(), flags)
    os.close(descriptor) if os.fstat(descriptor).st_mode & 0o40000 else opened.append(descriptor)
calls = [
    open_file, open_file,
    lambda: os.close(opened.pop(choose.randrange(len(opened)))),
    lambda: digest(os.read(file(), size())), lambda: digest(os.read(file(), size())),
    lambda: os.write(file(), choose.randbytes(size())),
    lambda: os.lseek(file(), size() - 5, choose.randrange(3)),
    lambda: os.lseek(file(), size(), 0),
    lambda: os.ftruncate(file(), size()),
    lambda: os.fstat(file()).st_size,
    lambda: os.mkdir(name()), lambda: os.rmdir(name()), lambda: sorted(os.listdir(name())),
    lambda: os.unlink(name()) if choose.random() < 0.3 else None,
    lambda: os.rename(name(), name()) if choose.random() < 0.3 else None,
]
for _ in range(400):
    try: print((index := choose.randrange(len(calls))), calls[index]())
    except OSError as error: print(index, "failed" if index == len(calls) - 1 else errno.errorcode[error.errno])
    except (IndexError, ValueError): pass
"""


@pytest.mark.parametrize("seed", range(6))
def test_random_calls_give_the_results_and_the_files_that_linux_gives(pool, tmp_path, seed):
    given = random.Random(seed).randbytes(100_000)
    (tmp_path / "given").write_bytes(given)
    limits = Limits(max_output_bytes=16 << 20)
    result = pool.run("python", RANDOM_CALLS, args={"seed": seed}, files={"given": tmp_path / "given"}, limits=limits)
    assert (tmp_path / "given").read_bytes() == given
    native = [sys.executable, "-c", f"args = {json.dumps({'seed': seed})}{RANDOM_CALLS}"]
    assert result.check().stdout == subprocess.run(native, cwd=tmp_path, capture_output=True, text=True).stdout
    left = {str(path.relative_to(tmp_path)): path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert result.files == {name: data for name, data in left.items() if name in result.files or data != given}


def test_every_kind_of_content_goes_in_and_comes_out_exactly(tmp_path):
    (tmp_path / "file").write_bytes(EVERY_BYTE)
    with Pool("python", vault=tmp_path / "vault") as pool:
        stored = pool.run("python", "import os; os.write(1, open('a', 'rb').read()); None", files={"a": EVERY_BYTE})
        given = {"bytes": EVERY_BYTE, "in/path": tmp_path / "file", "é ": "\ufeffé\r\n", "empty": b""}
        given["stored"] = Output(stored.output_id)
        copy = "for name in args['names']: open(name + '.copy', 'wb').write(open(name, 'rb').read())"
        result = pool.run("python", copy, files=given, args={"names": list(given)}).check()
    exact = dict.fromkeys(given, EVERY_BYTE) | {"é ": "\ufeffé\r\n".encode(), "empty": b""}
    assert result.files == {f"{name}.copy": content for name, content in exact.items()}


def test_only_what_was_made_or_changed_in_the_working_folder_comes_back(pool):
    code = """
import os, sys
open('read').read(); open('opened', 'r+').close(); os.remove('removed'); os.mkdir('empty')
open('appended', 'a').write('!'); os.rename('folder', 'renamed')
open('/tmp/scratch', 'w').write('s'); open('/tmp/kept', 'w').write('k'); os.rename('/tmp/kept', 'kept')
os.chdir('/tmp')
sys.exit(0)"""
    files = dict.fromkeys(("read", "opened", "removed", "appended", "folder/inner"), "x")
    result = pool.run("python", code, files=files).check()
    assert result.files == {"appended": b"x!", "renamed/inner": b"x", "kept": b"k"}


@pytest.mark.parametrize("ending", ["1 / 0", "raise SystemExit(2)", "print('x' * 2000)", "object()"])
def test_a_script_that_fails_returns_no_files(pool, ending):
    result = pool.run("python", f"open('half', 'w').write('x')\n{ending}", limits=Limits(max_output_bytes=1000))
    assert (result.status, result.files, result.files_omitted) == ("failed", {}, ())


def test_files_that_do_not_fit_beside_the_output_are_named_and_the_job_succeeds(pool):
    code = "for name, size in ('a', 60), ('b', 31), ('c', 30): open(name, 'w').write('x' * size)\nprint('123456789')"
    result = pool.run("python", code, limits=Limits(max_output_bytes=100)).check()
    assert (list(result.files), result.files_omitted, result.truncated) == (["a", "c"], ("b",), False)


def test_the_count_and_the_names_of_returned_files_are_bounded(pool):
    make = "import os\nfor n in range(args['count']): os.close(os.open(str(n).zfill(args['width']), os.O_CREAT))"
    many = pool.run("python", make, args={"count": 4098, "width": 1}).check()
    assert (len(many.files), many.files_omitted) == (4096, ("4096", "4097"))
    deep = "import os\nos.makedirs('d/' * 600); open('d/' * 600 + 'f', 'w').close()"
    for result in (pool.run("python", make, args={"count": 1100, "width": 250}), pool.run("python", deep)):
        assert (result.failure.reason, result.files) == ("output_limit", {})
        assert "keep scratch files in /tmp" in result.failure.message


def test_a_script_cannot_write_outside_its_two_folders_or_make_a_link_or_a_name_that_is_not_text(pool):
    code = """
import errno, os
def code(call, *values):
    try: call(*values)
    except OSError as error: return errno.errorcode[error.errno]
[code(open, '../x', 'w'), code(os.mkdir, '/x'), code(os.rename, '/tmp', 'x'), code(os.remove, '/dev/null'),
 code(os.symlink, '/', 'x'), code(open, b'\\xed\\xa0\\x80', 'w'), code(open, 'x' * 256, 'w'),
 code(open, '/etc/passwd')]"""
    expected = ["EROFS", "EROFS", "EROFS", "EROFS", "EPERM", "EILSEQ", "ENAMETOOLONG", "ENOENT"]
    assert pool.run("python", code).check().value == expected


def test_written_files_count_against_the_memory_limit(pool):
    code = "with open('/tmp/x', 'wb') as file:\n    while True: file.write(bytes(1 << 20))"
    assert pool.run("python", code, limits=Limits(max_memory_bytes=64 << 20)).failure.reason == "memory_limit"


def test_a_path_larger_than_the_memory_and_than_32_bits_is_read_and_appended_to_on_demand(tmp_path):
    with (tmp_path / "sparse").open("wb") as file:
        file.seek(5 << 30)
        file.write(tail := random.Random(0).randbytes(3 << 20))
    code = """
import hashlib
with open('big', 'a+b') as file:
    file.write(b'end')
    file.seek((5 << 30) - (100 << 20))
    for _ in range(100): assert file.read(1 << 20) == bytes(1 << 20)
    digest = hashlib.file_digest(file, 'md5').hexdigest()
digest"""
    with Pool("python", limits=Limits(max_memory_bytes=64 << 20, max_file_bytes=6 << 30, timeout_ms=60_000)) as pool:
        result = pool.run("python", code, files={"big": tmp_path / "sparse"}).check()
    assert (result.value, result.files_omitted) == (hashlib.md5(tail + b"end").hexdigest(), ("big",))


@pytest.mark.parametrize(
    ("meddle", "word"),
    [
        (lambda path: path.unlink(), "vanished"),
        (lambda path: os.truncate(path, 10), "changed"),
        (lambda path: path.write_bytes(b"y" * (1 << 20)), "changed"),
        (lambda path: path.unlink() or os.mkfifo(path), "changed"),
    ],
)
def test_a_file_that_changes_meanwhile_ends_the_job_whatever_the_script_catches(pool, tmp_path, meddle, word):
    (path := tmp_path / "data").write_bytes(bytes(1 << 20))
    os.utime(path, (0, 0))
    code = "file = open('data', 'rb'); file.read(1); await tools.meddle()\ntry: file.read()\nexcept BaseException: pass"
    result = pool.run("python", code, files={"data": path}, tools={"meddle": lambda: meddle(path) and None})
    assert (result.status, result.failure.reason) == ("failed", "file_changed")
    assert f"the file 'data' {word} while the script ran" in result.failure.message


@pytest.mark.parametrize(
    ("files", "message"),
    [
        *[({name: ""}, "must be a relative path") for name in ("", "/a", "../a", "a/../b", "a//b", "a/", "./a")],
        ({"a\0": ""}, "holds a zero byte"),
        ({"\ud800": ""}, "is not valid Unicode"),
        ({"a/" * 600 + "a": ""}, "longer than 1024 bytes"),
        ({"é" * 128: ""}, "longer than 255 bytes"),
        ({1: ""}, "must be a str"),
        ({"a": 1}, "must be a str, bytes, a Path or an Output, not int"),
        ({"a": "", "a.b": "", "a/b": ""}, "'a' is given both as a file and as the folder of another"),
        (["a"], "files must be a dict"),
        (dict.fromkeys(map(str, range(4097)), ""), "at most 4096 files, not 4097"),
        ({"a": "x" * 6, "b": "é" * 3}, "the file 'b' .* maxInputBytes"),
    ],
)
def test_bad_files_are_refused_with_the_cause(pool, files, message):
    with pytest.raises(RejectedError, match=message):
        pool.run("python", "1", files=files, limits=Limits(max_input_bytes=11))


def test_a_path_must_be_a_regular_file_within_its_own_limit(pool, tmp_path):
    (six := tmp_path / "six").write_bytes(bytes(6))
    os.mkfifo(tmp_path / "pipe")
    pool.run("python", "1", files={"a": six, "b": six}, limits=Limits(max_file_bytes=12, max_input_bytes=0)).check()
    with pytest.raises(RejectedError, match=r"the file 'b' takes the files past maxFileBytes \(11\)"):
        pool.run("python", "1", files={"a": six, "b": six}, limits=Limits(max_file_bytes=11))
    for path in (tmp_path / "pipe", tmp_path / "/proc/self/status"):
        with pytest.raises(RejectedError, match="is not a regular file of a known size"):
            pool.run("python", "1", files={"a": path})
    for path, cause in ((tmp_path / "absent", "No such file"), (tmp_path, "it is a folder")):
        with pytest.raises(UnavailableError, match=cause):
            pool.run("python", "1", files={"a": path})


@pytest.mark.parametrize(("language", "failing"), [("python", "1 / 0"), ("javascript", "null.x"), ("jq", "1 +* 2")])
def test_a_script_that_is_one_markdown_fence_runs_as_its_contents_and_keeps_its_lines(pool, language, failing):
    for opening, closing in (("```\n", "\n```"), (f"\n ````{language} \r\n#!/bin/run\r\n", "\r\n ````\r\n\n")):
        assert pool.run(language, f'{opening}"```"{closing}').check().values == ["```"]
    assert pool.run(language, f"```{language}\n\n{failing}\n```").failure.line == 3
    assert pool.run(language, "```\n1").failure.reason == "syntax_error"
