import pytest

from sandpool import Limits


def py(pool, code, **options):
    return pool.run("python", code, **options)


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("from collections import Counter\nCounter('abca').most_common(1)", [["a", 2]]),
        ("{1: 'a'}", {"1": "a"}),
        ("{'a': 1}.keys(), {'a': 1}.items()", [["a"], [["a", 1]]]),
        ("__name__", "__main__"),
        ("import sys; sys.maxsize", 2**31 - 1),
        ("import os; dict(os.environ)", {}),
        (
            "from dataclasses import dataclass\n@dataclass\nclass P:\n    x: int\n"
            "match P(2):\n    case P(x=n): pass\nP(n)",
            {"x": 2},
        ),
        ("import datetime; datetime.datetime.strptime('01 Mar 2026', '%d %b %Y')", "2026-03-01T00:00:00"),
        ("['é'.encode(e).hex() for e in ('cp1252', 'cp437', 'euc_jp')]", ["e9", "82", "8fabb1"]),
        (
            "import datetime, zoneinfo\ndatetime.datetime(2026, 7, 1, tzinfo=zoneinfo.ZoneInfo('Europe/Paris'))",
            "2026-07-01T00:00:00+02:00",
        ),
        (
            "import sqlite3; sqlite3.connect(':memory:').execute('select 6 * 7, date(0, \"unixepoch\")').fetchone()",
            [42, "1970-01-01"],
        ),
        ("import gzip, hashlib; hashlib.md5(gzip.decompress(gzip.compress(b''))).hexdigest()[:4]", "d41d"),
        ("import pickle\nclass A: x = 1\npickle.loads(pickle.dumps(A())).x", 1),
        ("import contextlib\nwith contextlib.suppress(ZeroDivisionError): 1 / 0\n'went on'", "went on"),
        ("import asyncio\nasync def f(n): return await asyncio.sleep(0.001, n)\nasyncio.run(f(3))", 3),
        ("import asyncio\nawait asyncio.gather(asyncio.sleep(0.002, 1), asyncio.sleep(0, 2))", [1, 2]),
        ("async def main(): return 5\nmain()", 5),
        (
            "import threading, time\nt = time.monotonic()\nthreading.Event().wait(0.02), time.monotonic() - t >= 0.02",
            [False, True],
        ),
        ("import json; json.dumps = json.JSONEncoder = None; [1]", [1]),
        ("args = sources = 1; args + sources", 2),
    ],
)
def test_the_last_expression_is_the_value(pool, code, value):
    assert py(pool, code).check().value == value


@pytest.mark.parametrize(
    "code", ["", "x = 1", "print(1)", "import sys; sys.exit()", "exit(0)", "import os; os._exit(0)"]
)
def test_a_script_may_end_well_with_no_value(pool, code):
    assert not py(pool, code).check().has_value


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ("import decimal; decimal.Decimal('NaN')", "Decimal"),
        ("[float('nan')]", "nan"),
        ("a = []; a.append(a); a", "Circular"),
        ("b'x'", "bytes"),
        ("{1: 'a', '1': 'b'}", "keys"),
        ("'\\ud83d'", "surrogate"),
    ],
)
def test_a_value_is_faithful_or_refused(pool, code, named):
    assert named in py(pool, code).failure.message
    assert named in py(pool, f"print('kept'); {code}").check().value_omitted


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("{3, 1, 2}, frozenset('ba'), set(), {(1, 2)}", '[[1,2,3],["a","b"],[],[[1,2]]]'),
        ("D('12345678901234567890.123456789012345678901')", "12345678901234567890.123456789012345678901"),
        ("{'a': [D('1.10'), '1.10', D('-1E+3')], 'b': {D(2), D('0.5')}}", '{"a":[1.10,"1.10",-1E+3],"b":[0.5,2]}'),
    ],
)
def test_a_set_or_a_decimal_is_a_value_unless_the_script_printed(pool, code, text):
    code = f"from decimal import Decimal as D\n{code}"
    assert py(pool, code).check().value_json.decode() == text
    assert "no JSON form" in py(pool, f"print('kept')\n{code}").check().value_omitted


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("return 1\nraise ValueError", 1),
        ("if args: return 1\n2", 2),
        ("return\n2", None),
        ("for a in 1, 2:\n    while True:\n        if a == 2: return a\n        break\nelse: print('no')\n0", 2),
        ("n = 1\ndef add():\n    global n\n    n += 1\nadd()\nreturn eval('n')", 2),
        ("try: return 1\nexcept BaseException: print('no')\n2", 1),
        ("seen = []\ntry: return seen\nfinally: seen.append(1)", [1]),
        ("try:\n    try: return 1\n    finally: 1 / 0\nexcept ArithmeticError: pass", None),
        ("'Doc.'\nfrom __future__ import annotations\nfrom math import *\nreturn __doc__, floor(pi)", ["Doc.", 3]),
        ("import asyncio\nmatch 1:\n    case 1: return await asyncio.sleep(0, 5)", 5),
    ],
)
def test_a_return_at_the_top_level_ends_the_script_with_its_value(pool, code, value):
    result = py(pool, code).check()
    assert (result.value, result.stdout) == (value, "")


