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


@pytest.mark.parametrize("tools", [["get price"], [""], "price", [1]])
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


def suspended(client, request):
    return client.ask(result(client.ask(request), suspend={"ask": "Ada"}))


def test_a_suspended_job_is_resumed_and_its_repeated_call_has_the_approval(client, language):
    answer = suspended(client, derive("await tools.refund(500)", language, tools=["refund"], format="rows"))
    assert answer["deriveExecution"]["status"] == "suspended"
    (pending,) = answer["pending"]
    assert pending == {"id": "pending_1", "name": "refund", "args": [500], "kwargs": {}, "payload": {"ask": "Ada"}}
    assert answer["rows"].endswith("pending|pending_1|refund|500\n")
    resume = {"id": 2, "op": "resume", "recording": answer["recording"], "answers": {"pending_1": {"approve": [1]}}}
    assert client.ask(resume)["failure"]["reason"] == "tool_missing"
    call = client.ask({**resume, "tools": ["refund"]})
    assert (call["id"], call["toolCall"]["args"], call["toolCall"]["approval"]) == (2, [500], {"data": [1]})
    assert client.ask(result(call, value="paid"))["value"] == "paid"


def test_an_answer_may_stand_for_the_reply_and_an_unclear_one_is_refused(client):
    recording = suspended(client, derive(CATCH, tools=["get"]))["recording"]

    def resumed(answer):
        return client.ask({"op": "resume", "recording": recording, "tools": ["get"], "answers": {"pending_1": answer}})

    assert resumed({"value": None})["value"] is None
    assert resumed({"value": 10**30, "error": None})["value"] == 10**30
    assert resumed({"error": "no"})["value"] == ["ToolError", "no"]
    assert resumed({"error": {"type": "RangeError", "message": "no"}})["value"] == ["RangeError", "no"]
    for unclear, cause in [
        ({"approve": False}, "to refuse the call"),
        ({}, "exactly one of"),
        ({"approve": None, "value": 1}, "exactly one of"),
        ("yes", "write it as in"),
    ]:
        assert cause in resumed(unclear)["failure"]["message"]


def test_a_null_payload_suspends_only_where_there_is_no_value(client):
    request = derive("await tools.get()", tools=["get"])
    assert client.ask(result(client.ask(request), suspend=None))["pending"][0]["payload"] is None
    call = client.ask(request)
    assert "cannot have a `value`" in client.ask(result(call, suspend=1, value=2))["failure"]["message"]
    assert client.ask(result(call, suspend=None, value=None, error=None))["value"] is None


def test_a_suspended_cell_goes_on_in_a_fork_or_a_restored_session_with_the_sessions_tools(client, language):
    session = client.ask({"op": "open", "language": language, "tools": ["get"]})["sessionId"]
    cell = {"sessionId": session, "operation": {"code": "await tools.get()"}}
    assert client.ask({**cell, "tools": []})["failure"]["reason"] == "script_error"
    answer = suspended(client, cell)
    assert "recording" not in answer
    assert client.ask(cell)["failure"]["reason"] == "session_suspended"
    restore = {"op": "restore", "dump": client.ask({"op": "dump", "sessionId": session})["dump"], "tools": ["get"]}
    for copy in (client.ask({"op": "fork", "sessionId": session}), client.ask(restore)):
        assert copy["pending"] == answer["pending"]
        call = client.ask({"op": "resume", "sessionId": copy["sessionId"], "answers": {"pending_1": {"approve": None}}})
        assert call["toolCall"]["approval"] == {"data": None}
        assert client.ask(result(call, value=3))["value"] == 3


def test_no_op_keeps_a_result_from_being_read_while_a_sessions_line_is_full(client):
    session = client.ask({"op": "open", "language": "js", "tools": ["get"]})["sessionId"]
    call = client.ask({"id": "waiting", "sessionId": session, "operation": {"code": "await tools.get()"}})
    client.send({"id": "behind", "sessionId": session, "operation": {"code": "2"}})
    for message in (
        {"sessionId": session, "operation": {"code": "3"}},
        {"op": "fork", "sessionId": session},
        {"op": "dump", "sessionId": session},
        {"op": "release", "target": session},
        {"op": "resume", "sessionId": session, "answers": {}},
        {"op": "replay", "recording": ""},
    ):
        assert client.ask(message)["failure"]["reason"] == "queue_full"
    assert client.ask({"op": "status"})["pool"]["queued"] == 1
    client.send(result(call, value=1))
    assert [client.read()["value"] for _ in range(2)] == [1, 2]
    assert client.ask({"op": "release", "target": session})["released"] is True


def test_ops_that_need_no_tool_wait_their_turn_while_a_call_is_unanswered(tmp_path):
    with Client("--enable", "js", "--vault", tmp_path) as client:
        client.ask(derive("await tools.get()", tools=["get"]))
        client.ask(derive("await new Promise((done) => setTimeout(done, 150))"))  # The call's grace passes.
        client.send(*({"op": "store", "text": str(number)} for number in range(64)))
        assert all("outputId" in client.read() for _ in range(64))


