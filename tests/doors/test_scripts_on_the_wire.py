"""Checking, preparing and calling scripts, through a real `sandpool serve`."""

import pytest

from tests.drivers import Client, derive


@pytest.fixture(scope="module")
def client(private_folders):
    with Client("--enable", "all", "--workers", "1") as started:
        yield started


def prepared(client, code, language="js", **fields):
    return client.ask(derive(code, language, op="prepare", **fields))["scriptId"]


def call(client, script, *arguments, **fields):
    return client.ask({"op": "call", "scriptId": script, "arguments": arguments, **fields})


@pytest.mark.parametrize("op", ["check", "prepare"])
def test_a_script_that_does_not_compile_is_answered_with_its_line(client, op):
    assert "failure" not in client.ask(derive("for (;;);", op=op))
    answer = client.ask(derive("1\nlet a: = 2", "ts", op=op, format="rows"))
    assert (answer["failure"]["reason"], answer["failure"]["line"], "scriptId" in answer) == ("syntax_error", 2, False)
    assert answer["rows"].startswith("derive|failed|lang=typescript\nf|syntax_error|")


def test_every_call_starts_afresh_and_keeps_every_digit(client):
    code = "print('top'); seen = []\ndef f(*a): seen.append(a); return seen"
    answer = client.ask(derive(code, "python", op="prepare", entry="f", format="rows"))
    script = answer["scriptId"]
    assert answer["rows"] == f"derive|success|script={script}|lang=python\np|stdout:1-1\n>|top\n"
    assert [call(client, script, 10**30, "é")["value"], call(client, script)["value"]] == [[[10**30, "é"]], [[]]]
    script = prepared(client, "[., $k]", "jq", args={"k": 1})
    client.write(b'{"op": "call", "scriptId": "%b", "arguments": [1.10000000000000000001]}\n' % script.encode())
    assert client.read()["stdout"] == "[1.10000000000000000001,1]\n"


def test_calls_sent_before_a_release_are_answered_and_later_ones_are_refused(client):
    before = client.ask({"op": "status"})["pool"]["sessionBytes"]
    script = prepared(client, "readJson() + 1")
    calls = [{"id": n, "op": "call", "scriptId": script, "arguments": [n]} for n in range(5)]
    client.send(*calls[:4], {"id": "end", "op": "release", "target": script}, calls[4])
    answers = {answer["id"]: answer for answer in (client.read() for _ in range(6))}
    assert ([answers[n]["value"] for n in range(4)], answers["end"]["released"]) == ([1, 2, 3, 4], True)
    assert (answers[4]["failure"]["reason"], answers[4]["deriveExecution"]["status"]) == ("unknown_script", "rejected")
    assert client.ask({"op": "status"})["pool"]["sessionBytes"] == before


def test_a_call_has_its_scripts_tools_and_can_be_suspended_and_resumed(client):
    script = prepared(client, "f = async (n) => n + await tools.ask(n)", entry="f", tools=["ask"])
    asked = call(client, script, 1, id="c", format="rows")
    assert (asked["id"], asked["toolCall"]["args"]) == ("c", [1])
    waiting = client.ask({"op": "toolResult", "callId": asked["toolCall"]["callId"], "suspend": {}})
    assert "\npending|pending_1|ask|1\n" in waiting["rows"]
    resume = {"op": "resume", "recording": waiting["recording"], "answers": {"pending_1": {"value": 41}}}
    assert client.ask(resume | {"tools": ["ask"]})["value"] == 42


def test_misuse_is_refused_with_its_cause(client):
    script, session = prepared(client, "1"), client.ask({"op": "open", "language": "js"})["sessionId"]
    for request, cause in [
        ({"op": "call", "scriptId": script}, "takes one argument"),
        ({"op": "call", "scriptId": script, "arguments": {}}, "Expected `array`"),
        ({"op": "call", "scriptId": script, "arguments": [0] * 99_999}, "more than 4096"),
        ({"op": "call", "scriptId": script, "limits": {}}, "unknown field `limits`"),
        ({"op": "call", "scriptId": session}, "no script has the id"),
        ({"op": "fork", "sessionId": script}, "no session has the id"),
        ({"op": "prepare", "operation": {"code": "1"}}, "`language`"),
        (derive("1", op="check", sessionId=session), "unknown field `sessionId`"),
    ]:
        answer = client.ask(request)
        assert (answer["toolStatus"], cause in answer["failure"]["message"]) == ("error", True), answer
    client.write(b'{"op": "call", "scriptId": "%b", "arguments": ["\xe9"]}\n' % script.encode())
    assert "not UTF-8" in client.read()["failure"]["message"]