@pytest.mark.parametrize("code", ["return 1\nbreak", "return 1\ncontinue", "class A:\n    return 1", "return\nyield"])
def test_allowing_a_return_allows_nothing_else(pool, code):
    failure = py(pool, code).failure
    assert (failure.reason, failure.line) == ("syntax_error", 2)


def test_the_whole_standard_library_imports_but_for_what_cannot_work(pool):
    code = """
import contextlib, io, sys
absent = []
for name in sorted(n for n in sys.stdlib_module_names if n[0] != '_'):
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            __import__(name)
    except ImportError:
        absent.append(name)
' '.join(absent)"""
    assert py(pool, code).check().value == (
        "antigravity bz2 ctypes curses ensurepip fcntl grp idlelib lzma mmap msvcrt nt pty pwd pydoc_data readline "
        "resource ssl syslog termios tkinter tty turtle turtledemo venv winreg winsound"
    )


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("[input(), input()]", ["é", "b"]),
        ("import sys; list(sys.stdin)", ["é\n", "b"]),
        ("import sys; sys.stdin.buffer.read().decode()", "é\r\nb"),
        ("with open(0) as f: text = f.read()\ntext", "é\nb"),
        ("import os; list(os.read(0, 2))", [195, 169]),
        ("import fileinput; list(fileinput.input())", ["é\n", "b"]),
    ],
)
def test_input_is_standard_input_however_it_is_read(pool, code, value):
    assert py(pool, code, sources={"first": "other"}, input="é\r\nb").check().value == value


@pytest.mark.parametrize(
    "write",
    [
        "print(text, end='')",
        "sys.stdout.buffer.write(text.encode())",
        "os.write(1, text.encode())",
        "f = open(1, 'w'); f.write(text)",
        "sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print(text, end='')",
        "class Mine(io.TextIOWrapper): pass\nf = Mine(sys.stdout.buffer); f.write(text)",
        "f = io.BufferedWriter(sys.stdout.buffer); f.write(text.encode())",
        "h = logging.StreamHandler(sys.stdout); h.terminator = ''; logging.root.addHandler(h); logging.error(text)",
        "atexit.register(write_text, text)",
    ],
)
def test_every_way_of_writing_is_captured_under_the_cap(pool, write):
    code = f"import atexit, io, logging, os, sys\ntext = args['text']\n{write}\npass"
    assert py(pool, code, args={"text": "é"}).check().stdout == "é"
    assert py(pool, code, args={"text": "x" * 99}, limits=Limits(max_output_bytes=9)).failure.reason == "output_limit"


def test_output_that_is_not_utf8_is_kept_exactly(pool):
    result = py(pool, "import sys; sys.stdout.buffer.write(b'a\\xff\\xc3'); pass").check()
    assert (result.stdout_bytes, result.stdout) == (b"a\xff\xc3", "a\ufffd\ufffd")


@pytest.mark.parametrize(
    ("code", "kind", "said"),
    [
        ("import pandas", "ModuleNotFoundError", "'pandas' (line 1); only the standard library"),
        ("open('pyproject.toml')", "FileNotFoundError", "has no files"),
        ("print('a\\ud83d')", "UnicodeEncodeError", "surrogate"),
        ("import os; os.write(3, b'x')", "OSError", "Bad file descriptor"),
        ("import socket; socket.socket()", "PermissionError", ""),
        ("import threading; threading.Thread(target=print).start()", "RuntimeError", "thread"),
        ("import asyncio; await asyncio.Future()", "RuntimeError", "nothing will ever finish"),
        ("raise SystemExit(2**70)", "SystemExit", "status"),
        ("input()", "EOFError", ""),
        ("exec('= 1')", "SyntaxError", ""),
        ("raise KeyboardInterrupt", "KeyboardInterrupt", ""),
        ("raise ValueError('x' * 10**6 + '\\ud83d')", "ValueError", "xxx"),
        ("class E(Exception): __str__ = None\nraise E", "E", ""),
        ("raise ExceptionGroup('many', [KeyError(1)] * 50)", "ExceptionGroup", "KeyError"),
    ],
)
def test_what_goes_wrong_while_it_runs_is_a_script_error(pool, code, kind, said):
    failure = py(pool, code).failure
    assert (failure.reason, failure.type, said in failure.message) == ("script_error", kind, True), failure