LOG = {
    "name": "git.get-log",
    "description": "Lists commits.",
    "inputSchema": {"properties": {"n": {"type": "integer"}}},
}


@pytest.mark.parametrize(
    ("language", "given", "named"),
    [
        ("js", "{n: 2}", {"n": 2}),
        ("js", "undefined", {}),
        ("python", "n=2", {"n": 2}),
        ("python", "{'n': 2}", {"n": 2}),
    ],
)
def test_a_declared_tool_is_called_by_its_given_name_with_named_arguments(client, language, given, named):
    call = client.ask(derive(f"await tools.git.get_log({given})", language, tools=[LOG]))
    assert call["toolCall"] == {"callId": call["toolCall"]["callId"], "name": LOG["name"], "args": [], "kwargs": named}
    assert client.ask(result(call, value=1))["value"] == 1


def test_a_script_can_catch_a_declared_tools_misuse_and_its_large_reply(client):
    code = (
        "Promise.all([[1], [{}, {}], []].map((given) => tools.git.get_log(...given).catch((error) => error.message)))"
    )
    call = client.ask(derive(code, tools=[LOG], limits={"maxToolBytes": 50}))
    one, two, large = client.ask(result(call, value="x" * 99))["value"]
    assert "named arguments" in one and one == two and "above maxToolBytes" in large


@pytest.mark.parametrize(
    ("offer", "cause"),
    [
        ({"functions": ["a.b"]}, "bare names"),
        ({"tools": ["a-b"], "functions": ["a_b"]}, "both be spelt"),
        ({"tools": ["a.b"], "functions": ["a"]}, "both a tool and a namespace"),
        ({"tools": ["a", {"name": "a"}]}, "given twice"),
        ({"tools": [{"name": "a", "inputSchema": []}]}, "`inputSchema` must be"),
        ({"tools": [{"name": "a", "parameters": {}}]}, "unknown field `parameters`"),
        ({"functions": [f"function_number_{number}" for number in range(5000)]}, "functions has more than"),
    ],
)
def test_every_op_refuses_tools_that_a_script_could_not_call(client, offer, cause):
    for request in (
        derive("1"),
        derive("1", op="prepare"),
        *({"op": op, "language": "js"} for op in ("open", "describe")),
    ):
        assert cause in client.ask(request | offer)["failure"]["message"]


def test_a_result_can_finish_a_job_a_cell_or_a_call(client, language):
    session = client.ask({"op": "open", "language": language, "functions": ["done"]})["sessionId"]
    code = "x = 1; done(); x = 2"
    script = client.ask(derive(code, language, op="prepare", functions=["done"]))["scriptId"]
    for request in (
        derive(code, language, functions=["done"]),
        {"sessionId": session, "operation": {"code": code}, "tools": ["other"]},
        {"op": "call", "scriptId": script, "arguments": [0]},
    ):
        answer = client.ask(result(client.ask(request | {"format": "rows"}), finish=[7], value=None, suspend=None))
        assert (answer["value"], answer["finished"]) == ([7], True) and "|finished\n" in answer["rows"]
    after = client.ask({"sessionId": session, "operation": {"code": "x"}})
    assert after["value"] == 1 and "finished" not in after
    assert "failure" in client.ask({"sessionId": session, "operation": {"code": "done()"}, "functions": []})


def test_a_null_finishes_only_where_it_stands_alone_and_an_answer_can_finish_too(client):
    request = derive("done(); 1", functions=["done"])
    assert client.ask(result(client.ask(request), finish=None))["finished"]
    call = client.ask(request)
    assert "has `finish` cannot" in client.ask(result(call, finish=1, value=2))["failure"]["message"]
    assert client.ask(result(call, finish=None, value=None))["value"] == 1
    resume = {"op": "resume", "recording": suspended(client, request)["recording"], "functions": ["done"]}
    assert client.ask(resume | {"answers": {"pending_1": {"finish": 5}}})["value"] == 5
    call = client.ask(resume | {"answers": {"pending_1": {"approve": True}}})
    assert client.ask(result(call, value=0))["value"] == 1


def test_describe_declares_a_clients_tools(client):
    done = {"name": "done", "outputSchema": {"type": "null"}}
    text = client.ask({"op": "describe", "language": "ts", "tools": [LOG, "price"], "functions": [done]})["text"]
    assert "/** Lists commits. */\n    get_log(args?: { n?: number }): Promise<unknown>;" in text
    assert "declare function done(args?: { [key: string]: unknown }): null;" in text and "await tools.price(" in text
    assert "not a language" in client.ask({"op": "describe", "language": "c", "format": "rows"})["rows"]
    huge = {"name": "a", "inputSchema": {"description": "x" * (4 << 20)}}
    assert client.ask({"op": "describe", "language": "js", "tools": [huge]})["failure"]["reason"] == "input_limit"
