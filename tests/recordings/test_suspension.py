"""A tool can suspend its job, which then goes on later, with no effect lost or repeated."""

import time

import pytest

from sandpool import Approve, Limits, RejectedError, Suspend, SuspendedError, ToolError, approval

BOTH = pytest.mark.parametrize("language", ["javascript", "python"])
DEEP = {
    "javascript": """
        async function down(n) { return n ? 1 + await down(n - 1) : await tools.refund(5) }
        console.log("before", await tools.email("a"), Math.random());
        const paid = await down(50);
        console.log("after", await tools.email("b"));
        [paid, await tools.refund(7)]""",
    "python": "import random\nasync def down(n): return 1 + await down(n - 1) if n else await tools.refund(5)\n"
    "print('before', await tools.email('a'), random.random())\npaid = await down(50)\n"
    "print('after', await tools.email('b'))\n[paid, await tools.refund(7)]",
}
OVERLAPPING = {
    "javascript": "await Promise.all([tools.refund(1), tools.email('slow'), tools.refund(2)])",
    "python": "import asyncio; await asyncio.gather(tools.refund(1), tools.email('slow'), tools.refund(2))",
}


class Shop:
    def __init__(self):
        self.effects = []
        self.tools = {"email": self.email, "refund": self.refund}

    def email(self, to):
        time.sleep(0.05 * (to == "slow"))
        self.effects.append(to)
        return "sent"

    def refund(self, cents):
        if approval() is None:
            raise Suspend({"cents": cents})
        self.effects.append((cents, approval().data))
        return cents


@BOTH
def test_a_job_is_suspended_twice_and_each_effect_happens_once(pool, language):
    shop = Shop()
    first = pool.run(language, DEEP[language], tools=shop.tools)
    [call] = first.pending
    assert (first.status, call.name, call.args, call.kwargs, call.payload) == (
        "suspended",
        "refund",
        [5],
        {},
        {"cents": 5},
    )
    assert pool.status()["pool"]["running"] == 0
    with pytest.raises(SuspendedError):
        first.check()
    second = pool.resume(first.recording, {call.id: Approve("me")}, tools=shop.tools)
    last = pool.resume(second.recording, {second.pending[0].id: Approve()}, tools=shop.tools).check()
    assert (last.value, last.stdout) == ([55, 7], first.stdout + "after sent\n")
    assert shop.effects == ["a", (5, "me"), "b", (7, None)]


@BOTH
def test_calls_in_flight_are_waited_for_and_answers_may_come_one_at_a_time(pool, language):
    shop = Shop()
    first = pool.run(language, OVERLAPPING[language], tools=shop.tools)
    one, two = first.pending
    second = pool.resume(first.recording, {two.id: "by hand"}, tools=shop.tools)
    assert second.pending == (one,)
    assert pool.resume(second.recording, {one.id: Approve()}, tools=shop.tools).value == [1, "sent", "by hand"]
    assert shop.effects == ["slow", (1, None)]


@BOTH
def test_an_exception_stands_for_the_reply(pool, language):
    first = pool.run(language, "await tools.refund(1)", tools=Shop().tools)
    assert "declined" in pool.resume(first.recording, {first.pending[0].id: ToolError("declined")}).failure.message


def test_the_clock_goes_on_from_the_time_of_the_resumption(pool):
    code = "const before = Date.now(); await tools.refund(1); Date.now() - before"
    first = pool.run("js", code, tools=Shop().tools)
    time.sleep(0.1)
    assert pool.resume(first.recording, {first.pending[0].id: 0}).value >= 100


@BOTH
def test_a_suspended_cell_is_kept_by_a_dump(pool, language):
    shop = Shop()
    with pool.session(language, tools=shop.tools) as session:
        session.run("x = 1")
        result = session.run("x = x + 1; await tools.email('a'); x = x + await tools.refund(10)")
        assert (result.status, result.rolled_back, session.pending) == ("suspended", False, result.pending)
        with pytest.raises(RejectedError, match="suspended"):
            session.run("x")
        dump = session.dump()
    with pool.restore(dump, tools=shop.tools) as restored:
        restored.resume({restored.pending[0].id: Approve()}).check()
        assert restored.run("x").value == 12
    assert shop.effects == ["a", (10, None)]


def test_bad_answers_are_refused_before_anything_runs(pool):
    shop = Shop()
    first = pool.run("js", "await tools.refund(1)", tools=shop.tools)
    key = first.pending[0].id
    for answers, tools, cause in [
        ({"other": 1}, shop.tools, "not a pending call"),
        ({key: Approve()}, {}, "must be in tools"),
        ({key: Approve}, shop.tools, "is a class"),
        ({key: object()}, shop.tools, "no JSON form"),
        ([1], shop.tools, "must be a dict"),
    ]:
        with pytest.raises(RejectedError, match=cause):
            pool.resume(first.recording, answers, tools=tools)
    with pytest.raises(RejectedError, match="not suspended"):
        pool.resume(pool.run("js", "1", record=True).recording, {})
    assert shop.effects == []


def test_a_job_whose_recording_is_too_large_cannot_be_suspended(pool):
    tools = {**Shop().tools, "text": lambda: "x" * 9999}
    result = pool.run(
        "js", "await tools.text(); await tools.refund(1)", tools=tools, limits=Limits(max_recording_bytes=999)
    )
    assert (result.status, result.failure.reason, result.recording) == ("failed", "recording_limit", None)
