"""A cell that is stopped costs its session nothing, and a session costs its pool only bounded memory."""

from concurrent.futures import Future

import psutil
import pytest

from sandpool import Limits, Pool, RejectedError
from sandpool.sessions.session import Session
from tests.drivers import eventually
from tests.pool.processes import spinning_worker, workers

SPIN = {"python": "x = 2\nwhile True: pass", "javascript": "x = 2; for (;;);"}
LARGE = {
    "python": "rows = [str(n) * 20 for n in range(150_000)]",
    "javascript": "rows = Array.from({length: 150_000}, (_, n) => String(n).repeat(20)); 0",
}
BOTH = pytest.mark.parametrize("language", list(SPIN))


@pytest.mark.parametrize(
    ("language", "cell", "limits", "reason"),
    [
        ("python", SPIN["python"], Limits(timeout_ms=50), "timeout"),
        (
            "python",
            "x = 2; a = [bytes(1 << 20) for _ in range(999)]",
            Limits(max_memory_bytes=64 << 20),
            "memory_limit",
        ),
        ("python", "x = 2\nwhile True: print(x)", Limits(max_output_bytes=99), "output_limit"),
        ("python", "x = 2; import os; os._exit(0)", None, "script_error"),
        ("js", SPIN["javascript"], Limits(timeout_ms=50), "timeout"),
        (
            "js",
            "x = 2; a = []; for (;;) a.push(new Uint8Array(1e6))",
            Limits(max_memory_bytes=32 << 20),
            "memory_limit",
        ),
        ("js", "x = 2; for (;;) console.log(x)", Limits(max_output_bytes=99), "output_limit"),
        ("js", "x = 2; for (;;) await tools.t()", Limits(max_tool_calls=3), "tool_limit"),
    ],
)
def test_a_cell_that_passes_a_limit_is_undone(pool, language, cell, limits, reason):
    with pool.session(language, tools={"t": int}) as session:
        session.run("x = 1")
        result = session.run(cell, limits=limits, files={"brought": "text"})
        assert (result.failure.reason, result.rolled_back) == (reason, True)
        assert session.run("x").value == 1
        listing = "import os; os.listdir()" if language == "python" else "require('fs').readdirSync('.')"
        assert session.run(listing).value == []


@BOTH
@pytest.mark.parametrize("how", ["cancel", "kill the worker", "kill the fork server"])
def test_a_cell_that_is_killed_is_undone(language, how):
    with Pool(language, workers=1) as pool, pool.session(language) as session:
        session.run("x = 1").check()
        future = session.submit(SPIN[language])
        worker = spinning_worker(pool)
        if how == "cancel":
            future.cancel()
        else:
            (worker if how == "kill the worker" else worker.parent()).kill()
            assert (future.result().failure.reason, future.result().rolled_back) == ("worker_crashed", True)
        assert session.run("x").value == 1


@BOTH
def test_a_large_session_is_right_while_it_stays_in_a_worker_and_after_it_moves(language):
    with Pool(language, workers=1) as pool, pool.session(language) as session:
        session.run(LARGE[language]).check()
        for n in range(12):
            session.run(f"rows[{n * 9000}] = {n}").check()
            if n % 5 == 4:
                assert session.run(f"rows[0] = 'lost'\n{SPIN[language]}", limits=Limits(timeout_ms=30)).rolled_back
            assert pool.run(language, "rows").status == "failed"
        assert session.run(f"[{', '.join(f'rows[{n * 9000}]' for n in range(12))}, rows[7]]").value == [
            *range(12),
            "7" * 20,
        ]


@BOTH
def test_many_cells_take_no_more_memory_than_their_state_and_their_recordings(pool, language):
    with pool.session(language) as session:
        before = pool.status()["pool"]["sessionBytes"]
        for n in range(300):
            session.run(f"x = {n}").check()
        assert pool.status()["pool"]["sessionBytes"] - before < 800_000


def test_past_the_limit_a_cell_is_undone_and_no_session_is_dropped():
    with Pool("js", workers=1, max_session_bytes=3 << 20) as pool:
        first, second = pool.session("js"), pool.session("js")
        fill = "a = new Uint8Array(2e6).fill(7); 1"
        first.run(fill).check()
        second.run("x = 1").check()
        result = second.run(fill)
        assert (result.failure.reason, result.rolled_back) == ("session_limit", True)
        assert (first.run("a[9]").value, second.run("x").value) == (7, 1)
        branches = [first.fork() for _ in range(20)]  # They share the 2 MB.
        with pytest.raises(RejectedError, match="maxSessionBytes"):
            pool.restore(first.dump())
        for session in (first, *branches):
            session.close()
        second.run(fill).check()
        second.close()
        assert pool.status()["pool"]["sessionBytes"] == 0


def test_idle_sessions_hold_no_process_and_no_descriptor():
    with Pool("js", workers=1) as pool:
        pool.run("js", "1")
        eventually(lambda: len(workers(pool)) == 2)
        descriptors = psutil.Process().num_fds()
        sessions = [pool.session("js") for _ in range(200)]
        for n, session in enumerate(sessions):
            session.run(f"x = {n}").check()
        assert len(workers(pool)) <= 2 and psutil.Process().num_fds() <= descriptors
        assert [session.run("x").value for session in sessions] == list(range(200))


def test_a_cell_that_its_session_has_kept_cannot_be_cancelled(pool, monkeypatch):
    submitted, outcomes, take_up = Future(), [], Session.take_up

    def cancel_once_kept(*arguments):
        take_up(*arguments)
        outcomes.append(submitted.result().cancel())

    with pool.session("javascript") as session:
        with monkeypatch.context() as patch:
            patch.setattr(Session, "take_up", cancel_once_kept)
            submitted.set_result(session.submit("x = 1"))
            assert (submitted.result().result().value, outcomes) == (1, [False])
        assert session.run("x").value == 1
