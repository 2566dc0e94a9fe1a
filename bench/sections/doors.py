"""Small jobs through `serve`, `batch` and `Pool.map`, against `Pool.run` in a loop."""

import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import orjson

from bench.figures import Speed, Table, speed_table
from bench.product import answer, command, job, output_of, script, warm_pool
from bench.turns import BenchError, Effort, Turn, check, take_turns
from bench.workloads import Workload, workload
from sandpool import Pool

_LANGUAGE = "javascript"  # its jobs are the shortest, so that a door's own cost shows most
_FEW = 50


def _requests(work: Workload, count: int) -> bytes:
    operation = {"language": _LANGUAGE, "code": script(_LANGUAGE, work)}
    request = {"operation": operation, "sources": [{"alias": "input", "text": work.text}]}
    return b"".join(orjson.dumps({"id": number, **request}) + b"\n" for number in range(count))


def _check_answers(lines: bytes, work: Workload, count: int) -> None:
    answers, expected = [orjson.loads(line) for line in lines.splitlines()], work.answer()
    for each in answers:
        check(each.get("value", each.get("failure")), expected)
    check(sorted(each["id"] for each in answers), list(range(count)))


def _library(pool: Pool, work: Workload, count: int, *, mapped: bool) -> Turn:
    expected = work.answer()

    def turn() -> float:
        jobs = (job(_LANGUAGE, work) for _ in range(count))
        began = time.perf_counter()
        results = list(pool.map(jobs) if mapped else map(pool.run, jobs))
        seconds = time.perf_counter() - began
        for result in results:
            check(answer(result, work), expected)
        return seconds / count

    return turn


@contextmanager
def _serve(work: Workload, count: int) -> Iterator[Turn]:
    """The client shares the cores, so on the clock it makes one write, and reads seldom and without parsing."""

    def write(requests: bytes) -> None:
        with suppress(BrokenPipeError):  # the reader reports it
            server.stdin.write(requests)

    def exchange(jobs: int) -> float:
        writer = threading.Thread(target=write, args=[_requests(work, jobs)], daemon=True)
        chunks, missing = [], jobs
        began = time.perf_counter()
        writer.start()
        while missing > 0:
            time.sleep(0.002)
            if not (chunk := os.read(server.stdout.fileno(), 1 << 20)):
                raise BenchError(f"it ended with status {server.wait()}, and {missing} jobs unanswered")
            chunks.append(chunk)
            missing -= chunk.count(b"\n")
        seconds = time.perf_counter() - began
        writer.join()
        _check_answers(b"".join(chunks), work, jobs)
        return seconds / jobs

    arguments = command("serve", "--enable", _LANGUAGE)
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as server:
        exchange(_FEW)
        yield lambda: exchange(count)


def _batch(folder: Path, work: Workload, count: int) -> Turn:
    """A long file less a short one, which leaves out start-up."""

    def whole_process(jobs: int) -> float:
        requests, results = folder / "jobs.jsonl", folder / "results.jsonl"
        requests.write_bytes(_requests(work, jobs))
        began = time.perf_counter()
        output_of(command("batch", requests, "--out", results, "--overwrite", "--enable", _LANGUAGE))
        seconds = time.perf_counter() - began
        _check_answers(results.read_bytes(), work, jobs)
        return seconds

    return lambda: (whole_process(_FEW + count) - whole_process(_FEW)) / count


def measure(languages: Sequence[str], effort: Effort) -> Table:
    if _LANGUAGE not in languages:
        return speed_table([])
    work, count, loop = workload("small"), effort.streamed_jobs, "`Pool.run` in a loop"
    with warm_pool([_LANGUAGE]) as pool, _serve(work, count) as serve, tempfile.TemporaryDirectory() as folder:
        turns = {
            loop: _library(pool, work, count // 2, mapped=False),
            "`sandpool serve`": serve,
            "`sandpool batch`": _batch(Path(folder), work, count),
            "`Pool.map`": _library(pool, work, count // 2, mapped=True),
        }
        times = take_turns(turns, effort)
    base = times.pop(loop)
    rows = [Speed(door, each, loop, base) for door, each in times.items()]
    return speed_table(rows, charted=False)
