"""Mixed jobs through a real `sandpool serve`, and then steps of sessions and calls of prepared scripts through a
`Pool`, with a worker killed at random every 50 ms. In the `Pool`, fork servers are killed too. Half of all the work
names a tenant. Exits with 1 on a violation.

Run: python bench/soak.py 1000000

Every job prints its own number first, so an answer that is lost, repeated or another job's cannot pass.
"""

import argparse
import ctypes
import os
import random
import select
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import IO, Any, NamedTuple

import orjson
import psutil
import soak_calls
import soak_sessions

from sandpool import Pool

MIB = 1 << 20
KILL_EVERY_SECONDS = 0.05
FORK_SERVER_SHARE = 0.05  # of the kills among the sessions
JOB_SHARE, STEP_SHARE = 0.3, 0.015  # of the whole count; the rest are calls
CLIENTS, CALLERS = 4, 2
IN_FLIGHT_FOR_A_TENANT = 32  # `serve` refuses a tenant's job when its share of the queue is full, and this is less.
SILENT_SECONDS = 60  # with no answer for this long, the rest are lost
CAP = 4096
M_MMAP_THRESHOLD = -3  # See mallopt(3).
LANGUAGES = ("javascript", "jq", "python")
PRINT_NUMBER = ("console.log(args.n);", "$n,", "print(args['n'], flush=True)\n")


class Kind(NamedTuple):
    weight: float
    reason: str | None
    limits: dict[str, int]
    scripts: tuple[str, str, str]
    text: str = ""


KINDS = {
    "small": Kind(87, None, {}, ("", "empty", "")),
    "source": Kind(
        4,
        None,
        {},
        ("if (readJson().length !== 2e4) throw 1", "(select(length != 2e4) | error)", "assert len(read_json()) == 2e4"),
        str(list(range(20_000))),
    ),
    "sleep": Kind(
        1, None, {}, ("await new Promise((wake) => setTimeout(wake, 5))", "empty", "import time; time.sleep(0.005)")
    ),
    "error": Kind(3, "script_error", {}, ("null.x", 'error("no")', "1 / 0")),
    "flood": Kind(
        3,
        "output_limit",
        {"maxOutputBytes": CAP},
        ("for (;;) console.log('x')", 'repeat("x")', "while True: print('x')"),
    ),
    "timeout": Kind(1, "timeout", {"timeoutMs": 10}, ("for (;;);", "(def f: f; f)", "while True: pass")),
    "bomb": Kind(
        1,
        "memory_limit",
        {"maxMemoryBytes": 64 * MIB},
        (
            "for (const a = []; ; ) a.push(new Uint8Array(1e6).fill(1))",
            '([repeat("x" * 1e6)] | length)',
            "a = []\nwhile True: a.append(b'x' * 10**6)",
        ),
    ),
}


class Sample(NamedTuple):
    coordinator_bytes: int
    coordinator_descriptors: int
    server_bytes: int
    server_descriptors: int
    largest_worker_bytes: int
    processes: int


# How far each may rise from the run's second fifth to its last: room for one more worker or a fuller heap.
ALLOWED_RISE = Sample(16 * MIB, 8, 8 * MIB, 4, 32 * MIB, 4)


def senders(chance: random.Random) -> Iterator[tuple[int, str | None]]:
    """Yields each job's language and tenant. They often come in runs, which `serve` sends to its workers in frames."""
    while True:
        sender = chance.randrange(len(LANGUAGES)), chance.choice(soak_sessions.TENANTS)
        yield from [sender] * chance.choices((1, 5, 50), (50, 10, 1))[0]


def requests(
    plan: list[tuple[str, int, str | None]], places: dict[str, threading.Semaphore], pipe: IO[bytes]
) -> Iterator[dict[str, Any]]:
    for number, (name, language, tenant) in enumerate(plan):
        if tenant and not places[tenant].acquire(blocking=False):
            pipe.flush()
            places[tenant].acquire()
        kind = KINDS[name]
        code = PRINT_NUMBER[language] + kind.scripts[language]
        yield {
            "id": number,
            "operation": {"language": LANGUAGES[language], "code": code, "args": {"n": number}},
            "sources": [{"alias": "input", "text": kind.text}] if kind.text else [],
            "limits": kind.limits,
            "tenant": tenant,
        }


def send(pipe: IO[bytes], lines: Iterator[dict[str, Any]]) -> None:
    with suppress(BrokenPipeError):
        pipe.writelines(orjson.dumps(line) + b"\n" for line in lines)
        pipe.flush()


