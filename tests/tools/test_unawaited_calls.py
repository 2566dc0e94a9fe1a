"""What becomes of the tool calls that a Python script does not await."""

import pytest

from sandpool import Limits, ToolError

SAVE_TWO = "async def main():\n  await tools.save(1)\n  await tools.save(2)\n"


def fail():
    raise ToolError("sold out")


@pytest.fixture
def python(pool, hang):
    """Runs a script, by default one call at a time. Gives its result and what it saved."""

    def run(code, overlap=1):
        saved = []
        tools = {"save": saved.append, "fail": fail, "hang": hang}
        limits = Limits(max_concurrent_tool_calls=overlap, tool_timeout_ms=10_000)
        return pool.run("python", f"import asyncio, inspect, sys\n{code}", tools=tools, limits=limits), saved

    return run


@pytest.mark.parametrize(
    "code",
    [
        "await asyncio.sleep(0)\nfor n in (1, 2): asyncio.create_task(tools.save(n))",
        "await asyncio.sleep(0)\nasyncio.gather(tools.save(1), tools.save(2))\npass",
    ],
)
def test_the_calls_in_progress_of_a_task_that_nothing_awaits_are_finished(python, code):
    result, saved = python(code, overlap=2)
    assert (result.check().stderr, sorted(saved)) == ("", [1, 2])
    assert "dropped" not in [call.status for call in result.tool_calls]


@pytest.mark.parametrize(
    "code",
    [
        "await asyncio.sleep(0)\nfor n in (1, 2): asyncio.create_task(tools.save(n))",
        SAVE_TWO + "await asyncio.sleep(0)\nasyncio.create_task(main()).add_done_callback(id)",
        SAVE_TWO + "async def start(): asyncio.create_task(asyncio.wait_for(main(), 9))\nasyncio.run(start())",
        SAVE_TWO + "task = asyncio.new_event_loop().create_task(main())\n1",
        "async def poll():\n  while True: await tools.save(1)\nawait asyncio.sleep(0)\nasyncio.create_task(poll())\n1",
    ],
)
def test_a_task_that_is_left_behind_makes_no_further_call_and_fails_the_job(python, code):
    result, saved = python(code)
    assert saved in ([], [1])  # The first call may be dropped before it starts.
    assert "still had tool calls to make" in result.failure.message


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("tools.save(1)\npass", []),
        ("tools.save(1)\nawait tools.save(2)", [2]),
        ("for n in (1, 2): reply = tools.save(n)", []),
        ("replies = [tools.save(n) for n in (1, 2)]", []),
        ("def save(n): return tools.save(n)\nsave(1)\nsys.exit()", []),
        ("async def main():\n  tools.save(1)\nasyncio.run(main())", []),
        ("try: await tools.fail()\nexcept ToolError: tools.save(1)\npass", []),
        ("for call in [tools.save(n) for n in (1, 2, 3)]:\n  await call\n  break", [1]),
        ("call = tools.save(1)\nif False: await call", []),
        ("calls = [tools.save(1), tools.save(2)]\ncalls.pop()\nawait calls[0]", [1]),
    ],
)
def test_a_call_that_is_forgotten_or_skipped_is_not_made_and_fails_the_job(python, code, expected):
    result, saved = python(code)
    assert saved == expected
    assert "tools.save() was never awaited" in result.failure.message


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("tools.fail()\n1", "call its close() (line 2)"),
        ("await asyncio.sleep(0)\ntask = asyncio.create_task(tools.fail())", "ToolError: sold out"),
        ("await asyncio.sleep(0)\nasyncio.gather(tools.fail())\n1", "ToolError: sold out"),
        (SAVE_TWO + "if __name__ == '__main__':\n  main()", "main() was never awaited"),
        (SAVE_TWO + "reply = main()", "main() was never awaited"),
        (
            "async def later():\n  await asyncio.sleep(99)\n  await tools.save(1)\n"
            "task = asyncio.create_task(later())\nawait asyncio.sleep(0)",
            "the task for later() was never awaited",
        ),
        ("tools.save(1)['id']", "called without await"),
    ],
)
def test_a_failure_that_nothing_retrieves_or_work_left_undone_fails_the_job(python, code, said):
    result, saved = python(code)
    assert (result.failure.reason, saved) == ("script_error", [])
    assert said in result.failure.message


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("asyncio.run(tools.save(1))", [1]),
        ("first, second = tools.save(1), tools.save(2)\nawait second\nawait first", [2, 1]),
        ("assert inspect.iscoroutinefunction(tools.save)\ncall = tools.save(1)\ncall.close()", []),
        ("await asyncio.sleep(0)\nasyncio.create_task(tools.save(1)).cancel()", []),
        ("try: asyncio.run(tools.save(1))\nexcept RuntimeError as error: await tools.save(1)", [1]),
        ("try: asyncio.run(tools.save(1))\nexcept RuntimeError: await tools.save(1)", [1]),
        ("try:\n  for call in [tools.fail(), tools.save(1)]: await call\nexcept ToolError: pass", []),
        (
            "async def slowly(call):\n  await asyncio.sleep(99)\n  await call\n"
            "try: await asyncio.wait_for(slowly(tools.save(1)), 0.001)\nexcept TimeoutError: pass",
            [],
        ),
        (
            "racers = map(asyncio.create_task, [tools.hang(), tools.save(1)])\n"
            "await asyncio.wait(racers, return_when='FIRST_COMPLETED')\npass",
            [1],
        ),
        (
            "task = asyncio.create_task(tools.fail())\nwhile not task.done(): await asyncio.sleep(0)\n"
            "task.exception()\n1",
            [],
        ),
        (
            "queue = asyncio.Queue()\nasync def work():\n  while True:\n    await tools.save(await queue.get())\n"
            "    queue.task_done()\nasyncio.create_task(work())\nqueue.put_nowait(1)\nawait queue.join()",
            [1],
        ),
        (
            "async def spin():\n  while True: await asyncio.sleep(0)\nasyncio.create_task(spin())\nawait tools.save(1)",
            [1],
        ),
        (
            "async def beat():\n  while True:\n    await tools.save(1)\n    await asyncio.sleep(99)\n"
            "asyncio.create_task(beat())\nawait asyncio.sleep(0)",
            [1],
        ),
        ("asyncio.create_task(asyncio.sleep(99))\nawait tools.save(1)", [1]),
        ("async with asyncio.TaskGroup() as group: group.create_task(tools.save(1))", [1]),
        ("await asyncio.to_thread(lambda: asyncio.run(tools.save(1)))", [1]),
    ],
)
def test_a_script_that_awaits_cancels_or_gives_up_on_its_calls_makes_no_others(python, code, expected):
    result, saved = python(code, overlap=2)
    assert (result.failure, saved) == (None, expected)


def test_a_script_without_tools_gets_only_the_usual_warning(pool):
    result = pool.run("python", "async def main(): pass\nmain()\n1").check()
    assert result.stderr.startswith("script.py:2: RuntimeWarning: coroutine 'main' was never awaited")
