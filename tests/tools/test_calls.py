"""What a script can count on, in both languages and through both doors."""

import threading

import pytest

from sandpool import ToolError
from tests.tools.doors import PATIENCE

CATCH = (
    "try { await tools.fail() } catch (error) { console.log(`${error.name}: ${error.message}`) }",
    "try:\n  await tools.fail()\nexcept ToolError as error:\n  print(f'{type(error).__name__}: {error}')",
)


def echo(*values):
    return list(values)


def raising(error):
    def fail():
        raise error

    return fail


def test_a_script_gets_the_value_of_a_tool(run):
    ended = run("(await tools.price('tea', 3)) + 1", tools={"price": lambda name, count: len(name) * count})
    assert (ended.status, ended.value, ended.calls) == ("success", 10, [("price", "ok")])


def test_json_crosses_both_ways_unchanged(run):
    sent = [None, True, -1.5, 2**70 + 1, "", 'é😀\u2028\n\0"\\', {"a": [{}], "__proto__": 1}, []]
    tools = {"give": lambda: sent, "echo": echo}
    assert run("await tools.echo(await tools.give())", tools=tools).value == [sent]


def test_a_call_that_is_the_last_expression_is_awaited(run):
    assert run("tools.echo(1)", tools={"echo": echo}).value == [1]


@pytest.mark.parametrize(
    "argument",
    [
        ("NaN", "float('nan')"),
        ("new Set([1])", "{1}"),
        ("JSON.parse('['.repeat(210) + ']'.repeat(210))", "__import__('json').loads('[' * 210 + ']' * 210)"),
        (r"'\ud800'", r"'\ud800'"),
    ],
    ids=["nan", "set", "deep", "surrogate"],
)
def test_an_argument_without_a_json_form_is_a_catchable_error_and_reaches_no_tool(run, argument):
    seen = []
    ended = run(
        f"try {{ await tools.note({argument[0]}) }} catch {{ console.log('caught') }}",
        f"try:\n  await tools.note({argument[1]})\nexcept (TypeError, ValueError):\n  print('caught')",
        tools={"note": seen.append},
    )
    assert (ended.status, ended.stdout, seen) == ("success", "caught\n", [])


def test_calls_awaited_together_overlap_and_each_gets_its_own_reply(run):
    everyone = threading.Barrier(8, timeout=PATIENCE)

    def meet(number):
        everyone.wait()
        return number * 10

    ended = run(
        "await Promise.all([0, 1, 2, 3, 4, 5, 6, 7].map((n) => tools.meet(n)))",
        "import asyncio\nawait asyncio.gather(*map(tools.meet, range(8)))",
        tools={"meet": meet},
    )
    assert ended.value == list(range(0, 80, 10))


def test_a_quick_reply_does_not_wait_for_a_slow_one(run):
    released = threading.Event()
    ended = run(
        "const slow = tools.slow(); await tools.quick(); await tools.release(); await slow",
        "import asyncio\nslow = asyncio.create_task(tools.slow())\n"
        "await tools.quick()\nawait tools.release()\nawait slow",
        tools={"slow": lambda: released.wait(PATIENCE), "quick": echo, "release": released.set},
    )
    assert ended.value is True


def test_a_timer_fires_while_a_call_is_pending(run):
    released = threading.Event()
    ended = run(
        "setTimeout(() => tools.release(), 5); await tools.slow()",
        "import asyncio\nslow = asyncio.create_task(tools.slow())\n"
        "await asyncio.sleep(0.005)\nawait tools.release()\nawait slow",
        tools={"slow": lambda: released.wait(PATIENCE), "release": released.set},
    )
    assert ended.value is True


def test_a_script_that_only_yields_still_gets_its_replies(run):
    ended = run(
        "let got; tools.echo(1).then((value) => (got = value)); while (!got) await new Promise(setTimeout); got",
        "import asyncio\ncall = asyncio.create_task(tools.echo(1))\n"
        "while not call.done():\n  await asyncio.sleep(0)\ncall.result()",
        tools={"echo": echo},
        timeout_ms=3000,
    )
    assert (ended.status, ended.value) == ("success", [1])


def test_a_tool_error_passes_its_message_on(run):
    ended = run(*CATCH, tools={"fail": raising(ToolError("no such product: thé"))})
    assert (ended.stdout, ended.calls) == ("ToolError: no such product: thé\n", [("fail", "error")])


