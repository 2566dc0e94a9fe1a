"""`on_result` and live output."""

import asyncio
import threading
from collections import Counter

import pytest

from sandpool import Job, Limits, Pool, RejectedError
from tests.drivers import LANGUAGES, SPIN, Client, derive, eventually
from tests.pool.processes import PRINT_THEN_SPIN


def test_on_result_sees_every_result_once_and_before_its_caller():
    seen = []
    with Pool("js", workers=2, on_result=seen.append) as pool:
        session, script = pool.session("js", tenant="a"), pool.prepare("js", "1", tenant="b")
        ways = [
            lambda: [pool.run("js", "1"), pool.run("js", SPIN["javascript"], limits=Limits(timeout_ms=20))],
            lambda: [pool.submit("js", "1").result(), asyncio.run(pool.arun("js", "1"))],
            lambda: [session.run("1"), script.call(1)],
            lambda: list(
                pool.map([Job("js", "1"), Job("cobol", ""), Job("js", "1", seed=1), Job("js", "1", tools=7)] * 40)
            ),
            lambda: list(script.map([1, object()] * 200)),
        ]
        assert [(each.status, each.tenant) for each in seen] == [("success", "b")]
        for way in ways:
            seen.clear()
            assert Counter(map(id, way())) == Counter(map(id, seen))
        seen.clear()
        with pytest.raises(RejectedError):
            pool.run("js", "1", tenant="a", limits=Limits(timeout_ms=10**6))
        assert pool.submit("js", SPIN["javascript"]).cancel()
    assert [(each.status, each.tenant) for each in seen] == [("rejected", "a"), ("cancelled", None)]


@pytest.mark.parametrize("way", ["submit", "map"])
def test_an_on_result_that_blocks_or_raises_harms_no_other_job(way, caplog):
    entered, release = threading.Event(), threading.Event()

    def on_result(result):
        if result.id == "slow":
            entered.set()
            release.wait()
        raise ValueError("private data")

    with Pool("js", workers=1, on_result=on_result) as pool:
        job = Job("js", "1", id="slow")
        slow = threading.Thread(target=lambda: pool.submit(job).result() if way == "submit" else list(pool.map([job])))
        slow.start()
        try:
            entered.wait()
            assert pool.submit("js", SPIN["javascript"], limits=Limits(timeout_ms=20)).result().status == "timed_out"
            assert pool.run("js", "2").value == 2 and [each.value for each in pool.map([Job("js", "3")] * 9)] == [3] * 9
        finally:
            release.set()
            slow.join()
    assert "on_result raised ValueError" in caplog.text and "private" not in caplog.text


@pytest.mark.parametrize("language", LANGUAGES)
def test_output_comes_while_the_script_runs(pool, language):
    pieces = []
    running = pool.submit(language, PRINT_THEN_SPIN[language], on_output=lambda *piece: pieces.append(piece))
    eventually(lambda: "".join(text for _, text in pieces) == "7\n")
    assert running.cancel() and {stream for stream, _ in pieces} == {"stdout"}


def test_the_pieces_make_up_the_results_own_output_and_never_split_a_character(pool):
    code = """
import sys, time
for byte in "é€😀".encode():
    sys.stdout.buffer.write(bytes([byte]))
    sys.stdout.flush()
    time.sleep(0.01)
print("oops", file=sys.stderr)
print("x" * 300_000)
sys.stdout.buffer.write(b"\\xff\\xc3")
"""
    pieces = []
    result = pool.run("python", code, tenant="a", on_output=lambda *piece: pieces.append(piece)).check()
    joined = {name: "".join(text for stream, text in pieces if stream == name) for name in ("stdout", "stderr")}
    assert (
        joined == {"stdout": result.stdout, "stderr": "oops\n"}
        and result.stdout.startswith("é€😀x")
        and len(pieces) > 2
    )


def test_cells_and_calls_stream_and_output_stays_within_its_cap(pool):
    pieces = []
    on_output = lambda _, text: pieces.append(text)  # noqa: E731
    with pool.session("js") as session, pool.prepare("js", "f = console.log", entry="f", on_output=on_output) as script:
        session.run("console.log(1)", on_output=on_output)
        list(script.map([2]))
        script.call(3)
    assert "".join(pieces) == "1\n2\n3\n"
    pieces.clear()
    flood = pool.run("js", "for (;;) console.log('é')", limits=Limits(max_output_bytes=1000), on_output=on_output)
    assert flood.truncated and "".join(pieces) == flood.stdout


def test_an_on_output_that_blocks_holds_up_neither_the_kill_nor_the_slot():
    release = threading.Event()
    with Pool("js", workers=1) as pool:
        try:
            options = {"limits": Limits(timeout_ms=100), "on_output": lambda *_: release.wait()}
            slow = pool.submit("js", PRINT_THEN_SPIN["javascript"], **options)
            assert pool.run("js", "2").value == 2 and not slow.done()
        finally:
            release.set()
        assert slow.result().status == "timed_out"


def test_an_on_output_that_raises_is_dropped_and_the_job_goes_on(pool, caplog):
    result = pool.run("js", "console.log('private'); console.error(2); 3", on_output=lambda _, text: int(text))
    assert (result.value, result.stderr) == (3, "2\n")
    assert caplog.messages == ["on_output raised ValueError, and is not called again for this job"]


@pytest.mark.parametrize("error", [SystemExit, asyncio.CancelledError])
def test_a_result_reaches_its_caller_whatever_on_result_raises(error):
    def on_result(_):
        raise error

    with Pool("js", on_result=on_result) as pool:
        assert (pool.submit("js", "1").result(20).value, pool.run("js", "2").value) == (1, 2)
        assert [each.value for each in pool.map([Job("js", "3")] * 9)] == [3] * 9


async def never_awaited(*_):
    pass


@pytest.mark.parametrize(
    ("callback", "why"), [(7, "must be a function"), (never_awaited, "cannot be an async function")]
)
def test_a_callback_that_would_do_nothing_is_refused(pool, callback, why):
    with pytest.raises(RejectedError, match=why):
        pool.run("js", "1", on_output=callback)
    with pytest.raises(RejectedError, match=why):
        Pool("js", on_result=callback)


def test_stream_output_sends_lines_before_the_answer():
    with Client("--enable", "js") as client:
        client.send(
            derive(
                "console.log('a'); await tools.wait(); console.error('b'); 1", id=7, tools=["wait"], streamOutput=True
            )
        )
        early = {key: line for line in (client.read(), client.read()) for key in line}
        assert early["output"] == {"id": 7, "output": {"stream": "stdout", "text": "a\n"}}
        client.send({"op": "toolResult", "callId": early["toolCall"]["toolCall"]["callId"], "value": None})
        assert client.read() == {"id": 7, "output": {"stream": "stderr", "text": "b\n"}}
        assert (answer := client.read())["value"] == 1 and answer["stdout"] == "a\n"
        step = client.ask({"op": "batch", "steps": [derive("1", streamOutput=True)]})["steps"][0]
        assert "streamOutput is only for" in step["failure"]["message"]