def test_no_call_about_files_or_the_network_stops_the_engine(pool):
    code = """
import glob, os, pathlib, select, shutil, socket, sqlite3, subprocess, tempfile, uuid, platform, getpass
aborted = []
for path in ('/missing', '/etc/passwd', '/python', '/0/_sandpool/app.py'):
    for call in (os.listdir, os.stat, os.lstat, os.mkdir, os.rmdir, os.remove, os.readlink, os.chdir, os.utime, open,
                 sqlite3.connect, subprocess.run, lambda p: os.rename(p, 'y'), lambda p: os.symlink(p, 'y')):
        try:
            aborted.append([path, str(call), str(call(path))])
        except (OSError, sqlite3.Error):
            pass
for call in (lambda: os.dup(1), lambda: socket.getaddrinfo('localhost', 1), lambda: socket.gethostbyname('localhost'),
             lambda: select.select([0], [], [], 0), lambda: os.lseek(0, 0, 0), lambda: os.ftruncate(1, 0)):
    try:
        aborted.append(str(call()))
    except OSError:
        pass
glob.glob('/*'), uuid.uuid1(), platform.platform(), shutil.get_terminal_size(), os.getpid()
aborted"""
    assert py(pool, code).check().value == []


@pytest.mark.parametrize(
    ("code", "exit_code", "said"),
    [("raise SystemExit(3)", 3, "3"), ("import sys; sys.exit('why')", 1, "why"), ("import os; os._exit(4)", 4, "4")],
)
def test_an_exit_status_is_a_script_error_that_keeps_the_output(pool, code, exit_code, said):
    result = py(pool, f"print('a')\n{code}")
    assert (result.stdout, result.failure.reason, result.failure.exit_code) == ("a\n", "script_error", exit_code)
    assert said in result.failure.message


@pytest.mark.parametrize("last", ["f()", "import asyncio; await asyncio.sleep(0); f()"])
def test_a_traceback_shows_the_scripts_own_lines_and_none_of_ours(pool, last):
    failure = py(pool, f"def f():\n\n    return read_json('bad')\n{last}", sources={"bad": "{"}).failure
    assert (failure.type, failure.line) == ("JSONDecodeError", 3)
    files = {line.split('"')[1] for line in failure.message.splitlines() if line.lstrip().startswith("File ")}
    assert files == {"script.py"}
    assert "return read_json('bad')" in failure.message
    assert "line 4" in failure.message


@pytest.mark.parametrize(("decorator", "depth"), [("", 200_000), ("@functools.cache", 20_000)])
def test_recursion_goes_deep_once_the_limit_is_raised(pool, decorator, depth):
    code = f"import functools, sys\nsys.setrecursionlimit(10**7)\n{decorator}\ndef f(n): return n and f(n - 1) + 1\n"
    assert py(pool, code + f"f({depth})").check().value == depth


def test_recursion_past_even_the_deep_stack_is_a_stack_overflow(pool):
    code = "import functools, sys\nsys.setrecursionlimit(10**8)\n@functools.cache\ndef f(n): return f(n + 1)\nf(0)"
    assert py(pool, code).failure.reason == "stack_overflow"
    assert py(pool, "1 + 1").value == 2


def test_nothing_carries_over(pool):
    py(pool, "import json, builtins, shlex\njson.dumps = None\nbuiltins.left = mine = 1").check()
    code = "import json, sys\n[json.dumps(1), 'left' in dir(__builtins__), 'mine' in globals(), 'shlex' in sys.modules]"
    assert py(pool, code).value == ["1", False, False, False]


@pytest.mark.parametrize(("code", "said"), [("len(data)", "read_text"), ("price(1)", "tools.price")])
def test_a_models_usual_slips_get_advice(pool, code, said):
    assert said in py(pool, code, tools={"price": abs}).failure.message


def test_every_build_gives_a_set_of_text_the_same_order(pool):
    """The number is CPython's 32-bit FNV hash under PYTHONHASHSEED=1. A script replayed on a new build relies on it."""
    code = "hash('a'), hash(b'a'), list({'apple', 'pear', 'fig', 'plum', 'kiwi'})"
    assert py(pool, code).check().value == [1264704442, 1264704442, ["pear", "kiwi", "fig", "plum", "apple"]]
