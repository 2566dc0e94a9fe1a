"""`Tool`, namespaces, functions under bare names, and `Finish`."""

import dataclasses
import time
from decimal import Decimal

import pydantic
import pytest

from sandpool import Approve, Finish, Limits, RejectedError, Suspend, Tool, ToolError, approval

BOTH = pytest.mark.parametrize("language", ["javascript", "python"])


def finish(value):
    raise Finish(value)


def add(a, b=1):
    return a + b


@pytest.mark.parametrize(
    ("language", "code"),
    [
        (
            "js",
            "[await tools.math.deep.get_sum({a: 1, b: 2}),"
            "await tools.math.deep['get-sum']({a: 1}), await tools.import(1)]",
        ),
        (
            "python",
            "t = tools.math.deep; [await t.get_sum(a=1, b=2), await t.get_sum({'a': 1}), await tools.import_(1)]",
        ),
    ],
)
def test_a_nested_dict_is_a_namespace_and_each_name_has_a_spelling(pool, language, code):
    tools = {"math": {"deep": {"get-sum": Tool(add)}}, "import": add}
    result = pool.run(language, code, tools=tools).check()
    assert (result.value, result.tool_calls[0].name) == ([3, 2, 2], "math.deep.get_sum")
    assert "math.deep.get_sum" in pool.run(language, "await tools.math.absent()", tools=tools).failure.message
    assert "named arguments" in pool.run(language, "await tools.math.deep.get_sum(1, 2)", tools=tools).failure.message


def test_names_that_a_script_could_not_tell_apart_are_refused(pool):
    endless = {}
    endless["a"] = endless
    for options, cause in [
        ({"tools": {"a-b": add, "a_b": add}}, "both be spelt a_b"),
        ({"tools": {"a": {"b": add}}, "functions": {"a": add}}, "both a tool and a namespace"),
        ({"tools": {"a": add}, "functions": {"a": finish}}, "both tools and functions"),
        ({"functions": {"a": {"b": add}}}, "bare names"),
        ({"tools": endless}, "longer than"),
    ]:
        with pytest.raises(RejectedError, match=cause):
            pool.run("js", "1", **options)


def test_python_refuses_a_keyword_beside_its_own_spelling(pool):
    for options in [
        {"tools": {"a": {"from": {"b": add}, "from-": {"c": add}}}},
        {"tools": {"import_": add}, "functions": {"import": add}},
    ]:
        with pytest.raises(RejectedError, match="Python would spell both"):
            pool.run("python", "1", **options)
        with pytest.raises(RejectedError, match="Python would spell both"):
            pool.describe("python", **options)
        with pool.session("python") as session, pytest.raises(RejectedError, match="Python would spell both"):
            session.run("1", **options)
        assert pool.run("js", "1", **options).value == 1
    assert pool.run("python", "await tools.import_(1)", tools={"import_": add, "a": {"import": add}}).value == 2
    both = {"import": lambda: "keyword", "import_": lambda: "own"}
    assert pool.run("python", "[await tools.import_(), await getattr(tools, 'import')()]", tools=both).value == [
        "own",
        "keyword",
    ]


@pytest.mark.parametrize(
    ("language", "code"),
    [
        (
            "js",
            "const p = tools.slow(); let e; try { bad() } catch (x) { e = x.message };"
            "[[1].map((n) => add(n)), await add(2), await p, e]",
        ),
        (
            "python",
            "import asyncio; p = asyncio.create_task(tools.slow()); await asyncio.sleep(0)\n"
            "try: bad()\nexcept ToolError as x: e = str(x)\n[list(map(add, [1])), add(a=2), await p, e]",
        ),
    ],
)
@pytest.mark.parametrize("at_once", [1, 16])
def test_a_function_is_called_without_await_even_beside_calls_in_flight(pool, language, code, at_once):
    def bad():
        raise ToolError("no")

    options = {"tools": {"slow": lambda: time.sleep(0.02)}, "functions": {"add": add, "bad": bad}, "record": True}
    result = pool.run(language, code, limits=Limits(max_concurrent_tool_calls=at_once), **options).check()
    assert result.value == pool.replay(result.recording).value == [[2], 3, None, "no"]


@BOTH
def test_a_cell_has_only_its_own_functions_and_keeps_a_name_that_it_took(pool, language):
    with pool.session(language, functions={"add": add}) as session:
        assert session.run("own(1)", functions={"own": add}).value == 2
        assert "own" in session.run("own(1)").failure.message
        session.run("add = add(1)").check()
        assert session.run("add").value == 2


@BOTH
def test_a_function_can_suspend_at_any_depth(pool, language):
    def ask():
        if approval() is None:
            raise Suspend
        return 7

    code = "[1].map(() => ask())" if language == "javascript" else "sorted([1], key=lambda _: ask()) and [7]"
    first = pool.run(language, code, functions={"ask": ask})
    assert pool.resume(first.recording, {first.pending[0].id: Approve()}, functions={"ask": ask}).value == [7]
    assert pool.resume(first.recording, {first.pending[0].id: Finish(3)}).finished


