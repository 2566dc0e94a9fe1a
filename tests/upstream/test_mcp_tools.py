"""`mcp_tools`, against real server processes."""

import asyncio
import json
import logging
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from mcp.server import MCPServer

from sandpool import Limits, RejectedError, mcp_tools
from tests.drivers import eventually
from tests.upstream.entries import TOKEN, living, noted, outcome, plain, write


def test_a_script_gets_structured_content_or_else_text_and_can_catch_errors(pool, tmp_path):
    words = [{"type": "text", "text": "one"}, {"type": "text", "text": "[2]"}]
    picture = [words[0], {"type": "image", "data": "AAAA", "mimeType": "image/png"}]
    replies = [
        ({"content": words}, "one\n[2]"),
        ({"content": []}, ""),
        ({"content": words, "structuredContent": {}}, {}),
        ({"content": picture}, picture),
        ({"content": words[:1], "isError": True}, "ToolError: one"),
        ({"content": [], "isError": True}, "ToolError: reply failed, and its server did not say why"),
        ({"content": 7}, "ToolError: the MCP server 'my-box' failed reply: its entry or its answer is not valid"),
    ]
    with mcp_tools(write(tmp_path, **{"my-box": plain("noisy")}), allow=["*"]) as tools:
        for reply, expected in replies:
            found = outcome(pool, tools, f"tools.my_box.reply({json.dumps(reply)})")
            assert found == expected or (reply == {"content": 7} and found.startswith(expected))
        assert pool.run("python", "await tools.my_box.get_sum(a=2**70, b=1)", tools=tools).value == {"sum": 2**70 + 1}
        # These three are on the last page of the list.
        odd = "Promise.all([tools.my_box.mcp_2_odd_(), tools.my_box.a_b(), tools.my_box.a_b_2()])"
        assert outcome(pool, tools, odd) == ["2 odd!", "a_b", "a-b"]
        both = "[await tools.my_box.import_(), await tools.my_box.import__2()]"
        assert pool.run("python", both, tools=tools).value == ["import", "import_"]
        assert "Adds two numbers." in pool.describe("python", tools=tools)
    assert "were closed" in outcome(pool, tools, "tools.my_box.count()")
    assert not living(tmp_path)


def test_the_tools_work_from_asyncio_and_cancelling_reaches_the_server(pool, tmp_path):
    async def main():
        async with mcp_tools(write(tmp_path, box=plain()), allow="box.*") as tools:
            assert (await pool.arun("python", "await tools.box.count()", tools=tools)).value == "1"
            assert pool.run("python", "await tools.box.count()", tools=tools).value == "2", (
                "even with this loop blocked"
            )
            job = asyncio.create_task(pool.arun("python", "await tools.box.hang()", tools=tools))
            await asyncio.to_thread(eventually, lambda: noted(tmp_path, "methods").count("tools/call") == 3)
            job.cancel()
            await asyncio.to_thread(eventually, lambda: "notifications/cancelled" in noted(tmp_path, "methods"))

    asyncio.run(main())
    assert not living(tmp_path)


def test_only_allowed_tools_are_offered_and_other_servers_are_not_started(tmp_path, caplog):
    file = write(tmp_path, box=plain(), boxer=plain(), off=plain(disabled=True))
    with mcp_tools(file, allow=["box.get-sum", "box.a_b", "box.h*", "box.nothing", "off.*"]) as tools:
        assert {name: sorted(inside) for name, inside in tools.items()} == {"box": ["a_b", "get_sum", "hang"]}
        assert len(noted(tmp_path, "pids")) == 1
    assert "'box.nothing', which matches no tool" in caplog.text
    for allow in (["box"], ["bax.*"], [""], [], None):
        with pytest.raises(RejectedError, match=r"SERVER\.TOOL"), mcp_tools(file, allow=allow):
            pass


