"""What lasts from cell to cell, and what a cell may bring."""

import asyncio

import pytest

from sandpool import Limits, RejectedError

BOTH = pytest.mark.parametrize("language", ["javascript", "python"])


def values(session, *cells):
    return [session.run(cell).check().value for cell in cells]


@pytest.mark.parametrize(
    ("language", "setup", "use", "expected"),
    [
        ("python", "x = 41", "x + 1", [42, 42]),
        ("python", "def f(n): return n * 2", "f(4)", [8, 8]),
        ("python", "class A:\n  n = 0\n  def up(s): A.n += 1; return A.n", "A().up()", [1, 2]),
        ("python", "import decimal as d; d.getcontext().prec = 3", "str(d.Decimal(1) / 3)", ["0.333"] * 2),
        ("python", "g = (n * n for n in range(2, 9))", "next(g)", [4, 9]),
        ("python", "async def c():\n  for n in (1, 2): yield n\ng = c()", "await anext(g)", [1, 2]),
        ("python", "open('/tmp/a', 'w').write('l1\\nl2\\n'); f = open('/tmp/a')", "f.readline()", ["l1\n", "l2\n"]),
        ("python", "import os; os.mkdir('d'); os.chdir('d')", "os.getcwd()", ["/sandbox/d"] * 2),
        (
            "python",
            "import sqlite3; db = sqlite3.connect(':memory:'); db.execute('create table t(a)');",
            "db.execute('insert into t values (1)'); db.execute('select count(*) from t').fetchone()[0]",
            [1, 2],
        ),
        ("javascript", "let x = 41", "++x", [42, 43]),
        ("javascript", "const f = (n) => n * 2; function g() { return f(2) }", "g()", [4, 4]),
        ("javascript", "class A { static n = 0; up() { return ++A.n } }", "new A().up()", [1, 2]),
        ("javascript", "const g = (function* () { yield 1; yield 2 })()", "g.next().value", [1, 2]),
        ("javascript", "const n = await Promise.resolve(3)", "n", [3, 3]),
        ("javascript", "import { basename } from 'node:path'; const b = 'a/b'", "basename(b)", ["b", "b"]),
        (
            "javascript",
            "const fs = require('fs'); fs.writeFileSync('a', 'x')",
            "fs.readFileSync('a', 'utf8')",
            ["x"] * 2,
        ),
        ("typescript", "interface P { n: number }; const p: P = { n: 1 }", "(p as any).n++", [1, 2]),
        ("typescript", "import { basename } from 'path'", "basename('a/b' as string)", ["b", "b"]),
    ],
)
def test_state_lasts(pool, language, setup, use, expected):
    with pool.session(language) as session:
        session.run(setup).check()
        assert values(session, use, use) == expected


def test_javascript_may_declare_a_name_again_and_earlier_functions_see_the_new_one(pool):
    with pool.session("js") as session:
        session.run("const a = 1; let b = 1; class C {}; var d = 1; const see = () => [a, b, C.name, d]").check()
        assert values(session, "let a = 2; const b = 3; function C() {}; const d = 4; see()") == [[2, 3, "C", 4]]
        assert session.run("b = 5").failure.type == "TypeError"
        assert session.run("const e = 1; const e = 2").failure.reason == "syntax_error"


def test_a_declaration_that_throws_leaves_its_name_usable(pool):
    with pool.session("js") as session:
        assert session.run("const a = missing()").status == "failed"
        assert values(session, "const a = 2; a") == [2]


@pytest.mark.parametrize(("language", "cell"), [("python", "x = 2; 1 / 0"), ("javascript", "x = 2; null.a")])
def test_a_cell_that_raises_keeps_what_it_did(pool, language, cell):
    with pool.session(language) as session:
        session.run("x = 1")
        result = session.run(cell)
        assert (result.status, result.rolled_back, session.run("x").value) == ("failed", False, 2)


@pytest.mark.parametrize(
    ("language", "first"), [("python", "\ndef f():\n  1 / 0"), ("javascript", "\nfunction f() {\n  null.a }")]
)
def test_an_error_names_the_cell_and_line_of_a_function_from_an_earlier_cell(pool, language, first):
    with pool.session(language) as session:
        session.run(first).check()
        assert "cell 1, line 3" in session.run("f()").failure.message


@BOTH
def test_variables_become_globals_with_every_digit(pool, language):
    with pool.session(language) as session:
        session.run("n", variables={"n": 1}).check()
        assert session.run("[n, rows]", variables={"n": 2, "rows": [{"a": "é"}]}).value == [2, [{"a": "é"}]]
        assert values(session, "n") == [2]
        with pytest.raises(RejectedError, match="cannot spell"):
            session.run("1", variables={"a b": 1})


@pytest.mark.parametrize(
    ("language", "cell", "shown"),
    [("python", "range(3)", "range(0, 3)"), ("python", "len", "<built-in"), ("js", "a = {}; a.a = a", "Circular")],
)
def test_a_value_with_no_json_form_is_shown(pool, language, cell, shown):
    with pool.session(language) as session:
        result = session.run(cell).check()
        assert shown in result.value_repr and not result.has_value