FINISHING = [
    ("js", "finish(5); after()"),
    ("js", "await tools.finish(5); after()"),
    ("js", "for (;;) try { finish(5) } catch { after() } finally { after() }"),
    ("js", "await (async () => { await 0; finish(5) })().catch(after); after()"),
    ("js", "new Promise(() => finish(5)).catch(after); for (;;) try { console.log('after') } catch {}"),
    ("js", "queueMicrotask(after); setTimeout(after); finish(5)"),
    ("js", "import 'path'; function* g() { try { finish(5) } finally { after() } }; [...g()]"),
    ("python", "finish(5); after()"),
    ("python", "await tools.finish(5); after()"),
    ("python", "while True:\n  try: finish(5)\n  except: print('after')\n  finally: print('after')"),
    ("python", "import contextlib\nwhile True:\n  with contextlib.suppress(BaseException): finish(5)"),
    (
        "python",
        "import asyncio\nasync def f(): await asyncio.sleep(9); after()\nawait asyncio.gather(f(), tools.finish(5))",
    ),
    ("python", "import asyncio\nasync def f(): finish(5)\ntry: asyncio.run(f())\nexcept BaseException: print('after')"),
    (
        "python",
        "import asyncio\nasync def f(): await asyncio.gather(tools.finish(5), asyncio.sleep(9))\n"
        "try: asyncio.run(f())\nexcept BaseException: print('after')",
    ),
]


@pytest.mark.parametrize(("language", "code"), FINISHING)
def test_finish_ends_a_script_whatever_it_catches_and_a_session_keeps_that_cell(pool, language, code):
    late = []
    functions = {"finish": finish, "after": lambda *_: late.append(1)}
    code = f"x = 1; {'console.log' if language == 'js' else 'print'}('before');\n{code}"
    code = f"var {code}" if language == "js" else code
    with pool.session(language, functions=functions) as session:
        job = pool.run(language, code, functions=functions, record=True)
        for result in (job, pool.replay(job.recording), session.run(code), session.run(code)):
            assert (result.check().value, result.finished, result.stdout, result.stderr) == (5, True, "before\n", "")
        following = session.run("await tools.add(x)", tools={"add": add}).check()
        assert (following.value, following.finished, following.stdout, late) == (2, False, "", [])


def test_a_finished_script_closes_and_returns_its_files_within_the_cap(pool):
    code = "with open('a', 'w') as f:\n  f.write('x' * 60)\n  finish(args['value'])"

    def run(value):
        limits = Limits(max_output_bytes=99)
        return pool.run("python", code, functions={"finish": finish}, args={"value": value}, limits=limits)

    assert (run(1).files, run("y" * 60).files_omitted, run("y" * 99).failure.reason) == (
        {"a": b"x" * 60},
        ("a",),
        "output_limit",
    )


@pytest.mark.parametrize(("language", "code"), [("js", "f = (n) => { finish(n) }"), ("python", "def f(n): finish(n)")])
def test_a_call_of_a_prepared_script_can_be_finished(pool, language, code):
    with pool.prepare(language, code, entry="f", functions={"finish": finish}) as script:
        assert [(result.value, result.finished) for result in script.map([1, None])] == [(1, True), (None, True)]


def test_a_script_sees_a_tools_listed_errors_and_can_catch_its_large_reply(pool):
    tools = {
        "shown": Tool(lambda: int("x"), errors=(ValueError,)),
        "hidden": Tool(lambda: int("x")),
        "large": Tool(lambda: "x" * 99),
    }
    code = "Promise.all(['shown', 'hidden', 'large'].map((name) => tools[name]().catch((error) => error.message)))"
    shown, hidden, large = pool.run("js", code, tools=tools, limits=Limits(max_tool_bytes=50)).check().value
    assert "'x'" in shown and "'x'" not in hidden and "above maxToolBytes (50)" in large


def test_a_tool_may_return_a_model_a_decimal_or_a_set(pool):
    class Model(pydantic.BaseModel):
        n: int

    @dataclasses.dataclass
    class Row:
        price: Decimal

    value = [Model(n=1), {"b", "a"}, Row(Decimal("1.10")), 10**30]
    result = pool.run("python", "t()", functions={"t": lambda: finish(value)})
    assert result.value_json == b'[{"n":1},["a","b"],{"price":1.10},1%b]' % (b"0" * 30)
    assert pool.run("python", "t()", functions={"t": lambda: value}).value == result.value


@pytest.mark.parametrize(("value", "cause"), [(b"secret", "bytes"), ([Decimal("NaN")], "NaN"), (float("inf"), "NaN")])
def test_a_reply_with_no_json_form_says_that_the_tool_ran(pool, value, cause):
    message = pool.run("js", "t()", functions={"t": lambda: value}).failure.message
    assert "the tool t ran, but its reply has no JSON form" in message and cause in message and "secret" not in message


@pytest.mark.parametrize("language", ["js", "python"])
def test_a_missing_tools_error_lists_only_the_nearest_of_many(pool, language):
    tools = {"big": {f"fetch_{n}": add for n in range(500)}, "git": {"log": add}}
    first_line = pool.run(language, "await tools.git.logs()", tools=tools).failure.message.splitlines()[0]
    assert "the tools are git.log, big.fetch_0, " in first_line
    assert "big.fetch_18 and 481 more" in first_line
