"""How a Python script reads a source with a BOM or bad JSON, and what a last write leaves as its value."""

import pytest


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("read_json()", [1]),
        ("read_lines()", ["[1]"]),
        ("json.load(sys.stdin)", [1]),
        ("input()", "[1]"),
        ("csv.DictReader(sys.stdin).fieldnames", ["[1]"]),
        ("sys.stdin.reconfigure(newline=''); sys.stdin.read()", "[1]\r\n"),
        ("read_text()", "\ufeff[1]\r\n"),
        ("sys.stdin.buffer.read().decode()", "\ufeff[1]\r\n"),
        ("sys.stdin.encoding, io.TextIOWrapper(sys.stdin.buffer, 'utf-8').read()", ["utf-8", "\ufeff[1]\n"]),
    ],
)
def test_only_the_exact_readers_see_a_leading_bom(pool, code, value):
    assert pool.run("python", f"import csv, io, json, sys\n{code}", input="\ufeff[1]\r\n").check().value == value


def test_a_bom_past_the_start_is_data(pool):
    value = pool.run("python", "import sys; read_lines(), list(sys.stdin)", input="a\n\ufeffb").check().value
    assert value == [["a", "\ufeffb"], ["a\n", "\ufeffb"]]


def test_bad_json_names_its_source_and_line(pool):
    sources = {"orders": '{"a": 1,\n"b": }', "events": "{}\n{}\n"}
    failure = pool.run("python", "read_json('orders')", sources=sources).failure
    assert failure.type == "JSONDecodeError"
    assert "the source 'orders' is not valid JSON: Expecting value: line 2 column 6" in failure.message
    assert "JSON lines" in pool.run("python", "read_json('events')", sources=sources).failure.message
    code = "import json\ntry: read_json('orders')\nexcept json.JSONDecodeError as e: found = e.msg, e.lineno\nfound"
    assert pool.run("python", code, sources=sources).check().value == ["Expecting value", 2]


@pytest.mark.parametrize(
    ("code", "written"),
    [
        ("sys.stdout.write('')", ""),
        ("sys.stderr.write('a')", "a"),
        ("sys.stdout.buffer.write(b'a')", "a"),
        ("os.write(1, b'a')", "a"),
        ("say = sys.stdout.write\nsay('a')", "a"),
        ("f = open(1, 'w')\nf.write('a')", "a"),
        ("sys.stdout.write('a') if args else sys.stdout.write('b')", "b"),
        ("True and sys.stdout.write('a')", "a"),
        ("csv.writer(sys.stdout).writerow('a')", "a\r\n"),
        ("csv.DictWriter(sys.stdout, 'a').writeheader()", "a\r\n"),
    ],
)
def test_the_count_from_a_write_to_a_standard_stream_is_no_value(pool, code, written):
    result = pool.run("python", f"import csv, os, sys\n{code}").check()
    assert (result.has_value, result.stdout + result.stderr) == (False, written)


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("io.StringIO().write('ab')", 2),
        ("sys.stdout = io.StringIO()\nsys.stdout.write('ab')", 2),
        ("def write(): return 2\nwrite()", 2),
        ("n = sys.stdout.write('ab')\nn", 2),
        ("sys.stdout.write('ab')\nlen('ab')", 2),
        ("write = 1\neval('write + 1')", 2),
        ("write = 1\n[name for name in dir() if name[0] != '_']", ["io", "sys", "write"]),
    ],
)
def test_any_other_result_is_still_the_value(pool, code, value):
    assert pool.run("python", f"import io, sys\n{code}").check().value == value
