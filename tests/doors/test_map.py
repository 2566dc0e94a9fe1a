"""`sandpool map`, as a real command."""

import base64
import json
import os
import pty
import select
import signal
import subprocess
import tracemalloc
from contextlib import contextmanager
from io import FileIO

import jq as native
import pytest

from sandpool import Limits
from sandpool.cli.map_input import RecordReader
from sandpool.model.settings import Settings
from tests.drivers import SANDPOOL, cli

DOUBLE = {
    "jq": ("--jq", ".n * 2"),
    "js": ("--js", "const { n } = readJson(); if (n === true) throw 1; n * 2"),
    "python": ("--python", "def f(r): return 1 / 0 if r['n'] is True else r['n'] * 2", "--entry", "f"),
}


def entries(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_jq_gives_the_bytes_of_native_jq():
    records = ({"id": n, "x": n / 7, "s": f"é\u2028{n}\x7f", "tags": ["a"] * (n % 3)} for n in range(20_000))
    text, code = "".join(json.dumps(r) + "\n" for r in records), "select(.id % 5 > 0) | {id, s, y: (.x * 3)}, .tags[]"
    expected = "".join(line + "\n" for line in native.compile(f"{code} | tojson").input_text(text))
    ended = cli("map", "--jq", code, stdin=text.encode())
    assert (ended.returncode, ended.stderr, ended.stdout == expected.encode()) == (0, b"", True)


@pytest.mark.parametrize("language", DOUBLE)
def test_each_bad_record_is_reported_with_its_line_and_the_rest_go_on(language, tmp_path):
    bom, long = b"\xef\xbb\xbf", b'{"n": "%b"}' % (b"x" * 200_000)
    lines = [bom + b'{"n": 1}', b"", b'{"n": true}', b" \t", b'{"n": ', b'"\xe9"', long, bom + b'{"n": 2}', b'{"n": 3}']
    (tmp_path / "in").write_bytes(b"\r\n".join(lines))
    ended = cli("map", *DOUBLE[language], "in", "--errors", "bad", "--max-input-bytes", "1000", cwd=tmp_path)
    assert (ended.returncode, ended.stdout) == (1, b"2\n4\n6\n")
    assert ended.stderr == b"sandpool: 4 of 7 records failed; see bad\n"
    failed, torn, undecoded, too_long = found = entries(tmp_path / "bad")
    assert [entry["line"] for entry in found] == [3, 5, 6, 7]
    assert (failed["record"], failed["failure"]["reason"], torn["record"]) == ('{"n": true}', "script_error", '{"n": ')
    assert base64.b64decode(undecoded["recordBase64"]) == b'"\xe9"'
    assert "--encoding" in undecoded["failure"]["message"]
    assert too_long["failure"]["reason"] == "input_limit"


def test_fail_fast_stops_at_the_first_failure_in_order():
    ended = cli("map", *DOUBLE["jq"], "--fail-fast", stdin=b'{"n": 1}\n{"n": true}\n' + b'{"n": 2}\n[\n' * 999)
    assert (ended.returncode, ended.stdout, ended.stderr.count(b"sandpool: line")) == (1, b"2\n", 1)
    assert ended.stderr.startswith(b"sandpool: line 2: jq: error")


def test_null_drops_a_record_and_what_is_printed_goes_to_stderr(tmp_path):
    (tmp_path / "unit").write_text("kg")
    code = "const unit = require('fs').readFileSync('unit', 'utf8'); console.log('top');"
    code += "export default (n: number) => { console.log(n); return [undefined, null, false, args.a + unit][n] }"
    flags = ("--entry", "default", "--arg", "a=5", "--with-file", "unit")
    ended = cli("map", "--ts", code, *flags, stdin=b"0\n1\n2\n3\n", cwd=tmp_path)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, b'false\n"5kg"\n', b"top\n0\n1\n2\n3\n")


def test_another_encoding_must_be_named_and_only_the_line_that_does_not_decode_fails():
    data = '"é\u0a0a"\r\n"\ud800"\r\n"z"'.encode("utf-16", "surrogatepass")
    assert b"byte order mark of UTF-16" in cli("map", "--jq", ".", stdin=data).stderr
    ended = cli("map", "-r", "--jq", ".", "--encoding", "utf-16", stdin=data)
    assert (ended.returncode, ended.stdout.decode()) == (1, "é\u0a0a\nz\n")
    assert b"line 2: the record is not UTF-16" in ended.stderr
    assert cli("map", "--jq", ".", "--encoding-errors", "replace", stdin=b'"\xe9"').stdout.decode() == '"\ufffd"\n'


