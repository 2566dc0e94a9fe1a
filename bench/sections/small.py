"""Small jobs, with a repeated and with a changing script."""

from collections.abc import Iterator, Sequence

from bench import peers
from bench.figures import Speed, Table, speed_table
from bench.product import in_pool, script, warm_pool
from bench.turns import Effort, Run, looping, race, take_turns
from bench.workloads import Workload, workload

_SCRIPTS = {"repeated": False, "changing": True}


def _javascript(ours: Run, work: Workload, effort: Effort) -> Iterator[Speed]:
    message = (script("javascript", work) + work.text).encode()
    with peers.quickjs(work) as ways, peers.pipe_echo(message) as echo:
        runs = {"sandpool": ours, **ways}
        for kind, changing in _SCRIPTS.items():
            turns = {name: looping(run, work.answer(), effort, changing=changing) for name, run in runs.items()}
            if not changing:
                turns["pipe"] = looping(echo, message, effort)
            times, label = take_turns(turns, effort), f"small JavaScript, {kind}"
            yield Speed(label, times["sandpool"], peers.FRESH, peers.best(times, peers.FRESH))
            yield Speed(label, times["sandpool"], peers.RESTORED, peers.best(times, peers.RESTORED))
            if not changing:
                yield Speed(label, times["sandpool"], "a bare round trip over a pipe", times["pipe"])


def _jq(ours: Run, work: Workload, effort: Effort) -> Iterator[Speed]:
    for kind, changing in _SCRIPTS.items():
        times = race({"sandpool": ours, "jq": peers.spawned_jq(work)}, work.answer(), effort, changing=changing)
        yield Speed(f"small jq, {kind}", times["sandpool"], "spawning jq", times["jq"])


def _python(ours: Run, work: Workload, effort: Effort) -> Iterator[Speed]:
    with peers.monty(work) as monty:
        runs = {"sandpool": ours, peers.MONTY: monty, "python": peers.spawned_python(work)}
        for kind, changing in _SCRIPTS.items():
            times, label = race(runs, work.answer(), effort, changing=changing), f"small Python, {kind}"
            yield Speed(label, times["sandpool"], peers.MONTY, times[peers.MONTY])
            yield Speed(label, times["sandpool"], "spawning `python -I -S`", times["python"])


def measure(languages: Sequence[str], effort: Effort) -> Table:
    work, rows = workload("small"), []
    for language in languages:
        compare = {"javascript": _javascript, "jq": _jq, "python": _python}[language]
        with warm_pool([language]) as pool:
            rows += compare(in_pool(pool, language, work), work, effort)
    return speed_table(rows)
