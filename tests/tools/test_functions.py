"""The owner's Python functions: how they are named and called, and what a script learns of them."""

import asyncio
import dataclasses
import datetime
import enum
import functools
import uuid

import pytest

from sandpool import Job, Limits, Pool, RejectedError, ToolError

NAME_OF_ERROR = "try { await tools.fail() } catch (error) { `${error.name}: ${error.message}` }"


def plain(function):
    return function


def as_async(function):
    async def tool(*args, **keywords):
        await asyncio.sleep(0)
        return function(*args, **keywords)

    return functools.wraps(function)(tool)


def returning_a_coroutine(function):
    return functools.wraps(function)(lambda *args, **keywords: as_async(function)(*args, **keywords))


@pytest.fixture(params=[plain, as_async, returning_a_coroutine])
def kind(request):
    return request.param


def test_there_are_no_tools_by_default(pool):
    assert pool.run("javascript", "Object.keys(tools)").value == []
    assert pool.run("python", "dir(tools)").value == []


def test_a_jobs_tools_replace_the_pools():
    with Pool(["javascript"], workers=1, tools={"ours": lambda: 1}) as pool:
        assert pool.run("js", "tools.ours()").value == 1
        assert pool.run("js", "Object.keys(tools)", tools={"theirs": list}).value == ["theirs"]
        assert pool.run("js", "Object.keys(tools)", tools={}).value == []
        assert [result.value for result in pool.map([Job("js", "tools.ours()")])] == [1]
        assert "tools.ours()" in pool.describe("js")
        assert "tools.ours" not in pool.describe("js", tools={"theirs": list})


def test_a_jq_job_ignores_tools(pool):
    assert pool.run("jq", "1", tools={"price": list}).values == [1]


@pytest.mark.parametrize(
    ("tools", "advice"),
    [({"get price": list}, "get price"), ({"_price": list}, "must match"), ({"price": 3}, "price"), ([list], "dict")],
)
def test_tools_that_a_script_could_not_call_are_refused(pool, tools, advice):
    with pytest.raises(RejectedError, match=advice):
        Pool(["javascript"], tools=tools)
    with pytest.raises(RejectedError, match=advice):
        pool.run("javascript", "1", tools=tools)


def test_a_job_cannot_raise_a_tool_limit_above_the_pools(pool):
    with pytest.raises(RejectedError, match="maxToolCalls is 1001"):
        pool.run("javascript", "1", limits=Limits(max_tool_calls=1001))


def test_plain_and_async_functions_are_both_tools(pool, language, kind):
    result = pool.run(language, "await tools.add(1, 2)", tools={"add": kind(lambda a, b: a + b)})
    assert (result.value, [call.name for call in result.tool_calls]) == (3, ["add"])


@pytest.mark.parametrize("note", ["fresh", None])
def test_dates_and_dataclasses_cross_as_orjson_writes_them(pool, language, note):
    item = dataclasses.make_dataclass("Item", ["since", "size"])
    day, size = datetime.date(2024, 2, 29), enum.Enum("Size", {"BIG": "big"}).BIG
    value = [item(datetime.datetime(2024, 2, 29, 12, tzinfo=datetime.UTC), size), uuid.UUID(int=1), {day: note}]
    assert pool.run(language, "await tools.get()", tools={"get": lambda: value}).check().value == [
        {"since": "2024-02-29T12:00:00+00:00", "size": "big"},
        "00000000-0000-0000-0000-000000000001",
        {"2024-02-29": note},
    ]


@pytest.mark.parametrize("value", [object(), b"x", float("nan"), "\ud800"], ids=lambda value: type(value).__name__)
def test_a_value_without_a_json_form_is_the_tools_failure(pool, kind, value, caplog):
    error = pool.run("js", NAME_OF_ERROR, tools={"fail": kind(lambda: value)}).value
    assert "the tool fail ran, but its reply has no JSON form" in error
    assert caplog.records[0].exc_info


class Unprintable(ToolError):
    def __str__(self):
        raise ValueError


class OutOfStock(ToolError):
    pass


def fails_with(pool, kind, error):
    def fail():
        raise error

    return pool.run("js", NAME_OF_ERROR, tools={"fail": kind(fail)}, limits=Limits(tool_timeout_ms=5000)).check().value


def test_the_owner_sees_in_the_log_what_the_script_does_not(pool, kind, caplog):
    assert fails_with(pool, kind, TypeError("hunter2")) == "TypeError: the tool fail failed"
    assert [record.name for record in caplog.records] == ["sandpool"]
    assert "hunter2" in caplog.text
    assert NAME_OF_ERROR not in caplog.text


def test_a_subclass_of_tool_error_passes_its_name_and_message_and_is_not_logged(pool, kind, caplog):
    assert fails_with(pool, kind, OutOfStock("none left")) == "OutOfStock: none left"
    assert not caplog.records


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt, BaseException, asyncio.CancelledError, Unprintable])
def test_however_a_tool_ends_its_call_is_answered_and_later_calls_work(pool, kind, error):
    assert fails_with(pool, kind, error()).startswith(f"{error.__name__}: ")
    assert fails_with(pool, kind, ToolError("next")) == "ToolError: next"


def test_a_call_with_the_wrong_arguments_says_what_is_wrong(pool, language, kind):
    failure = pool.run(language, "await tools.price()", tools={"price": kind(lambda sku: 1)}).failure
    assert failure.type == "TypeError"
    assert "tools.price was called wrongly: missing a required argument: 'sku'" in failure.message


def test_a_script_cannot_replace_what_the_owner_bound(pool):
    tools = {"orders": functools.partial(lambda year, user: [year, user], user="ada")}
    assert pool.run("python", "await tools.orders(year=2024)", tools=tools).value == [2024, "ada"]
    for code in ("await tools.orders(2024, user='root')", "await tools.orders(2024, 'root')"):
        assert pool.run("python", code, tools=tools).failure.type == "TypeError"


def test_describe_gives_the_guest_api_the_limits_and_each_tool(pool, language):
    async def price(sku: str, count: int = 1) -> float:
        """The price in euros.

        Tax is included.
        """

    text = pool.describe(language, tools={"price": price, "largest": max})
    assert {"javascript": "readText", "python": "read_text"}[language] in text
    assert {"javascript": "Promise.all", "python": "asyncio.gather"}[language] in text
    assert "20000 ms of running time" in text
    assert "written files count, and any that do not fit are left out" in text
    assert "At most 1000 calls (16 run at once" in text
    assert "`await tools.price(sku: str, count: int = 1) -> float`\n  The price in euros.\n\n  Tax is included." in text
    assert "`await tools.largest(" in text


def test_describe_gives_the_limits_that_it_is_told_of(pool):
    assert "Limits: 1234 ms of running time" in pool.describe("python", limits=Limits(timeout_ms=1234))


def test_describe_keeps_what_the_owner_bound_out_of_the_prompt(pool):
    def fetch(session, page, *, key):
        """Fetches a page."""

    text = pool.describe("python", tools={"fetch": functools.partial(fetch, "cookie", key="hunter2")})
    assert text.endswith("- `await tools.fetch(page)`\n  Fetches a page.")


def test_describe_offers_no_tools_where_there_are_none_to_call(pool):
    assert "tools" not in pool.describe("javascript").lower()
    assert "tools" not in pool.describe("jq", tools={"price": list}).lower()