@pytest.mark.parametrize(
    ("data", "flags", "status", "output", "is_hinted"),
    [
        (b"[\r\n  1,\r\n  2\r\n]", (), 2, b"", True),
        (b'[{"a": 1},\n{"a": 2}]', (), 2, b"", True),
        (b"[1, 2]\n", (), 0, b"2\n", True),
        (b"[%b1]" % (b"1," * 99_999), ("--max-input-bytes", "99"), 1, b"", True),
        (b"[1, 2]\n[{}]\n", (), 0, b"2\n1\n", False),
        (b"[\n", ("-R",), 0, b"1\n", False),
    ],
    ids=["indented", "an element a line", "one line", "one long line", "an array a line", "plain text"],
)
def test_a_json_array_gets_a_hint(data, flags, status, output, is_hinted):
    ended = cli("map", "--jq", "length", *flags, stdin=data)
    assert (ended.returncode, ended.stdout, b"jq -c '.[]'" in ended.stderr) == (status, output, is_hinted)


def test_a_function_that_nothing_calls_gets_a_hint_and_a_filter_that_drops_everything_does_not():
    assert b"--entry clean" in cli("map", "--js", "const clean = (r) => r", stdin=b"1\n").stderr
    assert cli("map", "--js", "[readJson()].find((n) => n > 1)", stdin=b"1\n").stderr == b""


def test_no_input_is_written_over_and_a_script_that_does_not_load_leaves_the_errors_alone(tmp_path):
    (path := tmp_path / "in").write_bytes(b"1\n")
    (tmp_path / "link").symlink_to("in")
    with path.open("rb") as reading, path.open("ab") as appending:
        for flags, streams, cause in [
            (("--jq", ".", "in", "--errors", "link"), {}, b"one of this command's inputs"),
            (("--jq", ".", "--errors", "in"), {"stdin": reading}, b"one of this command's inputs"),
            (("--jq", ".", "--with-file", "in", "--errors", "in"), {}, b"one of this command's inputs"),
            (("--jq", ".", "in"), {"stdout": appending}, b"goes to the input file"),
            (("--jq", ". |", "--errors", "in"), {}, b"syntax error"),
        ]:
            streams = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, **streams}
            ended = subprocess.run([*SANDPOOL, "map", *flags], cwd=tmp_path, check=False, **streams)
            assert (ended.returncode, ended.stderr.count(cause), path.read_bytes()) == (2, 1, b"1\n")


def test_a_line_over_the_limit_is_never_held(tmp_path):
    (tmp_path / "in").write_bytes(b"x" * (16 << 20) + b"\n1")
    with FileIO(tmp_path / "in") as file:
        tracemalloc.start()
        refusal, *rest = RecordReader(file, "in", Settings(limits=Limits(max_input_bytes=99_999)), True).blocks()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (refusal.reason, rest, peak < 1 << 20) == ("input_limit", [b"1\n"], True)


@contextmanager
def mapping(*flags, stderr=subprocess.PIPE):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
    with subprocess.Popen([*SANDPOOL, "map", *flags], bufsize=0, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(descriptor, ending):
    data = b""
    while ending not in data:
        assert select.select([descriptor], [], [], 60)[0], data
        more = os.read(descriptor, 1 << 16)
        assert more, data
        data += more
    return data


@pytest.mark.parametrize(("language", "status"), [("jq", 128 + signal.SIGPIPE), ("js", 128 + signal.SIGINT)])
def test_a_slow_pipe_is_answered_at_once_and_it_ends_quietly_with_its_reader_or_ctrl_c(language, status):
    with mapping(*DOUBLE[language]) as process:
        for sent, answer in ((b'{"n": 1}\n{"n"', b"2\n"), (b": 2}\n", b"4\n")):
            process.stdin.write(sent)
            assert read_until(process.stdout.fileno(), b"\n") == answer
        if status == 128 + signal.SIGINT:
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (status, b"")


def test_a_terminal_shows_progress_and_no_script_can_act_on_it():
    ours, theirs = pty.openpty()
    with mapping("--js", "console.log(readJson()); throw new Error(readJson())", stderr=theirs) as process:
        process.stdin.write(b'"\\u001b]0;title"\n')
        shown = read_until(ours, b"1 failed")
    os.close(ours)
    os.close(theirs)
    assert (shown.count(b"\\x1b]0;title"), b"\x1b" in shown) == (2, False)
