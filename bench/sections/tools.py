"""The cost of calling one of the owner's functions from a script."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from bench import peers
from bench.figures import Speed, Table, speed_table
from bench.product import in_pool, warm_pool
from bench.turns import Effort, Run, Turn, looping, take_turns
from bench.workloads import LANGUAGES, workload
from sandpool import Pool

_FURTHER_CALLS = 200
_PEERS = {"javascript": "quickjs-rs", "python": peers.MONTY}


def _price(item: int) -> int:
    return 3 * item + 1


_TOOLS = {"price": _price}


@contextmanager
def _turns(pool: Pool, language: str, calls: int, effort: Effort) -> Iterator[dict[str, Turn]]:
    work, expected = workload("tool calls", str(calls)), sum(map(_price, range(calls)))
    ours = in_pool(pool, language, work.calling("await tools.price"))
    peer = peers.quickjs if language == "javascript" else peers.monty
    with peer(work.calling("price"), _TOOLS) as theirs:
        runs: dict[str, Run] = {"sandpool": ours, **(theirs if language == "javascript" else {peers.MONTY: theirs})}
        yield {f"{calls} calls, {name}": looping(run, expected, effort) for name, run in runs.items()}


def measure(languages: Sequence[str], effort: Effort) -> Table:
    rows, many = [], 1 + _FURTHER_CALLS
    for language in (language for language in languages if language in _PEERS):
        with (
            warm_pool([language], tools=_TOOLS) as pool,
            _turns(pool, language, 1, effort) as short,
            _turns(pool, language, many, effort) as long,
        ):
            times = take_turns(short | long, effort)
        peer, title = _PEERS[language], LANGUAGES[language]
        first = {name: peers.best(times, f"1 calls, {name}") for name in ("sandpool", peer)}
        further = {name: (peers.best(times, f"{many} calls, {name}") - first[name]) / _FURTHER_CALLS for name in first}
        rows.append(Speed(f"{title}, a job with one tool call", first["sandpool"], peer, first[peer]))
        rows.append(Speed(f"{title}, each further tool call", further["sandpool"], peer, further[peer]))
    return speed_table(rows)
