"""The `toolCall` and `toolResult` lines. The shared server has one worker, and room for one more job."""

import json

import pytest

from tests.drivers import SPIN, Client, derive

CATCH = "try { await tools.get() } catch (error) { [error.name, error.message] }"


def result(call, **outcome):
    return {"op": "toolResult", "callId": call["toolCall"]["callId"], **outcome}


def test_a_call_is_one_line_with_the_requests_id_and_its_result_gets_no_answer(client, language):
    call = client.ask(derive("await tools.price('tea', 2)", language, id="order", tools=["price"]))
    assert call == {
        "id": "order",
        "toolCall": {"callId": call["toolCall"]["callId"], "name": "price", "args": ["tea", 2]},
    }
    answer = client.ask(result(call, value=7))
    assert (answer["id"], answer["value"]) == ("order", 7)
    assert client.ask({"id": "next", "op": "status"})["id"] == "next"


@pytest.mark.parametrize(
    ("outcome", "seen"),
    [
        ({}, None),
        ({"value": False, "error": None}, False),
        ({"error": "sold out"}, ["ToolError", "sold out"]),
        ({"error": ""}, ["ToolError", ""]),
        ({"error": {"message": "sold out"}}, ["ToolError", "sold out"]),
        ({"error": {"type": "RangeError", "message": "too many"}}, ["RangeError", "too many"]),
    ],
)
def test_a_result_is_a_value_or_an_error(client, outcome, seen):
    call = client.ask(derive(CATCH, id=1, tools=["get"]))
    assert client.ask(result(call, **outcome))["value"] == seen


def test_a_value_nested_too_deeply_is_an_error_in_the_script(client):
    call = client.ask(derive(CATCH, id=1, tools=["get"]))
    name, message = client.ask(result(call, value=json.loads("[" * 201 + "]" * 201)))["value"]
    assert (name, "nested more than 200" in message) == ("TypeError", True)


def test_an_invalid_result_is_refused_and_may_be_sent_again(client):
    call = client.ask(derive("tools.get()", id=1, tools=["get"]))
    assert "valeu" in client.ask(result(call, valeu=1))["failure"]["message"]
    assert client.ask(result(call, value=2))["value"] == 2


def test_only_the_first_result_of_a_call_counts(client):
    first = client.ask(derive("[await tools.get(), await tools.get()]", id=1, tools=["get"]))
    second = client.ask(result(first, value="a"))
    client.send(result(first, value="again"), {"op": "toolResult", "callId": "unheard-of", "value": "stray"})
    assert client.ask(result(second, value="b"))["value"] == ["a", "b"]


@pytest.mark.parametrize("tools", [["get-price"], [""], "price", [1]])
def test_bad_tool_names_are_refused(client, tools):
    answer = client.ask(derive("1", id=1, tools=tools))
    assert (answer["id"], answer["toolStatus"], answer["failure"]["reason"]) == (1, "error", "invalid_request")
    assert "tool" in answer["failure"]["message"]


def test_after_a_cancel_a_late_result_does_not_reach_the_next_job_with_that_id(client, language):
    request = derive("await tools.get()", language, id="job", tools=["get"])
    old = client.ask(request)
    client.send({"id": "stop", "op": "cancel", "target": "job"})
    answers = {answer["id"]: answer for answer in (client.read(), client.read())}
    assert answers["job"]["deriveExecution"]["status"] == "cancelled"
    assert [call["status"] for call in answers["job"]["toolCalls"]] == ["dropped"]
    new = client.ask(request)
    client.send(result(old, value="late"))
    assert client.ask(result(new, value="own"))["value"] == "own"


def test_more_jobs_can_wait_than_there_are_workers_and_be_answered_in_any_order(client, language):
    calls = [client.ask(derive("await tools.get()", language, id=number, tools=["get"])) for number in range(4)]
    for call in reversed(calls):
        answer = client.ask(result(call, value=f"for {call['id']}"))
        assert (answer["id"], answer["value"]) == (call["id"], f"for {call['id']}")


def test_a_result_is_read_even_when_the_queue_is_full(client, language):
    call = client.ask(derive("await tools.get()", language, id="waiting", tools=["get"]))
    client.send(*(derive(SPIN["javascript"], id=name) for name in ("running", "queued", "extra")))
    refused = client.read()
    assert (refused["id"], refused["failure"]["reason"], refused["failure"]["retryable"]) == (
        "extra",
        "queue_full",
        True,
    )
    client.send(result(call, value="heard"), *({"op": "cancel", "target": name} for name in ("queued", "running")))
    answers = {answer["id"]: answer for answer in [client.read() for _ in range(5)]}
    assert answers["waiting"]["value"] == "heard"


def test_a_server_that_had_stopped_reading_reads_on_once_a_call_is_made(client):
    late_call = derive("await new Promise((done) => setTimeout(done, 100)); await tools.get()", id=0, tools=["get"])
    client.send(late_call, *(derive("1", id=number) for number in range(1, 9)))
    answers = {}
    while len(answers) < 9:
        if "toolCall" in (line := client.read()):
            client.send(result(line, value="heard"))
        else:
            answers[line["id"]] = line
    assert answers[0]["value"] == "heard"


def test_when_input_ends_pending_and_later_calls_fail_and_the_server_exits():
    with Client("--enable", "javascript") as client:
        client.ask(derive(f"await tools.get().catch(() => {{}}); {CATCH}", id=1, tools=["get"]))
        client.process.stdin.close()
        assert client.read()["value"] == ["ToolError", "the client closed its input, so it cannot answer"]
        assert client.process.wait() == 0
