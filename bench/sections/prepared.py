"""One script on many records: a prepared script's calls, and `sandpool map`."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import orjson

from bench import peers
from bench.figures import Speed, Table, speed_table
from bench.native_jq import native_jq
from bench.product import command, output_of, warm_pool
from bench.turns import Effort, Turn, check, race, take_turns
from bench.workloads import LANGUAGES, order_lines, workload

# Each does the work of the small job, on the same text.
_TOTAL = {
    "javascript": "function total(text) {\n"
    "  return JSON.parse(text).filter(o => o.paid).reduce((sum, o) => sum + o.quantity * o.cents, 0);\n}",
    "python": "import json\n"
    "def total(text):\n    return sum(o['quantity'] * o['cents'] for o in json.loads(text) if o['paid'])",
}
_PRICE_IN_JS = "function price(o) { return o.paid ? {id: o.id, total: o.quantity * o.cents} : null }"
_PRICE_IN_JQ = "select(.paid) | {id, total: (.quantity * .cents)}"


def _call(language: str, effort: Effort) -> Speed:
    work, is_python = workload("small"), language == "python"
    with (
        warm_pool([language]) as pool,
        pool.prepare(language, _TOTAL[language], entry="total") as script,
        (peers.monty if is_python else peers.quickjs)(work) as theirs,
    ):
        runs = {"sandpool": lambda _: script.call(work.text).check().value}
        times = race(runs | ({peers.MONTY: theirs} if is_python else theirs), work.answer(), effort)
    peer = peers.MONTY if is_python else peers.RESTORED
    return Speed(f"a prepared {LANGUAGES[language]} call", times["sandpool"], peer, peers.best(times, peer))


def _priced(records: bytes) -> list[dict[str, int] | None]:
    orders = map(orjson.loads, records.splitlines())
    return [{"id": o["id"], "total": o["quantity"] * o["cents"]} if o["paid"] else None for o in orders]


def _whole_command(arguments: Sequence[str], records: bytes, folder: str) -> Turn:
    """The time for each record, with the command's start shared between them."""
    path, total = Path(folder, "records.jsonl"), records.count(b"\n")
    path.write_bytes(records)
    expected = b"".join(orjson.dumps(value) + b"\n" for value in _priced(records) if value)

    def turn() -> float:
        began = time.perf_counter()
        printed = output_of([*arguments, str(path)])
        seconds = time.perf_counter() - began
        check(printed, expected)
        return seconds / total

    return turn


def _map_javascript(effort: Effort, folder: str) -> Speed:
    records, few = order_lines(effort.records // 10), order_lines(effort.streamed_jobs)
    lines, code, expected = few.splitlines(), f"{_PRICE_IN_JS}\nprice(readJson())", _priced(few)

    def loop() -> float:
        began = time.perf_counter()
        values = [pool.run("javascript", code, input=line).check().value for line in lines]
        seconds = time.perf_counter() - began
        check(values, expected)
        return seconds / len(lines)

    mapped = _whole_command(command("map", "--js", _PRICE_IN_JS, "--entry", "price"), records, folder)
    with warm_pool(["javascript"]) as pool:
        times = take_turns({"map": mapped, "loop": loop}, effort)
    return Speed("`sandpool map --js`, each record", times["map"], "`Pool.run` in a loop", times["loop"])


def _map_jq(effort: Effort, folder: str) -> Speed:
    records = order_lines(effort.records)
    commands = {"map": command("map", "--jq", _PRICE_IN_JQ), "jq": [native_jq(), "-c", _PRICE_IN_JQ]}
    times = take_turns({name: _whole_command(each, records, folder) for name, each in commands.items()}, effort)
    return Speed("`sandpool map --jq`, each record", times["map"], "native jq", times["jq"])


def _rows(languages: Sequence[str], effort: Effort) -> Iterator[Speed]:
    yield from (_call(language, effort) for language in languages if language in _TOTAL)
    effort = effort._replace(rounds=3)  # Each turn takes seconds.
    with tempfile.TemporaryDirectory() as folder:
        if "javascript" in languages:
            yield _map_javascript(effort, folder)
        if "jq" in languages:
            yield _map_jq(effort, folder)


def measure(languages: Sequence[str], effort: Effort) -> Table:
    return speed_table(list(_rows(languages, effort)))
