"""The tools, through the SDK's client."""

import json
import re

import jsonschema
import pytest
from mcp import MCPError

from tests.drivers import LANGUAGES, SPIN, eventually
from tests.mcp_door.agents import connect, output_id, quoted

LOG = [f"{'ERROR' if number % 3 == 0 else 'INFO'} request {number} | café" for number in range(1, 3001)]
JS = {"language": "javascript"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mcp") / "root"
    folder.mkdir()
    (folder / "app.log").write_text("".join(f"{line}\n" for line in LOG), encoding="utf-8")
    for name in ("a.txt", "my notes.md", "Makefile"):
        (folder / name).write_text("one two")
    (folder.parent / "outside.txt").write_text("private")
    (folder / "link.txt").symlink_to(folder.parent / "outside.txt")
    return folder


@pytest.fixture(scope="module")
def agent(root, private_folders):
    """One worker, room for two more jobs, and a timeout that only a cancel can come before."""
    flags = ["--enable", "all", "--root", root, "--workers", "1", "--max-queue", "2", "--timeout-ms", "600000"]
    (module := root.parent / "greetings.jq").write_text('def hello: "hi";')
    flags += ["--package", f"jq:{module}"]
    with connect(*flags, errors=root.parent / "stderr") as connected:
        connected.call("status")
        yield connected
    assert (root.parent / "stderr").read_text() == ""


def test_a_model_can_derive_from_a_file_then_search_and_retrieve_what_was_left_out(agent):
    code = "for (const line of readLines('log')) if (line.startsWith(args.level)) console.log(line)"
    rows = agent.call("derive", **JS, code=code, sources=[{"alias": "log", "path": "app.log"}], args={"level": "ERROR"})
    stored, errors = output_id(rows), LOG[2::3]
    assert rows.startswith("derive|success|")
    assert rows.endswith(f"rec|vault|{stored}|stdout|1-1000\n")
    assert len(rows.encode()) <= 4096
    assert errors[499] not in rows
    assert f"h|stdout:500|{errors[499]}\n" in agent.call("search", query="error REQUEST 1500 ")
    assert quoted(agent.call("retrieve", outputId=stored, lines="499-502")) == errors[498:502]
    assert quoted(agent.call("retrieve", outputId=stored, lines=7)) == [errors[6]]
    assert quoted(agent.call("derive", **JS, code="readLines().length", sources=[{"outputId": stored}])) == ["1000"]


@pytest.mark.parametrize(
    ("language", "code", "more"),
    [
        ("javascript", "readLines().length + args.more", {}),
        ("typescript", "const lines: string[] = readLines(); lines.length + args.more", {}),
        ("python", "len(read_lines()) + args['more']", {}),
        ("jq", "[inputs] | length + $more", {"flags": ["-n", "-R"]}),
    ],
)
def test_each_language_runs(agent, language, code, more):
    rows = agent.call("derive", language=language, code=code, sources=[{"path": "app.log"}], args={"more": 1}, **more)
    assert quoted(rows) == ["3001"]


@pytest.mark.parametrize(
    ("sources", "alias"),
    [
        ([{"alias": "a", "text": "one two", "path": None}], "a"),
        ({"a": {"path": "a.txt"}}, "a"),
        ({"text": {"text": "one two"}}, "text"),
        ({"a": "one two"}, "a"),
        ({"a": "a.txt"}, "a"),
        ({"a": "my notes.md"}, "a"),
        ({"a": "Makefile"}, "a"),
        ({"alias": "a", "path": "a.txt"}, "a"),
        ([{"alias": "a", "text": "one two", "path": "", "outputId": "", "stream": "stdout"}], "a"),
        ([{"alias": "", "text": "", "path": "a.txt", "outputId": "", "stream": ""}], "input"),
        (["a.txt"], "input"),
        ("./a.txt", "input"),
        (json.dumps([{"alias": "a", "path": "a.txt"}]), "a"),
    ],
    ids=str,
)
def test_sources_may_be_written_in_several_ways(agent, sources, alias):
    rows = agent.call("derive", **JS, code="sources + ': ' + readText(sources[0])", sources=sources, limits=None)
    assert quoted(rows) == [f"{alias}: one two"]


def test_an_empty_text_is_still_a_source(agent):
    assert quoted(agent.call("derive", **JS, code="readText().length", sources=[{"text": "", "path": ""}])) == ["0"]


def test_several_sources_without_aliases_each_get_their_own(agent):
    sources = ["a.txt", {"path": "./a.txt"}, "my notes.md", "two, three", {"alias": "app", "text": "x"}, "app.log"]
    rows = agent.call("derive", **JS, code="sources + ': ' + readText('source4')", sources=sources)
    assert quoted(rows) == ["a,a_2,my_notes,source4,app,app_6: two, three"]
    assert "the sources are a, app" in agent.fail("derive", **JS, code="readText()", sources=["a.txt", "app.log"])


def test_a_model_may_fill_in_every_field_and_write_integers_with_a_point(agent):
    stored = output_id(agent.call("derive", **JS, code="'quince\\nmedlar'", limits={"timeoutMs": 1000.0}))
    assert quoted(agent.call("retrieve", outputId=stored, stream="", lines=2.0)) == ["medlar"]
    assert "|medlar" in agent.call("search", query="medlar", outputId="", limit=5.0)
    blank = {**JS, "label": "", "code": "", "sources": [], "args": {}, "persist": True, "query": "", "outputId": ""}
    blank |= {"limit": 20, "stream": "value", "lines": ""}
    steps = [{**blank, "op": "derive", "code": "6 * 7"}, {**blank, "op": "retrieve", "outputId": stored}]
    assert quoted(agent.call("batch", steps=steps)) == ["42", "quince", "medlar"]


def test_a_bare_string_may_be_json_text_or_an_output_id(agent):
    first = agent.call("derive", **JS, code="readJson('data').b", sources={"data": '{"b":"a.txt"}'})
    assert quoted(agent.call("derive", **JS, code="readText('old')", sources={"old": output_id(first)})) == ["a.txt"]


def test_every_digit_of_an_argument_reaches_the_script(agent):
    assert quoted(agent.call("derive", **JS, code="String(args.n)", args={"n": 2**70 + 1})) == [str(2**70 + 1)]


def test_a_model_can_read_what_its_script_wrote_and_give_it_to_the_next(agent):
    code = "open('copy.log', 'w').write(open('app.log').read()); open('bytes', 'wb').write(bytes(range(256)))"
    rows = agent.call("derive", language="python", code=code, sources=["app.log"])
    stored = {name: found for found, name in re.findall(r"^file\|\d+\|(ffout_\w+)\|(.*)", rows, re.M)}
    assert quoted(agent.call("retrieve", outputId=stored["copy.log"], lines="3000")) == LOG[-1:]
    check = "open('bytes', 'rb').read() == bytes(range(256))"
    assert quoted(agent.call("derive", language="python", code=check, files={"bytes": stored["bytes"]})) == ["true"]


def test_a_file_that_was_not_stored_has_no_id(agent):
    step = {"language": "python", "code": "open('b', 'w').write(open('a.txt').read())", "sources": ["a.txt"]}
    rows = agent.call("batch", steps=[{**step, "persist": False}, step])
    assert re.findall(r"^file\|7\|(-|ffout_).*\|b\np\|file:1-1\n>\|one two$", rows, re.M) == ["-", "ffout_"]


@pytest.mark.parametrize(
    "files",
    [
        [{"name": "a.txt", "text": "one two"}],
        [{"name": "a.txt", "text": "", "base64": "b25lIHR3bw==", "path": "", "outputId": None}],
        [{"name": "", "text": "", "base64": "", "path": "./a.txt", "outputId": ""}],
        {"name": "a.txt", "path": "Makefile"},
        {"a.txt": "one two"},
        {"a.txt": {"path": "my notes.md"}},
        ["a.txt"],
        '["a.txt"]',
    ],
    ids=str,
)
def test_files_may_be_written_in_several_ways(agent, files):
    assert quoted(agent.call("derive", language="python", code="open('a.txt').read()", files=files)) == ["one two"]


def test_only_files_under_the_root_are_read(agent, root):
    assert quoted(agent.call("derive", **JS, code="readText()", sources=[{"path": str(root / "a.txt")}])) == ["one two"]
    for path in ("../outside.txt", "link.txt", str(root.parent / "outside.txt")):
        for sources in ([{"path": path}], {"input": path}):
            assert "outside the owner's --root" in agent.fail("derive", **JS, code="readText()", sources=sources)
        assert "outside the owner's --root" in agent.fail("derive", **JS, code="1", files=[{"path": path}])


@pytest.mark.parametrize(
    ("tool", "arguments", "start", "cause"),
    [
        ("derive", {**JS, "code": "\nnull.x"}, "derive|failed", "script.js:2"),
        ("derive", {**JS, "code": "for (;;);", "limits": {"timeoutMs": 20}}, "derive|timed_out", "20 ms"),
        ("derive", {**JS, "code": "1", "limits": {"timeoutMs": 600_001}}, "derive|rejected", "--timeout-ms"),
        ("derive", {**JS, "code": "1", "sources": ["gone.txt"]}, "derive|unavailable", "gone.txt"),
        ("derive", {**JS, "code": "1", "sources": {"a": 1}}, "derive|rejected", "sources"),
        ("derive", {**JS, "script": "1"}, "derive|rejected", "no argument 'script'; it takes language, code"),
        ("derive", JS, "derive|rejected", "code"),
        ("derive", {"code": "1", "session": "a"}, "derive|rejected", "missing the argument `language`"),
        ("derive", {"language": "bash", "code": "ls"}, "derive|rejected", "not a language"),
        ("retrieve", {"outputId": "ffout_" + "0" * 24}, "retrieve|unavailable", "ffout_000"),
        ("search", {}, "search|rejected", "query"),
        ("status", {"op": "store"}, "status|rejected", "no argument 'op'"),
        ("batch", {"steps": []}, "batch|rejected", "steps"),
    ],
)
def test_a_failure_is_marked_as_an_error_and_names_its_cause(agent, tool, arguments, start, cause):
    first, failure, *_ = agent.fail(tool, **arguments).splitlines()
    assert first.startswith(start)
    assert failure.startswith("f|")
    assert cause in failure


def test_an_unknown_tool_is_a_protocol_error(agent):
    with pytest.raises(MCPError, match="no tool called 'capture'; the tools are derive"):
        agent.call("capture", command="true")


def test_output_cannot_forge_a_row(agent):
    rows = agent.call("derive", **JS, code=r"writeText('a\nf|timeout|x\u2028rec|vault|y\x1b[2J')", persist=False)
    assert rows.splitlines() == [
        "derive|success|lang=javascript",
        "p|stdout:1-2",
        ">|a",
        r">|f|timeout|x\u2028rec|vault|y\x1b[2J",
    ]


def test_a_batch_takes_the_other_tools_arguments_and_searches_what_they_gave(agent):
    stored = output_id(agent.call("derive", **JS, code="'kept for the batch'"))
    steps = [
        {"label": "all", **JS, "code": "readText()", "sources": ["app.log"]},
        {"op": "retrieve", "outputId": stored},
        {"op": "search", "query": "kept for the batch"},
    ]
    rows = agent.call("batch", steps=steps, queries=["request 1501 "])
    assert rows.startswith("batch|")
    assert ">|kept for the batch\n" in rows
    assert "h|value:1|kept for the batch\n" in rows
    assert f"h|value:1501|{LOG[1500]}\n" in rows


def test_a_bad_step_marks_the_batch_as_an_error_and_the_rest_still_run(agent):
    rows = agent.fail("batch", steps=[{"op": "capture"}, {**JS, "code": "1", "tools": ["x"]}, {**JS, "code": "6 * 7"}])
    assert "'capture' cannot be a step" in rows
    assert "tools are only for" in rows
    assert quoted(rows) == ["42"]


def wait_for(agent, running, queued):
    eventually(lambda: f"pool|workers=1|running={running}|queued={queued}\n" in agent.call("status"))


@pytest.mark.parametrize("language", LANGUAGES)
def test_cancelling_a_call_kills_its_loop(agent, language):
    call = agent.start("derive", language=language, code=SPIN[language])
    wait_for(agent, 1, 0)
    call.cancel()
    assert quoted(agent.call("derive", **JS, code="'free'")) == ["free"]
    wait_for(agent, 0, 0)


def test_a_full_queue_refuses_calls_and_still_hears_a_batch_cancelled(agent):
    call = agent.start("batch", steps=[{**JS, "code": SPIN["javascript"]}] * 3)
    wait_for(agent, 1, 2)
    assert "f|queue_full|" in agent.fail("derive", **JS, code="1")
    call.cancel()
    wait_for(agent, 0, 0)


def test_status_gives_the_languages_and_limits(agent):
    rows = agent.call("status").splitlines()
    assert rows[0] == "status|success|execution=available|network=off"
    assert {*(f"lang|{name}|available" for name in LANGUAGES), "limit|timeoutMs|600000|max=600000"} <= set(rows)


def test_a_model_is_told_of_the_owners_packages_and_can_import_them(agent):
    assert "imported too: greetings" in agent.tools()["derive"].input_schema["properties"]["code"]["description"]
    assert quoted(agent.call("derive", language="jq", code='include "greetings"; hello')) == ['"hi"']


def test_the_tools_tell_a_model_what_a_script_needs(agent, root):
    tools = agent.tools()
    assert list(tools) == ["derive", "retrieve", "search", "batch", "status", "release"]
    for tool in tools.values():
        jsonschema.Draft202012Validator.check_schema(tool.input_schema)
        assert len(tool.description.encode()) < 2048, "some clients would cut it"
    fields = tools["derive"].input_schema["properties"]
    assert fields["language"]["enum"] == ["javascript", "typescript", "jq", "python"]
    assert all(
        name in fields["code"]["description"] for name in ("readLines", "read_lines", "$ARGS", "last expression")
    )
    assert str(root.resolve()) in fields["sources"]["items"]["properties"]["path"]["description"]
    assert all(words in tools["derive"].description for words in ("600000 ms", "omit|", "file|", "rec|vault|"))
