"""A real `RLM`, whose model writes the steps that a test gives it."""

import asyncio
import math

import dspy
import pydantic
import pytest
from dspy.primitives.code_interpreter import CodeExecutionError, CodeInterpreter, CodeInterpreterError, FinalOutput
from dspy.utils.dummies import DummyLM

from sandpool import Limits, Pool
from sandpool.integrations.dspy import SandpoolInterpreter


def writing(*steps):
    return dspy.context(lm=DummyLM([{"plan": "next", "code": f"```python\n{step}\n```"} for step in steps]))


def rlm(pool, signature="context -> answer", *, tools=None, sub_lm=None, **options):
    factory = SandpoolInterpreter.factory(pool, **options)
    return dspy.RLM(signature, tools=tools, sub_lm=sub_lm, interpreter_factory=factory)


def outputs(prediction):
    return [step["output"] for step in prediction.trajectory]


@pytest.fixture
def interpreter(pool):
    made = SandpoolInterpreter(pool)
    yield made
    made.shutdown()


def test_an_rlm_keeps_state_calls_tools_and_submits_typed_outputs(pool):
    def double(n: int) -> int:
        return 2 * n

    async def shout(text: str) -> str:
        return text.upper()

    module = rlm(pool, "context -> word, count: int", tools=[double, shout], sub_lm=lambda prompt: [f"<{prompt}>"])
    steps = ["words = context.split()\nprint(words)", "llm_query_batched(words)", "len(words) - 2"]
    with writing(*steps, "SUBMIT(shout(llm_query(words[0])), count=double(n=len(words)))\nprint('never')"):
        prediction = module.deepcopy()(context="a b")
    assert (prediction.word, prediction.count) == ("<A>", 4)
    assert outputs(prediction)[:3] == ["['a', 'b']\n", "['<a>', '<b>']", "0"]


def test_the_model_reads_each_error_and_goes_on(pool):
    async def lookup(key: str) -> str:
        raise LookupError(f"no such key as {key}")

    causes = {
        "x = 7\nprint('before')\n1 / 0": "ZeroDivisionError",
        "def f(:": "SyntaxError",
        "lookup('a')": "no such key as a",
        "x = 8\nwhile True: pass": "was undone",
        "SUBMIT(1, 2)": "as in SUBMIT(answer)",
        "SUBMIT(1, answer=2)": "as in SUBMIT(answer)",
        "SUBMIT('seven')": "[Type Error]",
    }
    with writing(*causes, "SUBMIT(x)"):
        module = rlm(pool, "context -> answer: int", tools=[lookup], limits=Limits(timeout_ms=500))
        prediction = asyncio.run(module.acall(context=""))
    assert prediction.answer == 7
    for output, cause in zip(outputs(prediction), causes.values(), strict=False):
        assert cause in output
    assert "before\n" in outputs(prediction)[0]


def test_a_context_of_many_megabytes_is_sent_once_and_is_whole_in_each_step():
    context = "hay é\n" * 5_000_000 + "needle=42"
    steps = ["context = context[:3]", *["len(context)"] * 8, "SUBMIT(context.rpartition('=')[2])"]
    # Ten copies of it would not fit in the pool's sessions.
    with Pool(["python"], workers=1, limits=Limits(max_input_bytes=64 << 20), max_session_bytes=256 << 20) as pool:
        with writing(*steps):
            prediction = rlm(pool)(context=context)
        assert pool.status()["pool"]["sessionBytes"] == 0
    assert prediction.answer == "42"
    assert outputs(prediction)[1:-1] == [str(len(context))] * 8


def test_a_context_past_the_limit_ends_the_run_and_names_the_limit(pool):
    with writing("1"), pytest.raises(CodeInterpreterError, match=r"'context'.*maxInputBytes"):
        rlm(pool, limits=Limits(max_input_bytes=1000))(context="x" * 2000)


def test_the_prompt_tells_of_the_guest_and_offers_no_sub_agents(pool, interpreter):
    with writing("SUBMIT('done')"):
        rlm(pool, limits=Limits(timeout_ms=1234), files={"notes.txt": ""})(context="")
        prompt = str(dspy.settings.lm.history[-1])
    assert all(fact in prompt for fact in ("1234 ms", "notes.txt", "standard library"))
    assert "import dspy" not in prompt
    with pytest.raises(CodeExecutionError, match="cannot be imported"):
        interpreter.provide_dspy()


def test_tools_and_outputs_may_change_after_the_start(interpreter):
    assert isinstance(interpreter, CodeInterpreter)
    interpreter.start()
    assert interpreter.execute("SUBMIT(1)") == FinalOutput({"output": 1})
    interpreter.tools["version"] = lambda: 1
    assert interpreter.execute("first = version()") is None
    interpreter.start()
    interpreter.tools["version"], interpreter.output_fields = lambda: 2, [{"name": "a"}, {"name": "b"}]
    assert interpreter.execute("SUBMIT(b=version(), a=first)") == FinalOutput({"a": 1, "b": 2})
    del interpreter.tools["version"]
    with pytest.raises(CodeExecutionError, match="NameError"):
        interpreter.execute("version()")


def test_each_execution_gets_its_variables_as_they_are_now(interpreter):
    class Order(pydantic.BaseModel):
        sku: str

    rows = [Order(sku="tea"), math.inf]
    for _ in range(2):
        assert interpreter.execute("rows.append(1)\nprint(rows)", {"rows": rows}) == "[{'sku': 'tea'}, inf, 1]\n"
    rows.clear()
    assert interpreter.execute("repr(rows)", {"rows": rows}) == "[]"
    assert interpreter.execute("repr(rows)", {"rows": "[]"}) == "'[]'"


@pytest.mark.parametrize("variables", [{"x": object()}, {"x = 1; y": 2}, {"class": 1}])
def test_a_variable_that_cannot_be_sent_is_the_owners_error(interpreter, variables):
    with pytest.raises(CodeInterpreterError, match="the variable") as caught:
        interpreter.execute("1", variables)
    assert not isinstance(caught.value, CodeExecutionError)


def test_an_interpreter_that_was_shut_down_does_not_start_again(interpreter):
    interpreter.shutdown()
    with pytest.raises(CodeInterpreterError, match="shut down"):
        interpreter.execute("1")
