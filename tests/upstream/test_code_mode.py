"""`sandpool mcp --upstream`, driven by the SDK's client."""

import os
import signal

import psutil
import pytest

from tests.drivers import SANDPOOL, cli, eventually
from tests.mcp_door.agents import connect, quoted
from tests.upstream.entries import TOKEN, living, noted, plain, write


def serving(file, *allow, flags=()):
    arguments = ["--enable", "js,python,jq", "--root", file.parent, "--upstream", file, "--allow", *allow, *flags]
    # To validate a result, the client would first list the tools, which waits for slow servers.
    return connect(*arguments, errors=file.parent / "stderr", validate_tool_results=False)


def hints(tool):
    return tool.annotations.read_only_hint, tool.annotations.destructive_hint, tool.annotations.open_world_hint


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("upstream")


@pytest.fixture(scope="module")
def agent(folder, private_folders):
    file = write(folder, box=plain(), big=plain("many"), broken=plain("crash"))
    with serving(file, "box.*,big.fetch_*", "broken.*", flags=["--vault", folder / "vault"]) as agent:
        yield agent
    assert not living(folder)
    assert "Secret" not in (folder / "stderr").read_text()


def test_scripts_cells_and_steps_call_the_tools(agent):
    rows = agent.call("derive", language="typescript", code="(await tools.box.get_sum({a: 1, b: 2})).sum as number")
    assert quoted(rows) == ["3"]
    agent.call("derive", language="python", session="s", code="first = await tools.box.get_sum(a=2, b=2)")
    rows = agent.call("derive", language="python", session="s", code="await tools.box.get_sum(a=first['sum'], b=1)")
    assert quoted(rows) == ['{"sum":5}']
    steps = [
        {"language": "js", "code": "await tools.big.fetch_599()"},
        {"language": "jq", "code": "7", "flags": ["-n"]},
    ]
    assert quoted(agent.call("batch", steps=steps)) == ["fetch_599", "7"]
    assert "no tool called" in agent.fail("derive", language="js", code="await tools.big.die()")


def test_a_script_that_uses_a_broken_server_is_told_why(agent):
    python, javascript = ({"language": name, "code": "await tools.broken.count()"} for name in ("python", "js"))
    for rows in (agent.fail("derive", **python), agent.fail("batch", steps=[javascript])):
        assert "|the MCP server 'broken' is unavailable: it exited with status 1" in rows


def test_many_tools_leave_the_descriptions_small_and_are_looked_up(agent):
    tools = agent.tools()
    assert len(tools["derive"].description) <= 2048
    assert "(box, big, broken)" in tools["derive"].description
    index = tools["derive"].input_schema["properties"]["code"]["description"].partition("wait 60000 ms for them.\n")[2]
    assert index.startswith("tools.box: get_sum, note, ")
    assert index.endswith("tools.big: 600 tools\ntools.broken: unavailable: it exited with status 1")
    assert (hints(tools["derive"]), hints(tools["batch"])) == ((False, True, True),) * 2
    assert hints(tools["describe"]) == (True, False, False)

    for query in ("box.get-sum", "tools.box.get_sum", "get_sum", "adds numbers", ["box.get*"]):
        found = agent.call("describe", query=query)
        assert "a: number" in found
        assert "fetch" not in found
    assert "a: float" in agent.call("describe", query="box", language="python")
    assert "fetch_417" in agent.call("describe", query="kind417x")
    assert "ask for them by name: big.fetch_" in (found := agent.call("describe", query="big"))
    assert len(found) < 11_000
    assert "fetch_599" in agent.call("describe")
    assert "No tool matches" in agent.call("describe", query="zebra")
    assert "jq scripts have no tools" in agent.fail("describe", query="box", language="jq")
    assert "query must be" in agent.fail("describe", query=5)


def test_the_file_and_its_secrets_reach_no_row(agent, folder):
    (folder / "alias.txt").hardlink_to(folder / "mcp.json")
    for field in ("sources", "files"):
        assert "holds secrets" in agent.fail("derive", language="js", code="1", **{field: [{"path": "alias.txt"}]})
    stored = cli("store", folder / "mcp.json", "--vault", folder / "vault").stdout.decode()
    output_id = stored[stored.index("ffout_") :][:30]
    assert "holds secrets" in agent.fail("derive", language="js", code="1", sources=[{"outputId": output_id}])
    assert TOKEN not in agent.call("retrieve", outputId=output_id) + agent.call("search", query="API_TOKEN")


