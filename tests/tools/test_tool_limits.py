"""Each limit on tools, at its edge, in both languages and through both doors."""

import threading
import time

import pytest

from tests.drivers import SPIN
from tests.tools.doors import PATIENCE

OVER = ("failed", "tool_limit")
FOREVER = ("for (;;) try { await tools.call() } catch {}", "while True:\n  try: await tools.call()\n  except: pass")


def test_exactly_max_tool_calls_are_allowed(run):
    assert run("await tools.call()\n" * 3, tools={"call": list}, max_tool_calls=3).status == "success"


@pytest.mark.parametrize("most", [0, 3])
def test_one_call_more_stops_the_script_and_cannot_be_caught(run, most):
    made = []
    ended = run(*FOREVER, tools={"call": lambda: made.append(1)}, max_tool_calls=most)
    assert (ended.how, len(made), ended.calls) == (OVER, most, [("call", "ok")] * most)
    assert f"maxToolCalls ({most})" in ended.failure["message"]


def test_by_default_a_thousand_calls_are_allowed(run):
    ended = run(
        "await Promise.all(Array.from({ length: 1001 }, () => tools.call()))",
        "import asyncio\nawait asyncio.gather(*(tools.call() for _ in range(1001)))",
        tools={"call": list},
    )
    assert (ended.how, len(ended.calls)) == (OVER, 1000)


@pytest.mark.parametrize(("letters", "fits"), [(48, True), (49, False), (100_000, False)])
def test_arguments_are_held_to_max_tool_bytes(run, letters, fits):
    seen = []  # the arguments are ["éé…"]: four bytes, and two for each letter
    code = f"await tools.note('é'.repeat({letters}))", f"await tools.note('é' * {letters})"
    ended = run(*code, tools={"note": seen.append}, max_tool_bytes=100)
    assert (ended.how, len(seen)) == ((("success", None), 1) if fits else (OVER, 0))
    assert fits or "maxToolBytes (100)" in ended.failure["message"]


@pytest.mark.parametrize("language", ["python"])
def test_keywords_count_as_arguments(run):
    assert run("await tools.call(text='x' * 100)", tools={"call": dict}, max_tool_bytes=100).how == OVER


@pytest.mark.parametrize(("letters", "how"), [(98, ("success", None)), (99, OVER)])
def test_a_reply_is_held_to_max_tool_bytes(run, letters, how):
    assert run("await tools.call()", tools={"call": lambda: "x" * letters}, max_tool_bytes=100).how == how


def test_by_default_a_mebibyte_crosses_each_way_in_several_calls_at_once(run):
    size = (1 << 20) - 4
    ended = run(
        f"(await Promise.all([1, 2, 3].map(() => tools.echo('x'.repeat({size}))))).map(([text]) => text.length)",
        f"import asyncio\n[len(t) for [t] in await asyncio.gather(*(tools.echo('x' * {size}) for _ in range(3)))]",
        tools={"echo": lambda text: [text]},
    )
    assert ended.value == [size] * 3


@pytest.mark.parametrize(("limits", "most"), [({"max_concurrent_tool_calls": 3}, 3), ({}, 16)])
def test_calls_past_the_concurrency_limit_wait_their_turn(run, limits, most):
    running, counts, wave = set(), [], threading.Barrier(most, timeout=PATIENCE)

    def call(number):
        running.add(number)
        counts.append(len(running))
        wave.wait()
        time.sleep(0.02)  # room for one call too many to show itself
        running.remove(number)
        return number

    ended = run(
        f"await Promise.all(Array.from({{ length: {2 * most} }}, (_, n) => tools.call(n)))",
        f"import asyncio\nawait asyncio.gather(*map(tools.call, range({2 * most})))",
        tools={"call": call},
        **limits,
    )
    assert (ended.value, max(counts)) == (list(range(2 * most)), most)


def test_a_tool_that_hangs_ends_the_job_at_tool_timeout_ms_with_its_output(run, hang):
    code = "console.log('before'); await tools.hang()", "print('before')\nawait tools.hang()"
    ended = run(*code, tools={"hang": hang}, tool_timeout_ms=50)
    assert (ended.how, ended.stdout, ended.calls) == (OVER, "before\n", [("hang", "dropped")])
    assert "toolTimeoutMs (50)" in ended.failure["message"]


def test_tool_timeout_ms_counts_all_waiting_together(run):
    ended = run(*FOREVER, tools={"call": lambda: time.sleep(0.02)}, tool_timeout_ms=100)
    assert ended.how == OVER
    assert "toolTimeoutMs" in ended.failure["message"]


@pytest.mark.parametrize("run", ["library"], indirect=True)  # it is slow, and the clock is the same behind each door
def test_waiting_for_a_tool_is_not_the_scripts_time(run):
    assert run("await tools.slow()", tools={"slow": lambda: time.sleep(0.6)}, timeout_ms=500).status == "success"


def test_a_script_that_spins_after_a_reply_is_killed(run, language):
    ended = run(f"await tools.call()\n{SPIN[language]}", tools={"call": list}, timeout_ms=250)
    assert (ended.how, ended.calls) == (("timed_out", "timeout"), [("call", "ok")])


def test_a_pending_call_does_not_stop_the_clock_of_a_script_that_spins(run, hang):
    """Were the clock stopped, the job would last until the tool returned, and the call would not be dropped."""
    ended = run(
        "tools.hang(); for (;;);",
        "import asyncio\ncall = asyncio.create_task(tools.hang())\nawait asyncio.sleep(0)\nwhile True: pass",
        tools={"hang": hang},
        timeout_ms=250,
    )
    assert (ended.how, ended.calls) == (("timed_out", "timeout"), [("hang", "dropped")])


def test_sleeping_with_no_call_pending_is_the_scripts_time(run):
    ended = run(
        "await tools.call(); await new Promise((done) => setTimeout(done, 10000))",
        "import asyncio\nawait tools.call()\nawait asyncio.sleep(10)",
        tools={"call": list},
        timeout_ms=150,
    )
    assert ended.how == ("timed_out", "timeout")
