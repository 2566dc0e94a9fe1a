"""The guest's standard library gives the answers of a native CPython, or differs as docs/scripts.md says."""

import math

import pytest

# musl's own acosh returns a finite number for each of these.
BELOW_ONE = [-9011.2, -12345.678, -100000.0, -3e7]


def value_of(pool, code, **args):
    return pool.run("python", code, args=args).check().value


@pytest.mark.parametrize("number", BELOW_ONE)
def test_acosh_of_a_negative_number_raises(pool, number):
    result = pool.run("python", "import math\nmath.acosh(args['x'])", args={"x": number})
    assert (result.status, result.failure and result.failure.type) == ("failed", "ValueError")


def test_acosh_of_a_negative_number_is_null_in_sqlite(pool):
    code = "import sqlite3\ndb = sqlite3.connect(':memory:')\n"
    code += "[db.execute('select acosh(?)', [x]).fetchone()[0] for x in args['numbers']]"
    assert value_of(pool, code, numbers=BELOW_ONE) == [None] * len(BELOW_ONE)


def test_acosh_is_right_where_it_is_defined(pool):
    numbers = [1.0, 1.5, 1e5, 1e300]
    found = value_of(pool, "import math\n[math.acosh(x) for x in args['numbers']]", numbers=numbers)
    assert found == pytest.approx([math.acosh(x) for x in numbers], rel=1e-15)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("1e-300, -1e-300, 0.0", "-0.0"),
        ("1e-300, 1e-300, -0.0", "0.0"),
        ("0.0, -1.0, 0.0", "0.0"),
        ("0.0, -1.0, -0.0", "-0.0"),
        ("2.0, 3.0, 0.0", "6.0"),
        ("0.1, 10.0, -1.0", "5.551115123125783e-17"),
    ],
)
def test_fma_rounds_once_and_keeps_the_sign_of_zero(pool, arguments, expected):
    assert value_of(pool, f"import math\nrepr(math.fma({arguments}))") == expected


def test_importing_a_deprecated_module_warns_at_the_line_of_the_script(pool):
    result = pool.run("python", "x = 1\nimport sre_constants").check()
    assert result.stderr.startswith("script.py:2: DeprecationWarning")


def test_native_sizes_are_those_of_a_32_bit_machine_and_standard_sizes_are_not_affected(pool):
    code = "import array, struct\n[struct.calcsize(f) for f in ('l', 'P', '<l', '<q')], array.array('l').itemsize"
    assert value_of(pool, code) == [[4, 4, 4, 8], 4]


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("import decimal; decimal.Decimal('1e999999999')", "InvalidOperation"),
        ("import re; re.compile('a{3000000000}')", "OverflowError"),
        ("import hashlib; hashlib.new('sha512_256')", "ValueError"),
        (
            "import sqlite3; sqlite3.connect(':memory:').execute('create virtual table t using fts5(a)')",
            "OperationalError",
        ),
    ],
)
def test_what_this_build_lacks_raises(pool, code, error):
    assert pool.run("python", code).failure.type == error


@pytest.mark.parametrize(
    ("first", "second", "tables"),
    [
        ("file::memory:?cache=shared", "file::memory:?cache=shared", 1),
        ("file:a?mode=memory&cache=shared", "file:%61?cache=shared&mode=memory", 1),
        ("file:a?mode=memory&cache=shared", "file:b?mode=memory&cache=shared", 0),
        ("file:a?mode=memory", "file:a?mode=memory", 0),
        ("file:?mode=memory&cache=shared", "file:?mode=memory&cache=shared", 0),
    ],
)
def test_connections_share_a_database_in_memory_when_their_uris_say_so(pool, first, second, tables):
    code = """
import sqlite3
first, second = (sqlite3.connect(uri, uri=True) for uri in args["uris"])
first.execute("create table t(a)")
second.execute("select count(*) from sqlite_master").fetchone()[0]
"""
    assert value_of(pool, code, uris=[first, second]) == tables


def test_reading_a_shared_table_during_another_connections_write_raises_without_waiting(pool):
    code = """
import sqlite3
first, second = (sqlite3.connect("file::memory:?cache=shared", uri=True, timeout=600) for _ in range(2))
first.execute("create table t(a)")
first.execute("insert into t values (1)")
second.execute("select * from t")
"""
    assert "is locked" in pool.run("python", code).failure.message
