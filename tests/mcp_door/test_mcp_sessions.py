"""Named sessions, through the SDK's client."""

import pytest

from sandpool.mcp.sessions import MAX_SESSIONS
from tests.drivers import SPIN
from tests.mcp_door.agents import connect, quoted


@pytest.fixture(scope="module")
def agent(tmp_path_factory, private_folders):
    folder = tmp_path_factory.mktemp("mcp")
    (folder / "data.csv").write_text("n\n1\n2\n")
    with connect("--enable", "all", "--root", folder, "--workers", "1", errors=folder / "stderr") as connected:
        yield connected
    assert (folder / "stderr").read_text() == ""


def python(code, session="main", **more):
    return {"language": "python", "code": code, "session": session, **more}


def test_a_model_loads_data_once_and_is_told_what_became_of_each_cell(agent):
    rows = agent.call("derive", **python("lines = read_lines()", sources=["data.csv"]))
    assert rows.startswith("derive|success|session=main|new|lang=python|")
    killed = agent.fail("derive", **python(f"lines.clear()\n{SPIN['python']}", limits={"timeoutMs": 50}))
    assert killed.startswith("derive|timed_out|session=main|lang=python|rolled_back\n")
    assert quoted(agent.call("derive", **python("lines == open('data.csv').read().split()"))) == ["true"]
    assert "p|repr:1-1\n>|<class 'int'>\n" in agent.call("derive", **python("int"))
    for elsewhere in ("mian", None, ""):
        assert "NameError" in agent.fail("derive", **python("lines", elsewhere))
    assert "|new|" in agent.fail("derive", **python("lines", fresh=True))
    assert [agent.call("release", session=name) for name in ("main", "mian")] == ["release|success\n"] * 2
    assert "f|unknown_session|" in agent.fail("release", session="main")


def test_a_source_does_not_replace_what_a_cell_wrote_under_its_name_but_a_file_does(agent):
    agent.call("derive", **python("open('data.csv', 'w').write('cleaned')", "files", sources=["data.csv"]))
    read = python("open('data.csv').read()", "files")
    assert quoted(agent.call("derive", **read, sources=["data.csv"])) == ["cleaned"]
    assert quoted(agent.call("derive", **read, files=["data.csv"])) == ["n", "1", "2"]
    agent.call("release", session="files")


def test_a_call_that_is_refused_leaves_the_session_as_it_was(agent):
    agent.call("derive", language="javascript", code="const n = 7", session="a|b")
    for arguments, cause in [
        (python("1", "a|b"), "the session 'a|b' runs javascript, not python; use another name"),
        ({"language": "jq", "code": "1", "session": "a|b", "fresh": True}, "jq keeps no state"),
        (python("1", "a|b", fresh=True, sources=[{"alias": "empty"}]), "exactly one of"),
        (python("1", "a|b", fresh="false"), "true or false"),
        (python("1", "x" * 65), "1 to 64"),
        (python("1", 7), "1 to 64"),
    ]:
        assert cause in agent.fail("derive", **arguments)
    assert "`session`" in agent.fail("batch", steps=[python("1")])
    assert "needs session" in agent.fail("release")
    rows = agent.call("derive", language="typescript", code="n as number", session="a|b", fresh=False)
    assert (rows.split("|")[2], quoted(rows)) == (r"session=a\x7cb", ["7"])
    agent.call("release", session="a|b")


def test_names_are_bounded_and_none_is_dropped_to_make_room(agent):
    def run(name, code="let kept = 1", ask=agent.call, **more):
        return ask("derive", language="javascript", code=code, session=str(name), persist=False, **more)

    for name in range(MAX_SESSIONS):
        run(name)
    assert "f|session_limit|" in run("extra", ask=agent.fail)
    assert quoted(run(0, "kept")) == ["1"]
    run(1, fresh=True)
    agent.call("release", session="1")
    run("extra")
    for name in {*range(MAX_SESSIONS), "extra"} - {1}:
        agent.call("release", session=str(name))


def test_sessions_are_offered_only_where_a_language_has_them(agent, tmp_path):
    assert "same session name" in agent.tools()["derive"].description
    with connect("--enable", "jq", errors=tmp_path / "stderr") as only_jq:
        tools = only_jq.tools()
        assert "release" not in tools
        assert "session" not in tools["derive"].input_schema["properties"]


def test_a_clients_own_code_can_name_a_tenant_whose_cells_do_not_wait_for_anothers_script(agent):
    flood = agent.start("derive", language="python", code=SPIN["python"], tenant="a")
    assert quoted(agent.call("derive", **python("1", session="b's", tenant="b"))) == ["1"]
    assert flood.cancel() and "tenant" not in agent.tools()["derive"].input_schema["properties"]
    agent.call("release", session="b's", tenant="b")


def test_a_tenant_can_neither_use_nor_end_nor_list_nor_crowd_out_anothers_sessions(agent):
    def cell(code, tenant, session="main", **more):
        return quoted(agent.call("derive", language="javascript", code=code, session=session, tenant=tenant, **more))

    names = ["main", *(f"a{n}" for n in range(1, MAX_SESSIONS))]
    for name in names:
        cell("var secret = 7", "a", name)
    assert "at most" in agent.fail("derive", **python("1", "one more", tenant="a"))
    for tenant in ("b", None):
        assert cell("typeof secret", tenant) == cell("typeof secret", tenant, fresh=True) == ["undefined"]
        agent.call("release", session="main", tenant=tenant)
        assert "none is open" in agent.fail("release", session="main", tenant=tenant)
    assert cell("secret", "a") == ["7"] and "printable" in agent.fail("release", session="main", tenant=["a"])
    for name in names:
        agent.call("release", session=name, tenant="a")
