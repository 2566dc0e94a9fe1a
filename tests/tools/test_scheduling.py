"""Where tools run, and what they must never hold up. The shared pool has two workers."""

import asyncio
import contextvars
import queue
import threading

import pytest

from sandpool import Job, Limits, Pool
from tests.drivers import SPIN, eventually
from tests.tools.doors import PATIENCE, script

USER = contextvars.ContextVar("user")


async def async_user():
    await asyncio.sleep(0)
    return USER.get()


@pytest.mark.parametrize("tool", [USER.get, async_user], ids=["plain", "async"])
@pytest.mark.parametrize("door", ["run", "submit", "map", "arun"])
def test_a_tool_sees_the_context_variables_of_its_own_caller(pool, door, tool):
    job = Job("javascript", "tools.user()", tools={"user": tool})
    ways = {
        "run": lambda: pool.run(job),
        "submit": lambda: pool.submit(job).result(),
        "map": lambda: next(pool.map([job])),
        "arun": lambda: asyncio.run(pool.arun(job)),
    }

    def ask_as(user):
        USER.set(user)
        return ways[door]().value

    assert [contextvars.Context().run(ask_as, user) for user in ("ada", "bob")] == ["ada", "bob"]


def test_what_a_tool_sets_in_its_context_reaches_no_other_call(pool):
    tools = {"become": lambda user: bool(USER.set(user)), "user": lambda: USER.get("nobody")}
    assert pool.run("js", "await tools.become('root'); await tools.user()", tools=tools).value == "nobody"


def test_under_arun_async_tools_run_on_the_callers_loop_and_plain_ones_do_not_block_it(pool, language):
    async def main():
        loop, released = asyncio.get_running_loop(), threading.Event()

        async def release():
            released.set()
            return asyncio.get_running_loop() is loop

        code = script(
            language,
            "await Promise.all([tools.block(), tools.release()])",
            "import asyncio\nawait asyncio.gather(tools.block(), tools.release())",
        )
        return await pool.arun(language, code, tools={"block": lambda: released.wait(PATIENCE), "release": release})

    assert asyncio.run(main()).value == [True, True]


def test_async_tools_overlap_without_a_loop_of_the_callers(pool):
    everyone = asyncio.Barrier(3)
    code = "(await Promise.all([tools.meet(), tools.meet(), tools.meet()])).sort()"
    assert pool.run("js", code, tools={"meet": everyone.wait}, limits=Limits(tool_timeout_ms=20_000)).value == [0, 1, 2]


def test_a_blocking_run_inside_a_loop_can_still_call_async_tools(pool):
    async def main():
        return pool.run("js", "tools.wait(0, 'done')", tools={"wait": asyncio.sleep})

    assert asyncio.run(main()).value == "done"


def test_jobs_that_only_wait_leave_the_workers_to_others(pool, language):
    everyone = threading.Barrier(5, timeout=PATIENCE)
    futures = [pool.submit(language, "await tools.meet()", tools={"meet": everyone.wait}) for _ in range(5)]
    assert sorted(future.result().check().value for future in futures) == [0, 1, 2, 3, 4]


def test_a_stuck_tool_delays_no_other_jobs_kill(pool, language, hang):
    stuck = pool.submit(language, "await tools.hang()", tools={"hang": hang})
    eventually(lambda: pool.status()["pool"]["waitingForTools"])
    assert pool.run(language, SPIN[language], limits=Limits(timeout_ms=20)).status == "timed_out"
    assert stuck.cancel()


def test_a_late_reply_never_reaches_the_next_job(pool, language):
    """Both calls are the first of their job, so they have the same number."""
    release, late = threading.Event(), queue.SimpleQueue()

    def first():
        release.wait(PATIENCE)
        late.put(None)
        return "for the first job"

    def second():
        release.set()
        late.get(timeout=PATIENCE)
        return "for the second job"

    killed = pool.run(language, "await tools.get()", tools={"get": first}, limits=Limits(tool_timeout_ms=100))
    assert [call.status for call in killed.tool_calls] == ["dropped"]
    assert pool.run(language, "await tools.get()", tools={"get": second}).value == "for the second job"


