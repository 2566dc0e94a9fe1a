"""Finds a pool's real processes, and plans faults for them."""

import itertools
from contextlib import suppress
from pathlib import Path

import psutil

from sandpool.pool.processes import clean_process
from tests.drivers import eventually

ECHO = {"javascript": "args.n", "jq": "$n", "python": "args['n']"}
PRINT_THEN_SPIN = {
    "javascript": "console.log(7); for (;;);",
    "jq": "7, (def f: f; f)",
    "python": "print(7, flush=True)\nwhile True: pass",
}
_numbers = itertools.count(1000)


def assert_works(pool, language="jq"):
    number = next(_numbers)
    assert pool.run(language, ECHO[language], args={"n": number}).check().values == [number]


def assert_at_rest(pool):
    """No request holds a place, a slot or a worker."""
    scheduler, groups = pool._coordinator.scheduler, pool._coordinator.runner._workers.groups.values()
    eventually(lambda: not (scheduler.has_requests() or any(group._busy for group in groups)))
    assert not any(scheduler.counts())


def workers(pool, state=None):
    """Idle ones come last, and the last of those is the next to be used."""
    found = []
    for worker in pool.status()["pool"]["processes"]:
        with suppress(psutil.NoSuchProcess):
            if state in (None, worker["state"]):
                found.append(psutil.Process(worker["pid"]))
    return found


def idle_workers(pool):
    """Once the spare has started too."""
    return eventually(lambda: len(found := workers(pool, "idle")) > 1 and found)


def is_spinning(process):
    try:
        return sum(process.cpu_times()[:2]) > 0.08
    except psutil.NoSuchProcess:
        return False


def spinning_worker(pool):
    return eventually(lambda: next(filter(is_spinning, workers(pool, "busy")), None))


def spinning_descendant(pid):
    """A worker of the coordinator with this id. The proofs' own loop cannot be taken for it, once they have passed."""

    def find():
        servers = psutil.Process(pid).children()
        return next((worker for server in servers for worker in server.children() if is_spinning(worker)), None)

    return eventually(find, 100)


class Sabotage:
    """Fork servers that start from now on run saboteur.py, which says what a plan holds."""

    def __init__(self, folder, monkeypatch):
        self.folder = folder
        folder.mkdir()
        wrapper = str(Path(__file__).with_name("saboteur.py"))
        start = f"import runpy, sys; sys.path += sys.argv[1:]; runpy.run_path({wrapper!r}, {{'PLAN': {str(folder)!r}}})"
        monkeypatch.setattr(clean_process, "_START", start)

    def plan(self, stage, action, times="always"):
        for name in [times] if times == "always" else range(times):
            (self.folder / f"{stage}.{action}.{name}").touch()

    def pending(self):
        return list(self.folder.glob("*.*"))

    def stop(self):
        for path in self.pending():
            path.unlink()

    def started(self, stage):
        log = self.folder / f"{stage}s"
        return [int(pid) for pid in log.read_text().split()] if log.exists() else []


def run_first_in_fork_servers(monkeypatch, statements):
    start = clean_process._START.replace("from sandpool_workers", f"{statements}; from sandpool_workers", 1)
    monkeypatch.setattr(clean_process, "_START", start)
