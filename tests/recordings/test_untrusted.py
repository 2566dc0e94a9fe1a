"""A recording or a dump that is cut, damaged or hostile is refused, or does no more than a hostile script could."""

import base64
import random

import pytest

from sandpool import Approve, Limits, Pool, RejectedError, SandpoolError, Suspend, approval
from tests.recordings.editing import edited, opened, sealed

JOB = "console.log(Math.random(), Date.now(), readText(), await tools.note(1)); await tools.pay(5, 'EUR')"
QUICK = Limits(timeout_ms=300, max_memory_bytes=32 << 20)


def b64(data):
    return base64.b64encode(data).decode()


@pytest.fixture
def effects():
    return []


@pytest.fixture
def tools(effects):
    def pay(*args):
        if approval() is None:
            raise Suspend
        effects.append(args)

    return {"note": str, "pay": pay}


@pytest.fixture
def recording(pool, tools):
    return pool.run("js", JOB, input="text", files={"a": "b"}, args={"n": 1}, tools=tools).recording


@pytest.fixture
def dump(pool, tools):
    with pool.session("js", tools=tools, files={"a": "b"}) as session:
        session.run("x = await tools.note(n)", variables={"n": 1}).check()
        assert session.run(JOB, input="text").pending
        return session.dump()


def test_each_kind_of_damage_is_refused_with_its_cause(pool, recording, dump):
    for data, other, use in ((recording, dump, pool.replay), (dump, recording, pool.restore)):
        for bad, cause in [
            (b"", "cut short"),
            (data[:30], "cut short"),
            (data[:-1], "cut short"),
            (data + b"\n", "something after its end"),
            (data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], "checksum"),
            (data[:16] + b"\2" + data[17:], "version 2.*upgrade"),
            (base64.b64encode(data), "does not begin as"),
            (other, "which is for"),
            (data.decode("latin-1"), "must be bytes"),
            (sealed(data, []), "malformed"),
        ]:
            with pytest.raises(RejectedError, match=cause):
                use(bad)


def test_one_that_is_too_large_is_refused_unread():
    limits = Limits(max_input_bytes=1, max_recording_bytes=1)
    with Pool("js", limits=limits, max_session_bytes=9999) as pool:
        for use, limit in ((pool.replay, "maxRecordingBytes"), (pool.restore, "maxSessionBytes")):
            with pytest.raises(RejectedError, match=limit):
                use(bytes(40 << 20))


def test_a_recording_cannot_lift_a_limit(pool, recording):
    def flood(fields):
        fields["run"].update(script=b64(b"for (;;) console.log('x'.repeat(999))"), limits={"max_output_bytes": 1 << 25})

    result = pool.replay(edited(recording, flood))
    assert result.failure.reason == "replay_diverged" and len(result.stdout_bytes) <= 1 << 20
    with pytest.raises(RejectedError, match="maxScriptBytes"):
        pool.replay(edited(recording, lambda fields: fields["run"].update(script=b64(b" " * 300_000))))


def test_a_recording_cannot_add_a_tool(pool, tools, effects):
    suspended = pool.run("js", "await tools.pay(); await tools.erase()", tools={**tools, "erase": effects.clear})
    result = pool.resume(suspended.recording, {suspended.pending[0].id: Approve()}, tools=tools)
    assert (result.failure.reason, effects) == ("tool_missing", [()])


def test_a_recording_cannot_name_a_file_of_the_host(pool, recording, tmp_path, monkeypatch):
    (tmp_path / "secret").write_text("kept")
    monkeypatch.chdir(tmp_path)
    for name, cause in (
        (str(tmp_path / "secret"), "malformed"),
        ("../secret", "malformed"),
        ("secret", "not in files"),
    ):
        file = {"name": name, "size": 4, "sha256": "0" * 64}
        with pytest.raises(RejectedError, match=cause):
            pool.replay(edited(recording, lambda fields, file=file: fields.update(files=[file])))


def test_an_approval_is_for_the_arguments_that_were_shown(pool, recording, tools, effects):
    dearer = edited(recording, lambda fields: fields["run"].update(script=b64(JOB.replace("5,", "5000,").encode())))
    assert pool.resume(dearer, {"pending_2": Approve()}, tools=tools).failure.reason == "replay_diverged"
    cheaper = edited(recording, lambda fields: fields["run"]["pending"][0].update(args=b64(b"[1]")))
    with pytest.raises(RejectedError, match="not as it was made"):
        pool.resume(cheaper, {"pending_2": Approve()}, tools=tools)
    assert effects == []


def _places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list) and key not in ("limits", "globals"):
            yield from _places(value[key])
        elif key in ("limits", "globals"):
            yield next(_places(value[key]))


def _mutated(chance, data):
    fields, patches = opened(data)
    odd = [None, 0, 1, -1, 2, 1 << 31, (1 << 62) - 1, (1 << 63) - 1, -(1 << 63), "", "jq", "ts", [], {}, True]
    odd += [b64(text) for text in (b"\xff", b"{}", b"[", b" ", b"\xff" * 20, b"\x7f" * 20, bytes(32))]
    if patches and chance.random() < 0.3:
        patches = bytearray(patches)
        for _ in range(chance.choice([1, 30])):
            patches[chance.randrange(len(patches))] = chance.randrange(256)
        return sealed(data, fields, bytes(patches))
    holder, key = chance.choice(list(_places(fields)))
    if (how := chance.random()) < 0.15:
        del holder[key]
    elif how < 0.3 and isinstance(holder, list):
        holder.append(holder[key])
    else:
        alike = [value for value in odd if type(value) is type(holder[key])]
        holder[key] = chance.choice(alike if how < 0.9 and alike else odd)
    return sealed(data, fields, patches)


@pytest.mark.parametrize("kind", ["recording", "dump"])
def test_no_edit_harms_the_pool_or_changes_an_approved_call(pool, request, tools, effects, kind):
    data, chance, reasons = request.getfixturevalue(kind), random.Random(kind), set()
    answers, before = {"pending_2": Approve()}, pool.status()["pool"]["sessionBytes"]
    for _ in range(400):
        mutant = _mutated(chance, data)
        try:
            if kind == "recording":
                results = [pool.replay(mutant, limits=QUICK), pool.resume(mutant, answers, tools=tools, limits=QUICK)]
            else:
                with pool.restore(mutant, tools=tools, limits=QUICK) as session:
                    results = [session.resume(answers), session.run("x")]
                    session.dump()
            reasons.update(result.failure.reason if result.failure else "success" for result in results)
        except SandpoolError as error:
            reasons.add(error.failure.reason)
    assert {"success", "recording_unusable", "replay_diverged"} <= reasons
    assert not reasons & {"internal_error", "worker_crashed", "worker_start_failed"}
    assert set(effects) == {(5, "EUR")}
    assert pool.run("js", "typeof x").value == "undefined" and pool.status()["pool"]["sessionBytes"] == before
