"""A real pydantic-ai `Agent`, whose model writes the scripts that a test gives it."""

import asyncio
import datetime
import shelve

import pytest
from pydantic import BaseModel, StrictInt
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CombinedToolset,
    DeferredToolRequests,
    DeferredToolResults,
    ExternalToolset,
    FunctionToolset,
    ModelMessagesTypeAdapter,
    ModelResponse,
    ModelRetry,
    RunContext,
    TextPart,
    ToolApproved,
    ToolCallPart,
    ToolDefinition,
    ToolDenied,
    ToolReturn,
    ToolReturnPart,
    UsageLimitExceeded,
    UsageLimits,
    UserError,
)
from pydantic_ai.capabilities import HandleDeferredToolCalls, Hooks
from pydantic_ai.models.function import FunctionModel

from sandpool import Limits
from sandpool.integrations.pydantic_ai import CodeModeToolset


class Receipt(BaseModel):
    cents: StrictInt
    day: datetime.date


class Shop:
    def __init__(self):
        self.calls, self.offered = [], []
        self.toolset = FunctionToolset([self.price, self.tomorrow, self.wire])
        self.toolset.add_function(self.refund, requires_approval=True)

    def price(self, ctx: RunContext[int], sku: str) -> int:
        """The price in cents."""
        self.calls.append(("price", sku))
        if sku != "tea":
            raise ModelRetry(f"there is no sku {sku}; try tea")
        return ctx.deps

    async def tomorrow(self, receipt: Receipt) -> Receipt:
        return ToolReturn(Receipt(cents=receipt.cents, day=receipt.day + datetime.timedelta(days=1)))

    def refund(self, cents: int) -> str:
        self.calls.append(("refund", cents))
        return f"paid {cents}"

    def wire(self, ctx: RunContext[int], cents: int) -> dict:
        if not ctx.tool_call_approved:
            raise ApprovalRequired({"why": "large"})
        return ctx.tool_call_metadata

    def agent(self, toolset, *turns, **options):
        """Each turn is a script, or a list of them for one response."""
        turns = list(turns)

        def model(messages, info):
            self.offered = info.function_tools
            if not turns:
                return ModelResponse([TextPart("done")])
            scripts = [turn] if isinstance(turn := turns.pop(0), str) else turn
            return ModelResponse([ToolCallPart(info.function_tools[0].name, {"code": code}) for code in scripts])

        return Agent(FunctionModel(model), toolsets=[toolset], output_type=[str, DeferredToolRequests], **options)


@pytest.fixture
def shop():
    return Shop()


def run(agent, prompt="task", **options):
    return asyncio.run(agent.run(prompt, deps=650, **options))


def answer(agent, earlier, verdict=True, metadata=None):
    [call] = earlier.output.approvals
    results = DeferredToolResults(approvals={call.tool_call_id: verdict})
    results.metadata = {call.tool_call_id: metadata} if metadata else {}
    history = ModelMessagesTypeAdapter.validate_json(earlier.all_messages_json())
    return run(agent, None, message_history=history, deferred_tool_results=results)


def shown(result):
    [metadata] = result.output.metadata.values()
    return metadata


def pending(result):
    return [(call["name"], call["args"]) for call in shown(result)["pending"]]


def replies(result):
    parts = (part for message in result.all_messages() for part in message.parts)
    return [part.content for part in parts if isinstance(part, ToolReturnPart)]


@pytest.mark.parametrize(
    ("language", "scripts"),
    [
        (
            "python",
            [
                "cents = await tools.price(sku='tea'); print('ok')",
                "await tools.tomorrow(receipt={'cents': cents, 'day': '2030-01-31'})",
                "print('ok'); 1",
            ],
        ),
        (
            "typescript",
            [
                "const cents: number = await tools.price({sku: 'tea'}); console.log('ok')",
                "await tools.tomorrow({receipt: {cents, day: '2030-01-31'}})",
                "console.log('ok'); 1",
            ],
        ),
    ],
)
def test_scripts_share_state_and_call_the_wrapped_tools(pool, shop, language, scripts):
    result = run(shop.agent(CodeModeToolset(pool, shop.toolset, language=language), *scripts))
    assert replies(result) == ["ok\n", {"cents": 650, "day": "2030-02-01"}, {"output": "ok\n", "value": 1}]
    [offered] = shop.offered
    assert offered.name == "run_code"
    assert all(fact in offered.description for fact in ("The price in cents.", "sku", "day"))