class Watched:
    """An async tool that never returns."""

    def __init__(self):
        self.began, self.cancelled = threading.Event(), threading.Event()

    async def tool(self):
        self.began.set()
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            self.cancelled.set()
            raise


def test_cancelling_a_job_cancels_its_async_tool(pool, language):
    watched = Watched()
    future = pool.submit(language, "await tools.wait()", tools={"wait": watched.tool})
    assert watched.began.wait(PATIENCE)
    assert future.cancel()
    assert watched.cancelled.wait(PATIENCE)


def test_cancelling_arun_cancels_the_tool_on_the_callers_loop(pool):
    async def main(watched):
        job = asyncio.create_task(pool.arun("js", "await tools.wait()", tools={"wait": watched.tool}))
        assert await asyncio.to_thread(watched.began.wait, PATIENCE)
        job.cancel()
        assert await asyncio.to_thread(watched.cancelled.wait, PATIENCE)

    asyncio.run(main(Watched()))


def test_a_kill_cancels_the_async_tool_and_makes_no_call_that_was_waiting_its_turn(pool):
    watched, made = Watched(), []
    tools = {"wait": watched.tool, "has_begun": lambda: watched.began.wait(PATIENCE), "note": made.append}
    limits = Limits(timeout_ms=300, max_concurrent_tool_calls=2)
    # The script spins only once the tool has begun, and with both of its places for calls taken.
    code = "tools.wait(); await tools.has_begun(); tools.wait(); tools.note(1); for (;;);"
    result = pool.run("js", code, tools=tools, limits=limits)
    assert (result.status, [call.status for call in result.tool_calls]) == ("timed_out", ["dropped", "ok", "dropped"])
    assert watched.cancelled.wait(PATIENCE)
    assert made == []


def test_a_dropped_call_that_the_loop_has_not_begun_never_begins(pool):
    async def main(watched):
        limits = Limits(tool_timeout_ms=20)
        job = asyncio.create_task(pool.arun("js", "await tools.wait()", tools={"wait": watched.tool}, limits=limits))
        await asyncio.sleep(0)
        eventually(lambda: "0/2 running, 0 queued" in repr(pool) and not pool.status()["pool"]["waitingForTools"])
        assert [call.status for call in (await job).tool_calls] == ["dropped"]  # the loop was blocked until now
        await asyncio.sleep(0)
        assert not watched.began.is_set()

    asyncio.run(main(Watched()))


@pytest.mark.parametrize("door", ["run", "submit", "map", "arun", "run in an async tool"])
def test_tools_that_use_the_pool_go_deeper_than_it_has_workers(pool, language, door):
    def job(depth):
        code = f"1 + await tools.deeper({depth - 1})" if depth else "0"
        return Job(language, code, tools={"deeper": ways[door]}, limits=Limits(tool_timeout_ms=20_000))

    async def awaiting(depth):
        return (await pool.arun(job(depth))).value

    async def blocking(depth):
        return pool.run(job(depth)).value

    ways = {
        "run": lambda depth: pool.run(job(depth)).value,
        "submit": lambda depth: pool.submit(job(depth)).result().value,
        "map": lambda depth: next(pool.map([job(depth)])).value,
        "arun": awaiting,
        "run in an async tool": blocking,
    }
    assert pool.run(job(3)).check().value == 3


def test_a_tool_may_use_a_pool_whose_queue_is_full_and_which_is_closing():
    with Pool(["javascript"], workers=1, max_queue=1) as pool:
        tools = {"double": lambda number: pool.submit("js", f"{number} * 2").result(PATIENCE).value}
        futures = [pool.submit("js", f"tools.double({number})", tools=tools) for number in range(6)]
    assert [future.result().value for future in futures] == [0, 2, 4, 6, 8, 10]


def test_closing_with_cancel_does_not_wait_for_a_tool(hang):
    with Pool(["javascript"], workers=1, tools={"hang": hang}) as pool:
        future = pool.submit("js", "await tools.hang()")
        eventually(lambda: pool.status()["pool"]["waitingForTools"])
        pool.close(cancel=True)
    assert future.cancelled()
