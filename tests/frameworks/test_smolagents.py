"""A real `CodeAgent`, whose model writes the steps that a test gives it."""

import pytest
from smolagents import ChatMessage, CodeAgent, FinalAnswerTool, Model, tool
from smolagents.memory import ActionStep

from sandpool import Finish, Limits, Pool, RejectedError, UnavailableError
from sandpool.integrations.smolagents import SandpoolExecutor


class Scripted(Model):
    def __init__(self, *steps):
        super().__init__()
        self.steps = list(steps)

    def generate(self, messages, **_):
        self.last_prompt = str(messages)
        return ChatMessage(role="assistant", content=f"<code>\n{self.steps.pop(0)}\n</code>")


@tool
def price(sku: str, count: int = 1) -> int:
    """The price in cents.

    Args:
        sku: The item.
        count: How many.
    """
    if sku != "tea":
        raise ValueError(f"there is no sku {sku}")
    return 650 * count


def agent_for(executor, *steps, tools=(price,), **options):
    return CodeAgent(list(tools), Scripted(*steps), executor=executor, verbosity_level=-1, **options)


def steps_of(agent):
    return [step for step in agent.memory.steps if isinstance(step, ActionStep)]


SAME = {
    "state": ["x = 20\nprint(x)", "def f(n):\n    return n + x\nf(1)", "final_answer(f(22))"],
    "variables": ["print(order['count'], note)\nsorted(order)", "final_answer(f'{note}!')"],
    "tools": [
        "price('tea')",
        "price(sku='tea', count=2)",
        "price({'sku': 'tea'})",
        "final_answer(answer=price('tea'))",
    ],
    "errors": ["x = 1\nprint('before')\n1 / 0", "price('yacht')", "print(nothing)", "final_answer([x, None, 0.5])"],
    "catching": ["try:\n    price('yacht')\nexcept ValueError as e:\n    final_answer({'why': str(e)})"],
    "finishing": ["print('a')\ntry:\n    final_answer(2**80)\nexcept Exception:\n    print('b')\nprint('c')"],
    "no JSON form": ["import re\nprint('a')\nre.compile('a')", "b'\\xff'", "final_answer(None)"],
    "a variable called final_answer": ["final_answer = 'é'\nfinal_answer(final_answer)"],
    "long output": ["print('x' * 60_000)", "final_answer(False)"],
}


@pytest.mark.parametrize("steps", SAME.values(), ids=SAME)
def test_an_agent_sees_and_answers_the_same_as_with_its_own_executor(pool, steps):
    def transcript(executor):
        with agent_for(executor, *steps) as agent:
            answer = agent.run("task", additional_args={"order": {"sku": "tea", "count": 3}, "note": "naïve"})
            seen = [(step.observations, step.error is None, step.is_final_answer) for step in steps_of(agent)]
        return answer, type(answer), seen

    ours = transcript(SandpoolExecutor(pool))
    assert ours == transcript(None)
    assert len(ours[2]) == len(steps)


def test_an_agent_survives_an_endless_loop_with_its_variables_intact(pool):
    steps = ["rows = [1, 2, 3]", "rows.clear()\nprint('looping')\nwhile True: pass", "final_answer(rows)"]
    with agent_for(SandpoolExecutor(pool, limits=Limits(timeout_ms=500)), *steps) as agent:
        assert agent.run("task") == [1, 2, 3]
    assert "500 ms" in agent.model.last_prompt
    assert "was undone" in agent.model.last_prompt
    assert steps_of(agent)[1].observations == "Execution logs:\nlooping\n"


def test_the_model_reads_the_cause_of_each_error(pool):
    causes = {
        "x = 1\nprice('yacht')": "ValueError: there is no sku yacht",
        "price(colour='red')": "unexpected keyword argument 'colour'",
        "def f(:": "SyntaxError",
        "final_answer(object())": "has no JSON form",
        f"'{'x' * 300_000}'": "maxScriptBytes",
    }
    with agent_for(SandpoolExecutor(pool), *causes, "final_answer(x)") as agent:
        assert agent.run("task") == 1
    for step, cause in zip(steps_of(agent), causes.values(), strict=False):
        assert cause in str(step.error)


def test_an_agent_can_answer_after_an_earlier_step_took_the_name_final_answer(pool):
    with agent_for(SandpoolExecutor(pool), "x = final_answer = 3", "final_answer(x)") as agent:
        assert agent.run("task") == 3


def test_the_agents_own_final_answer_tool_may_refuse_or_make_any_object(pool):
    class AsRange(FinalAnswerTool):
        def forward(self, answer):
            return range(answer)

    with agent_for(SandpoolExecutor(pool), "final_answer('a')", "final_answer(3)", tools=[AsRange()]) as agent:
        assert agent.run("task") == range(3)
    assert "cannot be interpreted as an integer" in str(steps_of(agent)[0].error)


def test_only_final_answer_ends_a_run(pool):
    @tool
    def stop() -> None:
        """Stops."""
        raise Finish("early")

    with agent_for(SandpoolExecutor(pool), "stop()", "final_answer('late')", tools=[stop]) as agent:
        assert agent.run("task") == "late"


def test_a_managed_agent_runs_on_the_same_pool_and_has_its_own_variables(pool):
    clerk = agent_for(SandpoolExecutor(pool), "x = 2", "final_answer(price('tea', x))", name="clerk", description="d")
    steps = ["x = 1\nreport = clerk(task='two teas')", "final_answer([x, '1300' in report])"]
    with clerk, agent_for(SandpoolExecutor(pool), *steps, managed_agents=[clerk]) as agent:
        assert agent.run("task") == [1, True]


def test_files_and_variables_last_from_run_to_run_until_cleanup(pool):
    held = pool.status()["pool"]["sessionBytes"]
    executor = SandpoolExecutor(pool, files={"a.txt": "text"})
    with agent_for(executor, "x = open('a.txt').read()\nfinal_answer(1)", "final_answer(x)") as agent:
        assert [agent.run("first"), agent.run("second", reset=False)] == [1, "text"]
        assert pool.status()["pool"]["sessionBytes"] > held
    assert pool.status()["pool"]["sessionBytes"] <= held


def test_the_owners_mistakes_are_raised_before_the_model_is_asked(pool):
    with pytest.raises(RejectedError, match=r"'image' cannot be sent.*no JSON form"):
        agent_for(SandpoolExecutor(pool)).run("task", additional_args={"image": object()})
    with Pool(["jq"]) as without_python, pytest.raises(UnavailableError, match="python"):
        agent_for(SandpoolExecutor(without_python)).run("task")
    with pytest.raises(TypeError, match="'timeout'"):
        SandpoolExecutor(pool, timeout=5)
