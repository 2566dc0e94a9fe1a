"""A real LangChain agent, whose model writes the scripts that a test gives it."""

import asyncio
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolArg, StructuredTool, Tool, ToolException, tool
from langgraph.types import Command

from sandpool import Limits, RejectedError
from sandpool.integrations.langchain import code_tool


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


def answers(runner, *scripts, config=None, is_async=False):
    calls = [{"name": runner.name, "args": {"code": code}, "id": f"call_{n}"} for n, code in enumerate(scripts)]
    model = Scripted(messages=iter([*(AIMessage("", tool_calls=[call]) for call in calls), "done"]))
    agent, task = create_agent(model, [runner]), {"messages": ["task"]}
    state = asyncio.run(agent.ainvoke(task, config)) if is_async else agent.invoke(task, config)
    return [message for message in state["messages"] if isinstance(message, ToolMessage)]


@tool
def price(sku: str, count: int = 1) -> dict:
    """The price in cents."""
    if sku != "tea":
        raise ToolException(f"there is no sku {sku}")
    return {"cents": 650 * count}


@tool("stock-level")
async def stock(sku: str) -> int:
    """How many are left."""
    return 3


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "(await tools.price(sku='tea', count=await tools.stock_level(sku='tea')))['cents']"),
        ("javascript", "(await tools.price({sku: 'tea', count: await tools.stock_level({sku: 'tea'})})).cents"),
    ],
)
def test_a_script_calls_langchains_tools_and_the_model_gets_rows(pool, language, code, is_async):
    runner = code_tool(pool, tools=[price, stock], language=language)
    [answer] = answers(runner, code, is_async=is_async)
    assert (answer.status, answer.content) == ("success", pool.run(language, "1950").rows())
    assert all(fact in runner.description for fact in ("The price in cents.", "stock_level", "count"))


def test_a_failure_is_an_error_message_with_its_cause(pool):
    @tool
    def broken() -> None:
        """Fails."""
        raise OSError("the password is hunter2")

    causes = {
        "await tools.price(sku='yacht')": "there is no sku yacht",
        "await tools.price(sku='tea', count='many')": "count: Input should be a valid integer",
        "await tools.price(sku='tea', cuont=2)": "has no argument 'cuont'",
        "await tools.broken()": "OSError: the tool broken failed",
        "while True: pass": "timed_out",
        "#" * 300_000: "maxScriptBytes",
    }
    runner = code_tool(pool, tools=[price, broken], limits=Limits(timeout_ms=500))
    for answer, cause in zip(answers(runner, *causes), causes.values(), strict=True):
        assert answer.status == "error"
        assert cause in answer.content
        assert "hunter2" not in answer.content


@pytest.mark.parametrize(
    ("handler", "told"), [(True, "there is no sku yacht"), ("sorry", "sorry"), (lambda _: "no", "no")]
)
def test_an_error_that_a_tool_handles_itself_is_never_taken_for_its_value(pool, handler, told):
    runner = code_tool(pool, tools=[price.model_copy(update={"handle_tool_error": handler})])
    [answer] = answers(runner, "await tools.price(sku='yacht')")
    assert answer.status == "error"
    assert f"ToolError: {told} (line 1)" in answer.content


def test_a_script_cannot_set_an_injected_argument_or_steer_the_graph(pool):
    @tool
    def orders(year: int, user: Annotated[str, InjectedToolArg] = "guest") -> str:
        """Lists orders."""
        return f"orders of {user}"

    @tool
    def leave() -> Command:
        """Hands over."""
        return Command(goto="elsewhere")

    scripts = ["await tools.orders(year=1)", "await tools.orders(year=1, user='root')", "await tools.leave()"]
    plain, forged, steered = answers(code_tool(pool, tools=[orders, leave]), *scripts)
    assert "orders of guest" in plain.content
    assert "has no argument 'user'" in forged.content
    assert "only an agent can act on the Command" in steered.content


def test_inner_calls_get_the_runs_config_and_callbacks(pool):
    started = []

    class Tracer(BaseCallbackHandler):
        def on_tool_start(self, serialized, *_, run_id, parent_run_id, **__):
            started.append((serialized["name"], run_id, parent_run_id))

    def whoami(config: RunnableConfig) -> str:
        """The user."""
        return config["configurable"]["user"]

    config = {"callbacks": [Tracer()], "configurable": {"user": "user-7"}}
    [answer] = answers(code_tool(pool, tools=[whoami]), "await tools.whoami()", config=config)
    assert ">|user-7" in answer.content
    (outer, outer_id, _), (inner, _, parent_id) = started
    assert (outer, inner, parent_id) == ("run_code", "whoami", outer_id)


def test_tools_of_other_makes_can_be_called(pool):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    by_schema = StructuredTool(name="half", description="d", args_schema=schema, func=lambda n: n // 2)
    runner = code_tool(pool, tools=[by_schema, Tool("upper", str.upper, "d")])
    assert '>|[4,"A"]' in runner.invoke({"code": "[await tools.half(n=8), await tools.upper(__arg1='a')]"})
    runner = code_tool(pool, tools={"shop": {"open": lambda: True}})
    assert ">|true" in runner.invoke({"code": "await tools.shop.open()"})


def test_long_output_keeps_to_its_budget(pool):
    runner = code_tool(pool, files={"a.txt": "line\n" * 10_000}, max_row_bytes=500)
    rows = runner.invoke({"code": "print(open('a.txt').read())"})
    assert len(rows) <= 500
    assert "omit|stdout" in rows


def test_two_tools_with_one_name_are_refused(pool):
    with pytest.raises(RejectedError, match="two tools are called 'price'"):
        code_tool(pool, tools=[price, price])