def answers(pipe: IO[bytes]) -> Iterator[dict[str, Any]]:
    rest = b""
    while select.select([pipe], [], [], SILENT_SECONDS)[0] and (data := os.read(pipe.fileno(), MIB)):
        *lines, rest = (rest + data).split(b"\n")
        yield from map(orjson.loads, lines)


class Killer(threading.Thread):
    """Kills only the workers and fork servers of a coordinator that we started, and measures them all.

    Args:
        session_bytes: What the coordinator holds for live sessions. It varies at random, so it is taken off its memory.
    """

    def __init__(self, pid: int, seed: int, server_share: float = 0, session_bytes: Callable[[], int] = int) -> None:
        super().__init__(daemon=True)
        self._session_bytes = session_bytes
        self._coordinator, self._random = psutil.Process(pid), random.Random(seed)
        self.finished = threading.Event()
        self.samples: list[Sample] = []
        self.seen: set[psutil.Process] = set()
        self.servers: set[psutil.Process] = set()
        self._server_share = server_share
        self.kills = self.server_kills = 0

    def run(self) -> None:
        due = time.monotonic()
        while not self.finished.wait((due := due + KILL_EVERY_SECONDS) - time.monotonic()):
            with suppress(psutil.NoSuchProcess):
                self._strike()

    def _strike(self) -> None:
        coordinator, servers, workers = self._coordinator, [], []
        for process in coordinator.children(recursive=True):
            self.seen.add(process)
            with suppress(psutil.NoSuchProcess):
                if process.ppid() == coordinator.pid:
                    self.servers.add(process)
                    if process.status() != psutil.STATUS_ZOMBIE:  # It stays one until its language is next needed.
                        servers.append((process.memory_info().rss, process.num_fds()))
                else:
                    workers.append((process.memory_info().rss, process))
        if self._random.random() < self._server_share and (live := coordinator.children()):
            self._random.choice(live).kill()
            self.server_kills += 1
        elif workers:
            self._random.choice(workers)[1].kill()
            self.kills += 1
            if len(servers) < len(LANGUAGES):  # One has been killed, so this sample could not be compared with others.
                return
            own = (coordinator.memory_info().rss - self._session_bytes(), coordinator.num_fds())
            theirs = (sum(size for size, _ in servers), sum(count for _, count in servers))
            self.samples.append(Sample(*own, *theirs, max(size for size, _ in workers), len(servers) + len(workers)))


def fault_in(answer: dict[str, Any], kind: Kind, reason: str | None) -> str | None:
    own, stdout = f"{answer['id']}\n", answer.get("stdout", "")
    if reason not in (kind.reason, "worker_crashed"):
        return f"ended with {answer.get('failure') or 'success'}"
    if reason in ("worker_crashed", "timeout") and own.startswith(stdout):  # killed before it had printed
        return None
    rest = stdout.removeprefix(own).strip('"x\n') if kind.reason == "output_limit" else stdout.removeprefix(own)
    return None if stdout.startswith(own) and not rest and len(stdout) <= CAP else f"has the output {stdout!r:.60}"