def test_the_model_reads_each_failure_and_tries_again(pool, shop):
    causes = {
        "x = 1\nprint('before')\nawait tools.price(sku='yacht')": "ModelRetry: there is no sku yacht; try tea",
        "await tools.tomorrow(receipt={'cents': '1', 'day': '2030-01-01'})": "cents: Input should be",
        "await tools.refund(cents='all')": "cents: Input should be",
        "x = 2\nwhile True: pass": "was undone",
        "#" * 300_000: "maxScriptBytes",
    }
    toolset = CodeModeToolset(pool, shop.toolset, max_retries=5, limits=Limits(timeout_ms=500))
    *failures, last = replies(run(shop.agent(toolset, *causes, "x")))
    for failure, cause in zip(failures, causes.values(), strict=True):
        assert cause in str(failure)
    assert "before\n" in failures[0]
    assert last == 1


def test_each_run_has_its_own_session_and_frees_it(pool, shop):
    held = pool.status()["pool"]["sessionBytes"]
    toolset = CodeModeToolset(pool, shop.toolset).prefixed("my")

    async def both():
        agents = [shop.agent(toolset, f"x = globals().get('x', []) + [{n}]", "x") for n in range(2)]
        return await asyncio.gather(*(agent.run("task") for agent in agents))

    assert [replies(result)[1] for result in asyncio.run(both())] == [[0], [1]]
    assert pool.status()["pool"]["sessionBytes"] <= held


def test_a_call_that_needs_approval_suspends_its_script_and_no_call_is_repeated(pool, shop):
    script = "cents = await tools.price(sku='tea')\n[await tools.refund(cents=cents), await tools.refund(cents=1)]"
    agent = shop.agent(CodeModeToolset(pool, shop.toolset, files={"a": "b"}), "x = 5", script, "x + cents")
    first = run(agent)
    assert (pending(first), shop.calls) == ([("refund", {"cents": 650})], [("price", "tea")])
    second = answer(agent, first)
    assert (pending(second), len(shop.calls)) == ([("refund", {"cents": 1})], 2)
    done = answer(agent, second, metadata=shown(second))
    assert replies(done)[1:] == [["paid 650", "paid 1"], 655]
    assert shop.calls == [("price", "tea"), ("refund", 650), ("refund", 1)]


@pytest.mark.parametrize("has_metadata", [True, False])
def test_an_approval_that_is_sent_twice_approves_no_other_call(pool, shop, has_metadata):
    agent = shop.agent(CodeModeToolset(pool, shop.toolset), "await tools.refund(cents=1); await tools.refund(cents=1)")
    first = run(agent)
    metadata = shown(first) if has_metadata else None
    second = answer(agent, first, metadata=metadata)
    with pytest.raises(UserError, match="for other calls" if has_metadata else "metadata back"):
        answer(agent, first, metadata=metadata)
    assert len(shop.calls) == 1
    answer(agent, second, metadata=shown(second))
    with pytest.raises(UserError, match="resumed already"):
        answer(agent, second, metadata=shown(second))
    assert len(shop.calls) == 2


def test_an_approval_is_not_taken_for_a_later_script_with_the_same_id(pool, shop):
    def model(messages, info):
        return ModelResponse([ToolCallPart("run_code", {"code": "await tools.refund(cents=1)"}, "call_0")])

    toolset = CodeModeToolset(pool, shop.toolset)
    agent = Agent(FunctionModel(model), toolsets=[toolset], output_type=[str, DeferredToolRequests])
    first = run(agent)
    second = answer(agent, first)
    with pytest.raises(UserError, match="resumed already"):
        answer(agent, first)
    assert len(shop.calls) == 1
    answer(agent, second)
    assert len(shop.calls) == 2


