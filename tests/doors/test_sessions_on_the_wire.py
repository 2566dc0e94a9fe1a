"""Sessions and recordings, through a real `sandpool serve`."""

import base64
import json
from functools import partial

import pytest

from sandpool import Pool
from sandpool.model.limits import MIB, Allowance, Limits
from sandpool.wire.lines import LineSplitter, line_limit, room_for_stored
from tests.drivers import SPIN, Client

CHANCE = "[Math.random(), new Date().toISOString().slice(0, 16)]"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("root")
    (folder / "data.txt").write_text("by path")
    return folder


@pytest.fixture(scope="module")
def client(root, private_folders):
    with Client("--enable", "all", "--workers", "1", "--root", root) as started:
        yield started


def opened(client, language="js", **fields):
    return client.ask({"op": "open", "language": language, **fields})["sessionId"]


def cell(client, session, code, **fields):
    return client.ask({"sessionId": session, "operation": {"code": code}, **fields})


def test_cells_share_state_and_one_that_is_killed_is_undone(client):
    session = opened(client, "python", files=[{"name": "a", "text": "inline"}], limits={"maxOutputBytes": 999})
    assert cell(client, session, "seen = [open('a').read(), n + 1]", variables={"n": 10**30})["toolStatus"] == "ok"
    assert "rolledBack" not in cell(client, session, "seen.append('raised'); 1 / 0")
    killed = cell(client, session, f"seen.clear()\n{SPIN['python']}", limits={"timeoutMs": 50}, format="rows")
    assert killed["rolledBack"] is True
    assert killed["rows"].startswith("derive|timed_out|lang=python|rolled_back\n")
    assert cell(client, session, "print('x' * 999)")["failure"]["reason"] == "output_limit"
    assert cell(client, session, "seen")["value"] == ["inline", 10**30 + 1, "raised"]
    assert cell(client, session, "int")["valueRepr"] == "<class 'int'>"


def test_requests_that_are_sent_together_take_their_turns_in_order(client):
    session = opened(client)
    cells = [
        {"id": n, "sessionId": session, "operation": {"code": f"(globalThis.l ??= []).push({n}); l"}} for n in (0, 1)
    ]
    fork, release = (
        {"id": "fork", "op": "fork", "sessionId": session},
        {"id": "end", "op": "release", "target": session},
    )
    client.send(cells[0], fork, cells[1], release, {**cells[1], "id": "late"})
    answers = {answer["id"]: answer for answer in [client.read() for _ in range(5)]}
    assert (answers[1]["value"], answers["end"]["released"]) == ([0, 1], True)
    assert answers["late"]["failure"]["reason"] == "unknown_session"
    assert cell(client, answers["fork"]["sessionId"], "l")["value"] == [0]
    assert client.ask(release)["released"] is False


def test_a_release_gives_the_memory_back(client):
    before = client.ask({"op": "status"})["pool"]["sessionBytes"]
    cell(client, session := opened(client), "let text = 'x'.repeat(1e5)")
    assert client.ask({"op": "status"})["pool"]["sessionBytes"] > before + 100_000
    client.ask({"op": "release", "target": session})
    assert client.ask({"op": "status"})["pool"]["sessionBytes"] == before


def test_a_dump_is_restored_by_either_door_and_takes_its_paths_from_the_request(client, root):
    files = [{"name": "data", "path": "data.txt"}]
    cell(client, session := opened(client, "ts", files=files), "const n: number = 41")
    dump = client.ask({"op": "dump", "sessionId": session})["dump"]
    assert client.ask({"op": "restore", "dump": dump})["failure"]["reason"] == "file_changed"
    restored = client.ask({"op": "restore", "dump": dump, "files": files, "format": "rows"})
    assert restored["rows"] == f"restore|success|session={restored['sessionId']}|lang=typescript\n"
    code = "[n + 1 as number, require('fs').readFileSync('data', 'utf8')]"
    assert cell(client, restored["sessionId"], code)["value"] == [42, "by path"]
    with Pool(["js"]) as pool:
        assert pool.restore(base64.b64decode(dump), files={"data": root / "data.txt"}).run("n").value == 41


