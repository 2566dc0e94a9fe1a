"""What a session costs: a cell, a move to another worker, a fork, and being idle."""

import time
from collections.abc import Iterator, Sequence
from itertools import cycle

import psutil

from bench import peers
from bench.figures import Table, duration, megabytes, rounded
from bench.footprint import in_new_process
from bench.product import answer, in_pool, script, warm_pool
from bench.turns import Effort, check, looping, race, take_turns
from bench.workloads import LANGUAGES, MEGABYTE, workload
from sandpool import Pool, Session

_PEERS = {"javascript": ("quickjs-rs, live context", peers.quickjs_session), "python": ("Monty", peers.monty_session)}
# Each holds 50,000 different strings of 1,000 bytes, and gives their total size.
_HOLD = {
    "javascript": "const held = Array.from({length: 50000}, (_, n) => String(1e9 + n).repeat(100));\n"
    "held.reduce((size, text) => size + text.length, 0)",
    "python": "held = [str(10**9 + n) * 100 for n in range(50000)]\nsum(len(text) for text in held)",
}
_SMALL_STATE = {
    "javascript": "const rows = Array.from({length: 20}, (_, n) => ({n, owner})); const last = () => rows[19].owner",
    "python": "rows = [{'n': n, 'owner': owner} for n in range(20)]\ndef last(): return rows[19]['owner']",
}
_SLEEP = {"javascript": "await new Promise(done => setTimeout(done, 50))", "python": "import time; time.sleep(0.05)"}
_PARKED_SESSIONS, _SETTLING_SECONDS = 20, 0.2


def _small_session(pool: Pool, language: str, owner: int) -> Session:
    session = pool.session(language)
    session.run(_SMALL_STATE[language], variables={"owner": owner}).check()
    return session


def _warm_cell(language: str, effort: Effort) -> Iterator[list[str]]:
    work, (peer, peer_session) = workload("small"), _PEERS[language]
    # The job has a pool of its own, so that it never takes the session's worker.
    with (
        warm_pool([language]) as plain,
        warm_pool([language]) as pool,
        pool.session(language) as session,
        peer_session(work, _HOLD[language], 50 * MEGABYTE) as theirs,
    ):
        check(session.run(_HOLD[language]).check().value, 50 * MEGABYTE)
        runs = {
            "cell": lambda number: answer(session.run(script(language, work, number), input=work.text), work),
            "job": in_pool(plain, language, work),
            peer: theirs,
        }
        times = race(runs, work.answer(), effort, changing=True)
    cell, job, label = times["cell"], times["job"], "a small cell, holding 50 MB"
    yield [label, duration(cell), "a small job", duration(job), rounded(cell / job)]
    yield [label, duration(cell), peer, duration(times[peer]), rounded(cell / times[peer])]


def _moves(language: str, effort: Effort) -> Iterator[list[str]]:
    with warm_pool([language], workers=1) as pool:
        # There are more of these than workers, so each has lost its worker when its turn comes again.
        parked = cycle([(owner, _small_session(pool, language, owner)) for owner in range(_PARKED_SESSIONS)])
        trunk = _small_session(pool, language, 0)

        def wake(_: int) -> int:
            owner, session = next(parked)
            return session.run("last()").check().value - owner

        def fork(_: int) -> int:
            trunk.fork().close()
            return 0

        def fork_and_run(_: int) -> int:
            with trunk.fork() as branch:
                return branch.run("last()").check().value

        runs = {
            "waking a parked session, with its cell": wake,
            "forking a session": fork,
            "forking, with the branch's first cell": fork_and_run,
        }
        times = take_turns({label: looping(run, 0, effort) for label, run in runs.items()}, effort)
    for label, seconds in times.items():
        yield [label, duration(seconds), "", "", ""]


def _footprint() -> tuple[int, int, int]:
    """The proportional size of this process and all under it, how many they are, and their descriptors."""
    time.sleep(_SETTLING_SECONDS)
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    size = sum(process.memory_full_info().pss for process in processes)
    return size, len(processes), sum(process.num_fds() for process in processes)


def _idle(language: str, total: int) -> list[list[str]]:
    with warm_pool([language], workers=1) as pool:
        sessions = [_small_session(pool, language, 0)]
        # A pool keeps a spare worker once any job has been slow, so that is in both measures.
        pool.run(language, _SLEEP[language]).check()
        first_size, *first_counts = _footprint()
        sessions += (_small_session(pool, language, owner) for owner in range(1, total))
        size, *counts = _footprint()
        for owner in range(0, total, total // 50):
            check(sessions[owner].run("last()").check().value, owner)
    label = f"{total:,} idle sessions"
    lines = [[f"{label}, memory", megabytes(size), "one session", megabytes(first_size), ""]]
    for name, now, first in zip(("processes", "descriptors"), counts, first_counts, strict=True):
        lines.append([f"{label}, {name}", str(now), "one session", str(first), ""])
    return lines


def measure(languages: Sequence[str], effort: Effort) -> Table:
    lines = []
    for language in (language for language in languages if language in _PEERS):
        own = [*_warm_cell(language, effort), *_moves(language, effort)]
        own += in_new_process(_idle, language, effort.idle_sessions)
        lines += ([f"{LANGUAGES[language]}, {label}", *cells] for label, *cells in own)
    return Table(["Work", "sandpool", "Against", "Its figure", "Ratio"], lines)