def check_flat(samples: list[Sample]) -> Iterator[str]:
    if not (fifth := len(samples) // 5):
        yield "the run was too short to measure; give it more jobs"
        return
    for at, name in enumerate(Sample._fields):
        early, late = (
            statistics.median(s[at] for s in part) for part in (samples[fifth : 2 * fifth], samples[-fifth:])
        )
        unit, suffix = (MIB, " MiB") if name.endswith("bytes") else (1, "")
        print(f"{name:25}{early / unit:.1f} -> {late / unit:.1f}{suffix}")
        if late - early > ALLOWED_RISE[at]:
            yield f"{name} rose from {early} to {late}"


def soak(server: "subprocess.Popen[bytes]", count: int, seed: int) -> Iterator[str]:
    """Prints the figures, and yields each violation."""
    assert server.stdin and server.stdout
    chance, incoming = random.Random(seed), answers(server.stdout)
    names = chance.choices(list(KINDS), [kind.weight for kind in KINDS.values()], k=count)
    plan = [(name, *sender) for name, sender in zip(names, senders(chance), strict=False)]
    places = {tenant: threading.Semaphore(IN_FLIGHT_FOR_A_TENANT) for tenant in soak_sessions.TENANTS if tenant}
    send(server.stdin, iter([{"op": "status"}]))
    select.select([server.stdout], [], [])  # a first start may compile for minutes
    if unavailable := next(incoming)["unavailableLanguages"]:
        yield from unavailable.values()
        return
    killer, began = Killer(server.pid, seed), time.monotonic()
    killer.start()
    threading.Thread(target=send, args=(server.stdin, requests(plan, places, server.stdin)), daemon=True).start()
    waiting, endings = set(range(count)), Counter[str]()
    for answer in incoming:
        if (number := answer.get("id")) not in waiting:
            yield f"a second answer, or one to no request: {answer!r:.200}"
            continue
        waiting.remove(number)
        reason = answer.get("failure", {}).get("reason")
        endings[reason or "success"] += 1
        name, language, tenant = plan[number]
        if tenant:
            places[tenant].release()
        if answer.get("tenant") != tenant:
            yield f"job {number} has the tenant {answer.get('tenant')}"
        if fault := fault_in(answer, KINDS[name], reason):
            yield f"job {number} ({name}, {LANGUAGES[language]}) {fault}"
        if not waiting:
            break
    killer.finished.set()
    killer.join()
    seconds = time.monotonic() - began
    print(f"{count - len(waiting)} of {count} jobs answered in {seconds:.1f} s, with {killer.kills} workers killed")
    print(", ".join(f"{name} {total}" for name, total in endings.most_common()))
    yield from check_flat(killer.samples)
    if endings["worker_crashed"] > killer.kills:
        yield "more jobs crashed than workers were killed"
    if waiting:
        yield f"{len(waiting)} answers were lost, the first being job {min(waiting)}'s"
        return
    server.stdin.close()
    yield from (f"an answer after the last: {answer!r:.200}" for answer in incoming)
    if status := server.wait(SILENT_SECONDS):
        yield f"the server exited with status {status}"
    left = psutil.wait_procs(killer.seen, timeout=5)[1]
    print(
        f"{len(left)} left of the {len(killer.seen)} processes seen, of which {len(killer.servers)} were fork servers"
    )
    yield from (f"process {process.pid} outlived the server" for process in left)


def soak_in_library(steps: int, calls: int, seed: int) -> Iterator[str]:
    """Prints the figures, and yields each violation."""
    # By default glibc keeps hundreds of megabytes of closed sessions for reuse, which would hide a leak.
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 128 << 10)
    with Pool(LANGUAGES) as pool, ThreadPoolExecutor(CLIENTS + CALLERS) as threads:
        if unavailable := pool.status()["unavailableLanguages"]:
            yield from unavailable.values()
            return
        clients = [soak_sessions.Client(pool, seed * CLIENTS + at) for at in range(CLIENTS)]
        callers = [soak_calls.Caller(pool, seed * CALLERS + at) for at in range(CALLERS)]
        runs = [each.run(range(at, steps, CLIENTS)) for at, each in enumerate(clients)]
        runs += [each.run(range(at, calls, CALLERS)) for at, each in enumerate(callers)]
        account = pool._coordinator._account  # `status` would wait for each language that is starting again.
        killer, began = Killer(os.getpid(), seed, FORK_SERVER_SHARE, lambda: account.used), time.monotonic()
        killer.start()
        try:
            for found in threads.map(list, runs):
                yield from found
        finally:
            killer.finished.set()
            killer.join()
        if held := pool.status()["pool"]["sessionBytes"]:
            yield f"{held} bytes are held for sessions and scripts that are closed"
    kills = f"{killer.kills} workers and {killer.server_kills} fork servers killed"
    print(f"\n{steps} steps of sessions and {calls} calls in {time.monotonic() - began:.1f} s, with {kills}")
    for title, group in (("steps", clients), ("calls", callers)):
        counts = sum((each.counts for each in group), Counter[str]())
        print(f"{title}:", ", ".join(f"{name} {total}" for name, total in counts.most_common()))
    yield from check_flat(killer.samples)
    if counts["worker_start_failed"] > calls / 10:
        yield "more than a tenth of the calls were refused"
    left = psutil.wait_procs(killer.seen, timeout=5)[1]
    print(f"{len(left)} left of the {len(killer.seen)} processes seen")
    yield from (f"process {process.pid} outlived the pool" for process in left)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("count", type=int, nargs="?", default=100_000, help="how many jobs, steps and calls in all")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    jobs, steps = int(options.count * JOB_SHARE), int(options.count * STEP_SHARE)
    command = [sys.executable, "-m", "sandpool", "serve", "--enable", "all"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        try:
            violations = list(soak(server, jobs, options.seed))
        finally:
            server.kill()
    violations += soak_in_library(steps, options.count - jobs - steps, options.seed)
    print(*violations[:20], f"{len(violations)} violations", sep="\n")
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())