@pytest.mark.parametrize(("language", "cell"), [("python", "x = 'a' * 9999\nx"), ("js", "x = 'a'.repeat(9999)")])
def test_a_value_that_is_too_large_is_shown_and_its_cell_is_kept(pool, language, cell):
    with pool.session(language) as session:
        result = session.run(cell, limits=Limits(max_output_bytes=5000)).check()
        assert "aaaa" in result.value_repr and "maxOutputBytes" in result.value_omitted
        assert values(session, "x[9998]") == ["a"]


@pytest.mark.parametrize(
    ("language", "read", "write"),
    [
        ("python", "open({!r}).read()", "open({!r}, 'w').write('made'); None"),
        ("javascript", "require('fs').readFileSync({!r}, 'utf8')", "require('fs').writeFileSync({!r}, 'made')"),
    ],
)
def test_files_stay_and_a_cell_returns_only_those_that_it_changed(pool, tmp_path, language, read, write):
    (tmp_path / "by_path").write_text("on disk")
    with pool.session(language, files={"a": "first", "p": tmp_path / "by_path"}) as session:
        assert session.run(write.format("out")).check().files == {"out": b"made"}
        result = session.run(read.format("in/b"), files={"in/b": b"later"}).check()
        assert (result.value, result.files) == ("later", {})
        assert values(session, *map(read.format, ["a", "p", "in/b", "out"])) == ["first", "on disk", "later", "made"]
        assert session.run(read.format("a"), files={"a": "replaced"}).value == "replaced"


@pytest.mark.parametrize(("language", "read"), [("python", "read_text()"), ("javascript", "readText()")])
def test_sources_and_tools_are_for_one_cell(pool, language, read):
    with pool.session(language, tools={"usual": lambda: 1}) as session:
        assert session.run(read, input="text").value == "text"
        assert "no source" in session.run(read).failure.message
        assert session.run("await tools.own()", tools={"own": lambda: 2}).check().value == 2
        assert session.run("await tools.own()").status == "failed"
        assert values(session, "await tools.usual()") == [1]


@pytest.mark.parametrize(
    ("language", "setup", "draw"),
    [
        ("python", "import random; random.random()", "random.random()"),
        ("python", "import random; r = random.Random()", "r.random()"),
        ("python", "import uuid; uuid.uuid4()", "uuid.uuid4().hex"),
        ("python", "import tempfile; tempfile.mktemp()", "tempfile.mktemp()"),
        (
            "python",
            "import sqlite3; db = sqlite3.connect(':memory:'); db.execute('select random()').fetchone()",
            "db.execute('select random()').fetchone()[0]",
        ),
        ("javascript", "Math.random()", "Math.random()"),
        ("javascript", "crypto.randomUUID()", "crypto.randomUUID()"),
    ],
)
def test_random_numbers_are_fresh_in_each_cell_and_branch(pool, language, setup, draw):
    with pool.session(language) as session:
        session.run(setup).check()
        with session.fork() as branch:
            assert len({*values(session, draw, draw), *values(branch, draw, draw)}) == 4


def test_a_generator_that_the_script_seeded_goes_on(pool):
    import random

    expected = random.Random(7)
    with pool.session("python") as session:
        session.run("import random; random.seed(7)")
        assert values(session, *["random.random()"] * 3) == [expected.random() for _ in range(3)]


@BOTH
def test_branches_go_their_own_ways(pool, language):
    with pool.session(language) as session:
        session.run("x = [1]")
        with session.fork() as branch:
            session.run("x[0] = 2")
            assert values(branch, "x") == [[1]]
            branch.run("x[0] = 3")
            assert values(session, "x") == [[2]]
            session.close()
            assert values(branch, "x") == [[3]]


@BOTH
def test_cells_run_in_the_order_that_they_came(pool, language):
    with pool.session(language) as session:
        session.run("x = ''")
        futures = [session.submit(f"x = x + '{n % 10}'") for n in range(40)]
        assert values(session, "x") == ["0123456789" * 4]
        assert all(future.result().status == "success" for future in futures)


def test_a_session_in_asyncio(pool):
    async def double(n):
        return 2 * n

    async def main():
        async with await pool.asession("python", tools={"double": double}) as session:
            await asyncio.gather(session.arun("x = 1"), session.arun("x = await tools.double(x)"))
            async with await session.afork() as branch, await pool.arestore(await branch.adump()) as restored:
                return (await restored.arun("x")).value

    assert asyncio.run(main()) == 2


def test_misuse_is_refused_with_its_cause(pool):
    with pytest.raises(RejectedError, match="jq keeps no state"):
        pool.session("jq")
    session = pool.session("js", tools={"again": lambda: session.run("1")})
    assert "RejectedError" in session.run("await tools.again()").failure.type
    session.close()
    session.close()
    with pytest.raises(RejectedError, match="closed"):
        session.run("1")


@pytest.mark.parametrize(("language", "declare"), [("python", ""), ("javascript", "var "), ("javascript", "let ")])
@pytest.mark.parametrize("name", ["args", "sources"])
def test_a_variable_lasts_though_it_has_the_name_of_what_each_cell_is_given(pool, language, declare, name):
    with pool.session(language) as declared, pool.session(language) as given:
        assert [declared.run("args", args={"n": n}).value for n in (1, 2)] == [{"n": 1}, {"n": 2}]
        assert values(declared, f"{declare}{name} = [1]", name)[1] == [1]
        given.run("0", variables={name: [2]}).check()
        assert given.run(name).value == [2]