def test_a_store_lets_another_toolset_resume_the_script(pool, shop, tmp_path):
    def agent(store, *scripts):
        return shop.agent(CodeModeToolset(pool, shop.toolset, language="javascript", store=store), *scripts)

    with shelve.open(tmp_path / "waiting") as store:
        first = run(agent(store, "await Promise.all([tools.wire({cents: 1}), tools.refund({cents: 2})])"))
    assert pending(first) == [("wire", {"cents": 1}), ("refund", {"cents": 2})]
    assert next(iter(first.output.metadata.values()))["pending"][0]["metadata"] == {"why": "large"}
    with pytest.raises(UserError, match="needs a store"):
        answer(agent(None), first)
    with shelve.open(tmp_path / "waiting") as store:
        with pytest.raises(UserError, match="override_args"):
            answer(agent(store), first, ToolApproved(override_args={"code": "1"}))
        assert replies(answer(agent(store), first, metadata={"by": "owner"})) == [[{"by": "owner"}, "paid 2"]]
        assert not store


def test_a_denial_ends_the_script_where_it_stands_and_keeps_the_variables(pool, shop):
    store = {}
    script = "x = 1\ntry:\n    await tools.refund(cents=1)\nfinally:\n    x = await tools.price(sku='tea')"
    agent = shop.agent(CodeModeToolset(pool, shop.toolset, store=store), [script, "x = 2"], "x")
    denied = answer(agent, run(agent), ToolDenied("not today"))
    not_run, refusal, x = replies(denied)
    assert "an earlier one is waiting for approval" in not_run
    assert (refusal, x, shop.calls, store) == ("not today", 1, [], {})


def test_the_agents_hooks_and_its_handler_of_approvals_see_each_inner_call(pool, shop):
    seen = []

    async def note(ctx, *, call, tool_def, args):
        seen.append(call.tool_name)
        return args

    def decide(ctx, requests):
        [call] = requests.approvals
        return DeferredToolResults(approvals={call.tool_call_id: call.args_as_dict()["cents"] < 5 or ToolDenied("no")})

    script = "for n in 1, 9:\n    try: print(await tools.refund(cents=n))\n    except ToolError as e: print(e)"
    capabilities = [Hooks(before_tool_execute=note), HandleDeferredToolCalls(decide)]
    result = run(shop.agent(CodeModeToolset(pool, shop.toolset), script, capabilities=capabilities))
    assert (replies(result), seen) == (["paid 1\nno\n"], ["run_code", "refund"])


def test_an_error_that_ends_a_run_cannot_be_caught_by_a_script(pool, shop):
    def delegate() -> None:
        raise UsageLimitExceeded("too many tokens")

    script = "try:\n    await tools.delegate()\nexcept BaseException:\n    pass"
    with pytest.raises(UsageLimitExceeded):
        run(shop.agent(CodeModeToolset(pool, FunctionToolset([delegate])), script))


def test_a_scripts_calls_count_against_the_runs_limit(pool, shop):
    script = "import asyncio; await asyncio.gather(*(tools.price(sku='tea') for _ in range(9)))"
    with pytest.raises(UsageLimitExceeded):
        run(shop.agent(CodeModeToolset(pool, shop.toolset), script), usage_limits=UsageLimits(tool_calls_limit=3))
    assert len(shop.calls) <= 3


@pytest.mark.parametrize(("sequential", "expected"), [(False, "aabb"), (True, "abab")])
def test_calls_overlap_unless_a_tool_is_sequential(pool, shop, sequential, expected):
    order, toolset = [], FunctionToolset()

    @toolset.tool_plain(sequential=sequential)
    async def work() -> None:
        order.append("a")
        for _ in range(30 if sequential else 3000):
            if order.count("a") < 2:
                await asyncio.sleep(0.005)
        order.append("b")

    run(shop.agent(CodeModeToolset(pool, toolset), "import asyncio; await asyncio.gather(tools.work(), tools.work())"))
    assert "".join(order) == expected


def test_an_external_tool_stays_the_models_own(pool, shop):
    toolset = CombinedToolset([shop.toolset, ExternalToolset([ToolDefinition(name="ask_user")])])
    run(shop.agent(CodeModeToolset(pool, toolset)))
    assert [tool.name for tool in shop.offered] == ["run_code", "ask_user"]
    assert "ask_user" not in shop.offered[0].description