def test_a_seed_and_a_time_decide_a_job_and_a_recording_repeats_one(client):
    job = {"operation": {"language": "js", "code": CHANCE}}
    chosen = {**job, "seed": 7, "now": "2030-01-02T10:30:00+01:00"}
    first = client.ask(chosen)
    assert "recording" not in first
    assert client.ask(chosen)["value"] == [first["value"][0], "2030-01-02T09:30"]
    recorded = client.ask({**job, "record": True})
    replayed = client.ask({"id": "again", "op": "replay", "recording": recorded["recording"]})
    assert (replayed["id"], replayed["value"]) == ("again", recorded["value"])


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"operation": {"code": "1"}}, "`language`"),
        ({"operation": {"code": "1"}, "sessionId": "session_1"}, "no session has the id 'session_1'"),
        ({"operation": {"language": "python", "code": "1"}, "sessionId": "$OPEN"}, "this session runs javascript"),
        ({"operation": {"code": "1"}, "sessionId": "$OPEN", "variables": [1]}, "variables must be an object"),
        ({"operation": {"language": "js", "code": "1"}, "variables": {"a": 1}}, "variables are for a cell"),
        ({"operation": {"language": "js", "code": "1"}, "now": "tomorrow"}, "RFC3339"),
        ({"operation": {"language": "js", "code": "1"}, "seed": 1.5}, "`seed`"),
        ({"op": "open", "language": "jq"}, "jq keeps no state"),
        ({"op": "open", "language": "js", "tools": ["get price"]}, "tool name"),
        ({"op": "open", "language": "js", "files": [{"name": "a", "path": "../a"}]}, "--root"),
        ({"op": "fork", "sessionId": ""}, "no session has the id"),
        ({"op": "restore", "dump": "not base64"}, "base64"),
        ({"op": "restore", "dump": "AAAA"}, "does not begin as a dump does"),
        ({"op": "replay", "recording": "AAAA"}, "does not begin as a recording does"),
        ({"op": "resume", "answers": {}}, "exactly one of recording"),
        ({"op": "resume", "answers": {}, "sessionId": "$OPEN"}, "no suspended cell"),
        ({"op": "resume", "answers": {}, "sessionId": "$OPEN", "files": [{"name": "a"}]}, "only with a recording"),
        ({"op": "resume", "answers": {str(n): {} for n in range(4097)}, "recording": ""}, "more than 4096"),
    ],
)
def test_a_request_that_cannot_be_carried_out_says_why(client, message, cause):
    answer = client.ask({"id": 1, **json.loads(json.dumps(message).replace("$OPEN", opened(client)))})
    assert (answer["id"], answer["toolStatus"]) == (1, "error")
    assert cause in answer["failure"]["message"]
    assert "deriveExecution" in answer or message["op"] in ("open", "fork", "restore")


def test_a_step_of_a_batch_cannot_be_a_cell(client):
    steps = [{"operation": {"language": "js", "code": "1"}, "sessionId": opened(client)}]
    assert "sent on its own" in client.ask({"op": "batch", "steps": steps})["steps"][0]["failure"]["message"]


def test_a_dump_that_is_longer_than_any_other_line_is_let_in_and_the_owners_bound_holds():
    flags = ("--max-input-bytes", "1000", "--max-script-bytes", "1000", "--max-session-bytes", "16MiB")
    grow = "(globalThis.held ??= []).push(new Uint8Array(5e6).fill(7))"
    with Client("--enable", "js", *flags) as small:
        cell(small, session := opened(small), grow)
        dump = small.ask({"op": "dump", "sessionId": session})["dump"]
        assert "longer than" in small.ask({"op": "store", "text": dump})["failure"]["message"]
        restored = small.ask({"dump": dump, "op": "restore"})["sessionId"]
        assert cell(small, restored, "held[0].at(-1)")["value"] == 7
        answer = cell(small, restored, f"{grow}; {grow}")
        assert (answer["failure"]["reason"], answer["rolledBack"]) == ("session_limit", True)


@pytest.mark.parametrize(
    ("start", "mebibytes"),
    [(b'"dump": "c2FuZHBvb2wg', 78), (b'"recording":"c2FuZHBvb2wg', 54), (b'"dump": "AAAA', 6)],
)
def test_only_a_line_in_which_a_dump_or_a_recording_has_begun_gets_more_room(start, mebibytes):
    ceiling = Allowance(Limits(max_input_bytes=1, max_script_bytes=1, max_recording_bytes=1)).ceiling
    splitter = LineSplitter(line_limit(ceiling), partial(room_for_stored, ceiling, 8 * MIB))
    pieces = [start, *[b"A" * MIB] * 80, b"\n", *[b"A" * MIB] * 6, b"\n"]
    lines = [line for piece in pieces for line in splitter.feed(piece)]
    assert [round(line.over_limit / MIB) + 1 for line in lines] == [mebibytes, 6]
    assert all(len(line.data) <= 8192 for line in lines)