def test_no_cut_leaves_a_part_of_a_secret(agent, folder):
    # Every line is full of the secret, so nearly any cut falls within it.
    (folder / "leaky.txt").write_text(f"{TOKEN * 30} needle {TOKEN * 30}\n{TOKEN * 9} pin\n")
    stored = cli("store", folder / "leaky.txt", "--vault", folder / "vault").stdout.decode()
    output_id = stored[stored.index("ffout_") :][:30]
    script = {"language": "js", "sources": [{"path": "leaky.txt"}]}
    for budget in (300, 307, 900):
        answers = [
            agent.call("retrieve", outputId=output_id, maxRowBytes=budget),
            agent.call("search", query="needle", outputId=output_id, maxRowBytes=budget),
            agent.call("search", query="pin", outputId=output_id, maxRowBytes=budget - 100),
            agent.call(
                "batch", steps=[{"op": "retrieve", "outputId": output_id}], queries=["needle"], maxRowBytes=budget
            ),
            agent.call("derive", code="({text: readText()})", maxRowBytes=budget, **script),
            agent.call("derive", code="console.log(readText())", session="leaky", maxRowBytes=budget, **script),
            agent.fail("derive", code="throw new Error(readText())", maxRowBytes=budget, **script),
        ]
        for rows in answers:
            assert "[API_TOKEN" in rows
            assert not any(TOKEN[at : at + 5] in rows for at in range(len(TOKEN) - 4)), rows
    assert "needle" in agent.call("search", query="needle", outputId=output_id)
    assert "hits=0" in agent.call("search", query=TOKEN[:9], outputId=output_id)


def test_cancelling_a_call_reaches_the_server(agent, folder):
    before = noted(folder, "methods").count("tools/call")
    call = agent.start("derive", language="js", code="await tools.box.hang()")
    eventually(lambda: noted(folder, "methods").count("tools/call") > before)
    call.cancel()
    eventually(lambda: "notifications/cancelled" in noted(folder, "methods"))


def test_a_slow_server_delays_only_its_own_scripts_and_a_signal_ends_it(tmp_path):
    with serving(write(tmp_path, box=plain(), slow=plain("late")), "*.get_sum", "*.note") as agent:
        first = agent.start("derive", language="js", session="s", code="var n = await tools.slow.get_sum({a: 1, b: 1})")
        second = agent.start("derive", language="js", session="s", code="n.sum")
        assert quoted(agent.call("derive", language="js", code="await tools.box.note()")) == ["note"]
        assert not (first.done() or second.done())
        (tmp_path / "go").touch()
        assert quoted(second.result(60).content[0].text) == ["2"]
        assert hints(agent.tools()["derive"]) == (False, False, False), "as the allowed tools say of themselves"

        sandpool = living(tmp_path)[0].parent().parent()
        assert "--upstream" in sandpool.cmdline()
        sandpool.send_signal(signal.SIGTERM)
        eventually(lambda: not living(tmp_path))


def test_the_file_may_list_sandpool_itself(tmp_path):
    def sandpool(*flags):
        arguments = [*SANDPOOL[1:], "mcp", "--enable", "js", "--root", str(tmp_path), *flags]
        env = {name: os.environ[name] for name in ("PYTHONPATH", "SANDPOOL_CACHE") if name in os.environ}
        return {"command": SANDPOOL[0], "args": arguments, "env": env}

    (tmp_path / "link.json").symlink_to("mcp.json")
    again = sandpool("--upstream", str(tmp_path / "link.json"), "--allow", "*")
    before = set(psutil.Process().children(recursive=True))
    with serving(write(tmp_path, box=plain(), again=again, inner=sandpool()), "*") as agent:
        agent.call("describe", query="again inner box")
        assert [line.partition(":")[0] for line in agent.call("describe").splitlines()] == ["tools.box", "tools.inner"]
        family = set(psutil.Process().children(recursive=True)) - before
        assert (sum("--upstream" in one.cmdline() for one in family), len(noted(tmp_path, "pids"))) == (1, 1)
        code = "await tools.inner.derive({language: 'js', code: '1', sources: [{path: 'mcp.json'}]})"
        assert "holds secrets" in agent.fail("derive", language="js", code=code)
    assert (tmp_path / "stderr").read_text() == ""


def test_flags_that_do_not_fit_are_refused(tmp_path):
    file = write(tmp_path, box=plain())
    causes = {
        ("--upstream", file): "needs --allow",
        ("--allow", "*"): "--upstream FILE, which was not given",
        ("--upstream", file, "--allow", "*", "--enable", "jq"): "--enable javascript",
    }
    for flags, cause in causes.items():
        done = cli("mcp", *flags)
        assert (done.returncode, done.stdout, cause in done.stderr.decode()) == (2, b"", True), done.stderr
    assert not living(tmp_path)