def test_a_server_that_does_not_start_costs_only_its_own_calls(pool, tmp_path, caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        failing = {
            "crash": (plain("crash", "helper"), "it exited with status 1"),
            "endless": (plain("endless"), "its list of tools never ends"),
            "absent": ({"command": "no-such-program --flag"}, "No such file or directory); its arguments go in args"),
            "lost": (plain(cwd="nowhere"), "check its cwd"),
            "deaf": ({"url": f"http://127.0.0.1:{closed.getsockname()[1]}/mcp"}, "failed (ConnectError)"),
            "typed": (plain(args="one"), "Expected `array`, got `str` - at `$.args`"),
            "empty": ({}, "either a command or a url"),
            "old": ({"type": "sse", "url": "http://127.0.0.1/sse"}, "sse transport is not supported"),
            "unset": (plain(env={"KEY": "${NOT_SET_ANYWHERE}"}), "uses ${NOT_SET_ANYWHERE}"),
        }
        file = write(tmp_path, good=plain(), **{name: entry for name, (entry, _) in failing.items()})
        with mcp_tools(file, allow="*") as tools:
            assert outcome(pool, tools, "tools.good.count()") == "1"
            for name, (_, why) in failing.items():
                assert why in outcome(pool, tools, f"tools.{name}.unavailable()")
                assert why in caplog.text
            eventually(lambda: len(living(tmp_path)) == 1)
    assert "cannot log in with [API_TOKEN of " in caplog.text


def test_a_server_that_hangs_or_dies_costs_only_its_own_calls(pool, tmp_path):
    file = write(tmp_path, box=plain("helper"), other=plain(), mute=plain("mute"))
    with mcp_tools(file, allow="*", server_timeout_ms=1500) as tools:
        assert "did not start in 1500 ms" in outcome(pool, tools, "tools.mute.unavailable()")
        assert "did not answer hang in 1500 ms" in outcome(pool, tools, "tools.box.hang()")
        eventually(lambda: noted(tmp_path, "methods").count("notifications/cancelled") == 1)
        assert pool.run("js", "await tools.box.hang()", tools=tools, limits=Limits(tool_timeout_ms=100)).failure
        eventually(lambda: noted(tmp_path, "methods").count("notifications/cancelled") == 2)

        calls = "[tools.box.hang(), tools.box.die(), tools.other.count()]"
        hung, died, other = outcome(pool, tools, f"Promise.all({calls}.map((call) => call.catch(String)))")
        assert "ended before it answered hang: it exited with status 3" in hung
        assert ("ended before it answered die" in died, other) == (True, "1")
        assert len(living(tmp_path)) == 1, "its helper went with it"
        assert outcome(pool, tools, "tools.box.count()") == "1", "it has started afresh"
    assert not living(tmp_path)


def test_no_server_or_helper_outlives_an_owner_that_is_killed(tmp_path):
    file = write(tmp_path, box=plain("stubborn"))
    code = "import sandpool, sys\nwith sandpool.mcp_tools(sys.argv[1], allow='*'): print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code, file], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        owner.stdout.readline()
        assert len(living(tmp_path)) == 2
        owner.kill()
    eventually(lambda: not living(tmp_path))


@contextmanager
def http_server(events):
    """The SDK's own server, which wants the token."""
    server = MCPServer("web")

    @server.tool()
    def repeat(text: str, times: int) -> dict[str, str]:
        return {"text": text * times}

    @server.tool()
    async def hang() -> str:
        try:
            events.append("began")
            return await asyncio.sleep(60, "")
        finally:
            events.append("cancelled")

    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        if scope["type"] != "http" or (b"authorization", f"Bearer {TOKEN}".encode()) in scope["headers"]:
            return await app(scope, receive, send)
        await send({"type": "http.response.start", "status": 401})
        return await send({"type": "http.response.body"})

    running = uvicorn.Server(uvicorn.Config(guarded, log_config=None, access_log=False))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=running.run, args=([listener],))).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            running.should_exit = True
            thread.join()


def test_a_server_over_http_gets_its_headers_and_no_log_does(pool, tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("WEB_TOKEN", TOKEN)
    monkeypatch.setattr(logging.root, "level", logging.root.level)  # MCPServer changes it.
    caplog.set_level(logging.DEBUG)
    with http_server(events := []) as url:
        web = {
            "type": "http",
            "url": f"{url}?api_key=in-the-query",
            "headers": {"Authorization": "Bearer ${WEB_TOKEN}"},
        }
        bad = {"url": url, "headers": {"Authorization": f"Bearer {TOKEN}\nmore"}}
        with mcp_tools(write(tmp_path, web=web, stranger={"url": url}, bad=bad), allow="*") as tools:
            assert "HTTP 401" in outcome(pool, tools, "tools.stranger.unavailable()")
            assert "not printable ASCII" in outcome(pool, tools, "tools.bad.unavailable()")
            assert outcome(pool, tools, "tools.web.repeat({text: 'é', times: 2})") == {"text": "éé"}
            assert "maxToolBytes" in outcome(pool, tools, "tools.web.repeat({text: 'a', times: 1100000})")
            assert "times" in outcome(pool, tools, "tools.web.repeat({text: 'a'})")
            job = pool.submit("python", "await tools.web.hang()", tools=tools)
            eventually(lambda: events)
            job.cancel()
            eventually(lambda: "cancelled" in events)
    assert "Secret" not in caplog.text
    assert "in-the-query" not in caplog.text