@pytest.mark.parametrize("kind", [KeyError, OSError, StopIteration, SyntaxError, type("OutOfStock", (Exception,), {})])
def test_another_exception_is_catchable_and_shows_only_its_type(run, kind):
    ended = run(*CATCH, tools={"fail": raising(kind("hunter2"))})
    assert ended.status == "success"
    assert ended.stdout.startswith(f"{kind.__name__}: ")
    assert "hunter2" not in ended.stdout


def test_an_uncaught_failure_names_its_type_and_the_line_of_the_call(run):
    ended = run("await tools.echo()\nawait tools.fail()\n1", tools={"echo": echo, "fail": raising(KeyError("x"))})
    assert ended.how == ("failed", "script_error")
    assert (ended.failure["type"], ended.failure["line"]) == ("KeyError", 2)
    assert ended.calls == [("echo", "ok"), ("fail", "error")]


@pytest.mark.parametrize("kind", [MemoryError, RecursionError])
def test_a_tool_that_runs_out_of_room_is_not_taken_for_a_script_at_its_limit(run, kind):
    assert run("await tools.fail()", tools={"fail": raising(kind())}).how == ("failed", "script_error")


def test_a_misspelled_tool_is_answered_with_the_names_there_are(run):
    ended = run("await tools.prise()", tools=dict.fromkeys(["price", "stock", "order", "refund", "ship"], echo))
    assert ended.how == ("failed", "script_error")
    assert "prise" in ended.failure["message"]
    assert "the tools are price, stock, order, refund, ship" in ended.failure["message"]


def test_a_job_has_no_tools_of_the_job_before_it(run):
    assert run("await tools.echo(1)", tools={"echo": echo}).value == [1]
    ended = run("await tools.echo(1)", tools={})
    assert "this job has none" in ended.failure["message"]
    assert ended.calls == []


def test_a_tool_may_bear_the_name_of_a_built_in_property(run):
    tools = {"constructor": lambda: 1, "then": lambda: 2, "names": lambda: 3}
    assert run("[await tools.constructor(), await tools.then(), await tools.names()]", tools=tools).value == [1, 2, 3]


@pytest.mark.parametrize("language", ["python"])
class TestPythonScripts:
    def test_may_pass_keywords(self, run):
        tools = {"price": lambda name, *, count=1: [name, count]}
        assert run("await tools.price('tea', count=3)", tools=tools).value == ["tea", 3]

    def test_may_run_their_own_loop(self, run):
        code = "import asyncio\nasync def main():\n  return await tools.echo(1)\nasyncio.run(main())"
        assert run(code, tools={"echo": echo}).value == [1]

    def test_may_catch_a_built_in_exception_by_its_class(self, run):
        code = "try:\n  await tools.fail()\nexcept LookupError:\n  print('caught')"
        assert run(code, tools={"fail": raising(KeyError())}).stdout == "caught\n"

    def test_may_give_up_on_a_call(self, run, hang):
        code = "import asyncio\ntry:\n  await asyncio.wait_for(tools.hang(), 0.01)\nexcept TimeoutError:\n  print('no')"
        ended = run(code, tools={"hang": hang})
        assert (ended.stdout, ended.calls) == ("no\n", [("hang", "dropped")])

    def test_do_not_make_a_call_that_they_cancelled_while_it_waited_its_turn(self, run):
        code = (
            "import asyncio\nfirst, second = map(asyncio.create_task, [tools.read(), tools.erase()])\n"
            "asyncio.get_running_loop().call_soon(second.cancel)\nawait first\nawait tools.read()"
        )
        ended = run(code, tools={"read": echo, "erase": echo}, max_concurrent_tool_calls=1)
        assert ended.calls == [("read", "ok"), ("read", "ok")]

    def test_cannot_reach_another_jobs_tool_by_editing_their_own_list(self, run):
        seen = []
        run("await tools.erase(1)", tools={"erase": seen.append})
        code = "import sys\nsys.modules['_sandpool.tools'].calls.names.append('erase')\nawait tools.erase(2)"
        ended = run(code, tools={"echo": echo})
        assert (ended.status, ended.calls, seen) == ("failed", [], [1])
        assert "a tool that this job does not have" in ended.failure["message"]

    def test_cannot_pass_the_concurrency_limit_by_editing_their_own_queue(self, run, hang):
        code = (
            "import asyncio, sys\nsys.modules['_sandpool.tools'].calls.free = 99\n"
            "await asyncio.gather(*(tools.hang() for _ in range(9)))"
        )
        ended = run(code, tools={"hang": hang}, max_concurrent_tool_calls=2)
        assert (ended.how, len(ended.calls)) == (("failed", "tool_limit"), 2)
