"""`sqlite3` in Python scripts."""

import pytest

CONNECT = "import sqlite3\ndb = sqlite3.connect(':memory:')\n"


@pytest.mark.parametrize(
    "connect",
    [
        "sqlite3.connect(':memory:')",
        "sqlite3.connect('', autocommit=False)",
        "sqlite3.Connection(':memory:')",
        "sqlite3.dbapi2.connect(':memory:', factory=type('Mine', (sqlite3.Connection,), {}))",
    ],
)
def test_sorts_indexes_and_temporary_tables_may_outgrow_the_page_cache(pool, connect):
    code = f"""
import sqlite3
db = {connect}
db.execute('create table t(n, text)')
db.executemany('insert into t values (?, ?)', ((n, str(n % 2000).zfill(1000)) for n in range(4000)))
groups = len(db.execute('select text, count(*) from t group by text order by 2, 1').fetchall())
db.execute('create index by_text on t(text)')
db.execute('create temp table copy as select * from t')
groups, db.execute('select count(*) from copy').fetchone()[0], isinstance(db, sqlite3.Connection)"""
    assert pool.run("python", code).check().value == [2000, 4000, True]


@pytest.mark.parametrize("call", ["random()", "hex(randomblob(8))"])
def test_random_values_differ_between_jobs_and_between_rows(pool, call):
    code = CONNECT + f"import random; random.seed(1)\ndb.execute('select {call} from (values (1), (2))').fetchall()"
    drawn = [row[0] for _ in range(4) for row in pool.run("python", code).check().value]
    assert len(set(drawn)) == 8


def test_randomblob_reads_its_size_as_sqlite_does(pool):
    code = CONNECT + "[len(db.execute('select randomblob(?)', [n]).fetchone()[0]) for n in (9000, 0, None, '3', 2.9)]"
    assert pool.run("python", code).check().value == [9000, 1, 1, 3, 2]


def test_localtime_and_utc_are_the_same_zone(pool):
    calls = {
        "datetime(1772694240, 'unixepoch', 'localtime')": "2026-03-05 07:04:00",
        "date('2026-03-05', 'UTC', '+1 day')": "2026-03-06",
        "time('07:04', 'localtime')": "07:04:00",
        "strftime('utc %H', '2026-03-05 07:04', 'localtime')": "utc 07",
        "unixepoch('2026-03-05 07:04', 'utc')": 1772694240,
        "julianday('2026-03-05 12:00', 'localtime')": 2461105.0,
        "date('nonsense', 'localtime')": None,
    }
    code = CONNECT + "{call: db.execute('select ' + call).fetchone()[0] for call in read_lines()}"
    assert pool.run("python", code, input="\n".join(calls)).check().value == calls


@pytest.mark.parametrize(
    "query",
    [
        "db.execute('select date(?, ?)', ['2026-03-05', 'localtime'])",
        "db.executescript(read_text()).execute('select * from v')",
        "db.cursor().executescript(read_text()).execute('select * from v')",
        "a, b = (sqlite3.connect('file::memory:?cache=shared', uri=True) for _ in 'ab')\n"
        "a.execute(read_text())\nb.execute('select * from v')",
        "db.execute('select 1').executescript(read_text()).execute('select * from v')",
        "a = sqlite3.connect('')\na.execute(read_text())\na.backup(db)\ndb.execute('select * from v')",
        "a = sqlite3.connect('')\na.execute(read_text())\ndb.deserialize(a.serialize())\ndb.execute('select * from v')",
    ],
)
def test_localtime_works_as_a_parameter_and_in_a_schema(pool, query):
    schema = "create view v as select date('2026-03-05', 'localtime')"
    assert pool.run("python", f"{CONNECT}{query}.fetchone()", input=schema).check().value == ["2026-03-05"]


@pytest.mark.parametrize(
    "call",
    [
        "date(day, zone)",
        "date(day, :zone)",
        "DATE /* ) */ (coalesce(day, ')'), '+0 days', (zone))",
        "[strftime]('%Y-%m-%d', day, 'local' || substr(zone, 6))",
        "date(date(day, zone), '+0 days')",
    ],
)
def test_localtime_works_when_it_arrives_as_data(pool, call):
    sql = f"select {call} from (select '2026-03-05' as day, :zone as zone)"
    code = f"{CONNECT}db.execute({sql!r}, {{'zone': read_text()}}).fetchone()"
    assert pool.run("python", code, input="localtime").check().value == ["2026-03-05"]
