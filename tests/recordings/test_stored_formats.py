"""What version 1 stored opens whole. Its fixtures come from another build of the engines, as after an upgrade."""

import base64
import json

import pytest

from sandpool import Approve, Limits, ScriptError
from tests.recordings.editing import edited, opened
from tests.recordings.make_fixtures import BY_PATH, CELLS, FIXTURES, JOBS, refund

SEEN = json.loads((FIXTURES / "format-1.json").read_text())


@pytest.mark.parametrize("language", list(JOBS))
def test_a_recording_is_replayed_and_resumed(pool, language):
    recording = (FIXTURES / f"format-1-{language}.recording").read_bytes()
    result = pool.replay(recording)
    if language != "jq":
        assert [(call.id, call.name, call.payload) for call in result.pending] == [
            ("pending_2", "refund", {"cents": 1})
        ]
        result = pool.resume(recording, {"pending_2": Approve()}, tools={"refund": refund})
        assert result.value == 1
    assert result.check().stdout == SEEN[language]["stdout"]


@pytest.mark.parametrize("language", list(CELLS))
def test_a_dump_from_another_build_is_rebuilt_by_replay_and_calls_no_tool(pool, language):
    dump, called = (FIXTURES / f"format-1-{language}.dump").read_bytes(), []
    assert opened(dump)[0]["layer"]["image"] != pool._coordinator.runner.image(language).sha256
    with pool.restore(dump, files=BY_PATH, tools={"price": called.append, "refund": refund}) as session:
        with pool.restore(session.dump(), files=BY_PATH) as again:
            assert again.resume({"pending_1": 10}).check().value[2] == 14
        result = session.resume({"pending_1": Approve()}).check()
    assert (result.stdout, result.value) == ("source\n", [SEEN[language]["drawn"], ["by path", "inline"], 8])
    assert called == []


@pytest.mark.parametrize("language", list(CELLS))
def test_a_cell_that_does_something_else_on_another_build_stops_the_rebuilding(pool, language):
    def change(fields):
        fields["cells"][1]["script"] = base64.b64encode(b"texts = ['other']").decode()

    dump = edited((FIXTURES / f"format-1-{language}.dump").read_bytes(), change)
    before = pool.status()["pool"]["sessionBytes"]
    with pytest.raises(ScriptError, match="at cell 2") as raised:
        pool.restore(dump, files=BY_PATH)
    assert (raised.value.failure.reason, pool.status()["pool"]["sessionBytes"]) == ("replay_diverged", before)


def test_a_cell_that_caught_a_memory_error_is_rebuilt_under_the_same_limit(pool):
    cell = "fitted = True\ntry: bytearray(100 << 20)\nexcept MemoryError: fitted = False"
    with pool.session("python") as session:
        session.run(cell, limits=Limits(max_memory_bytes=64 << 20)).check()
        dump = edited(session.dump(), lambda fields: fields["layer"].update(image="another"))
        with pool.restore(dump) as rebuilt:
            assert (session.run("fitted").value, rebuilt.run("fitted").value) == (False, False)
