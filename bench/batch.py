"""Measures `sandpool batch`: its memory, and how it scales here and on Dask.

  python bench/batch.py memory --jobs 100000 1000000
  python bench/batch.py scaling --jobs 400
  python bench/batch.py dask --jobs 400

Each prints a ratio from one run. A batch is timed as a whole command, with its start and its reading of the jobs file.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

SMALL = "readJson().n * 2"
CPU_BOUND = "let x = readJson().n; for (let i = 0; i < {steps}; i++) x = (x * 31 + i) % 1000003; x"


def write_jobs(folder: Path, count: int, code: str) -> Path:
    with (path := folder / "jobs.jsonl").open("w") as file:
        for n in range(count):
            job = {"id": n, "operation": {"language": "js", "code": code}, "sources": [{"text": f'{{"n": {n}}}'}]}
            file.write(json.dumps(job) + "\n")
    return path


def run_batch(jobs: Path, *flags: str, watch: Callable[[psutil.Process], None] | None = None) -> float:
    """The seconds that it took. It stops the benchmark unless every job succeeded."""
    command = [sys.executable, "-m", "sandpool", "batch", str(jobs), "--enable", "js", "--overwrite", *flags]
    began = time.perf_counter()
    with subprocess.Popen([*command, "--out", str(jobs.with_name("results.jsonl"))], stderr=subprocess.PIPE) as batch:
        while watch and batch.poll() is None:
            with suppress(psutil.Error):
                watch(psutil.Process(batch.pid))
            time.sleep(0.05)
        _, said = batch.communicate()
    if batch.returncode:
        sys.exit(said.decode())
    return time.perf_counter() - began


def peak_memory(jobs: Path) -> tuple[int, int]:
    """Of the command's own process, and of it with all its workers: resident bytes, sampled every 50 ms."""
    peaks = [0, 0]

    def sample(batch: psutil.Process) -> None:
        own = batch.memory_info().rss
        peaks[0] = max(peaks[0], own)
        peaks[1] = max(peaks[1], own + sum(child.memory_info().rss for child in batch.children(recursive=True)))

    run_batch(jobs, watch=sample)
    return peaks[0], peaks[1]


def memory(options: argparse.Namespace, folder: Path) -> None:
    peaks = [peak_memory(write_jobs(folder, count, SMALL)) for count in options.jobs]
    for count, (own, whole) in zip(options.jobs, peaks, strict=True):
        print(f"{count:>12,} jobs: {own / 2**20:.1f} MiB alone, {whole / 2**20:.1f} MiB with its workers")
    (own, whole), (more_own, more_whole) = peaks
    print(f"ratio: {more_own / own:.2f} alone, {more_whole / whole:.2f} with its workers")


def compare(options: argparse.Namespace, **timers: Callable[[], float]) -> None:
    """The two take turns, so that a change in the machine's load falls on both."""
    rounds = [[options.jobs / timer() for timer in timers.values()] for _ in range(options.rounds)]
    for name, rates in zip(timers, zip(*rounds, strict=True), strict=True):
        print(f"{name.replace('_', ' '):>16}: {statistics.median(rates):,.1f} jobs a second")
    ratios = sorted(second / first for first, second in rounds)
    print(f"ratio: {statistics.median(ratios):.2f}, from {ratios[0]:.2f} to {ratios[-1]:.2f}")


def scaling(options: argparse.Namespace, folder: Path) -> None:
    jobs = write_jobs(folder, options.jobs, CPU_BOUND.format(steps=options.steps))
    compare(
        options,
        one_worker=lambda: run_batch(jobs, "--workers", "1"),
        two_workers=lambda: run_batch(jobs, "--workers", "2"),
    )


def dask(options: argparse.Namespace, folder: Path) -> None:
    from distributed import LocalCluster

    jobs = write_jobs(folder, options.jobs, CPU_BOUND.format(steps=options.steps))
    local = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # its health routes, which would take a fixed port

    def on_cluster(workers: int) -> float:
        """One cluster at a time: even an idle one takes a tenth of a core."""
        with LocalCluster(n_workers=workers, **local) as cluster:
            return run_batch(jobs, "--scheduler", cluster.scheduler_address)

    compare(options, one_dask_worker=lambda: on_cluster(1), two_dask_workers=lambda: on_cluster(2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for measure, jobs in ((memory, [100_000, 1_000_000]), (scaling, 400), (dask, 400)):
        command = commands.add_parser(measure.__name__)
        command.set_defaults(measure=measure)
        command.add_argument("--jobs", type=int, nargs=2 if measure is memory else None, default=jobs)
        if measure is not memory:
            command.add_argument("--rounds", type=int, default=3)
        if measure in (scaling, dask):
            command.add_argument("--steps", type=int, default=1_000_000, help="turns of each job's loop")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        run_batch(write_jobs(Path(folder), 1, SMALL))  # compiles and proves the engine, if this machine has not yet
        options.measure(options, Path(folder))


if __name__ == "__main__":
    main()
