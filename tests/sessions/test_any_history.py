"""Runs cells, errors, kills, forks, dumps and restores in a random order, against a plain model of the state."""

import os
import random

import pytest

from sandpool import Approve, Limits, Pool, Suspend, approval
from sandpool.runners.local import LocalRunner
from tests.pool.processes import run_first_in_fork_servers, workers

SCRIPTS = {
    "python": {
        "setup": "state = {}",
        "set": "state[{key!r}] = [{number}] * {size}",
        "raise": "1 / 0",
        "spin": "while True: pass",
        "flood": "while True: print('x' * 99)",
        "read": "{k: [v[-1], len(v)] for k, v in state.items()}",
    },
    "javascript": {
        "setup": "const state = {}",
        "set": "state[{key!r}] = Array({size}).fill({number}); 0;",
        "raise": "null.a",
        "spin": "for (;;);",
        "flood": "for (;;) console.log('x'.repeat(99))",
        "read": "Object.fromEntries(Object.entries(state).map(([k, v]) => [k, [v.at(-1), v.length]]))",
    },
}
STEPS = 15 * ["cell"] + 3 * ["raise", "spin", "flood", "suspend", "job", "fork", "dump", "restore", "rebuild", "close"]
# The worker asks the kernel for its written pages with this request, which a kernel before 6.7 does not know.
_AS_ON_AN_OLD_KERNEL = "import sandpool_workers.memory.tracking as s; s.PAGEMAP_SCAN += 1"


def ask():
    if approval() is None:
        raise Suspend


def play(pool, language, seed, monkeypatch):
    chance, scripts, tools = random.Random(seed), SCRIPTS[language], {"ask": ask}
    first = pool.session(language, tools=tools)
    first.run(scripts["setup"]).check()
    alive, dumps = [(first, {})], [(first.dump(), {})]
    for number, step in enumerate(chance.sample(STEPS, len(STEPS))):
        session, model = chance.choice(alive)
        key, size = chance.choice("abcd"), chance.choice([1, 1, 1, 900, 600_000])
        change = scripts["set"].format(key=key, number=number, size=size) + "\n"
        if step in ("cell", "raise"):
            result = session.run(change + scripts.get(step, ""))
            assert (result.status == "success", result.rolled_back) == (step == "cell", False)
            model[key] = [number, size]
        elif step in ("spin", "flood"):
            limits = Limits(timeout_ms=30) if step == "spin" else Limits(max_output_bytes=999)
            assert session.run(change + scripts[step], limits=limits).rolled_back
        elif step == "suspend":
            [call] = session.run(change + "await tools.ask()").pending
            session.resume({call.id: Approve()}).check()
            model[key] = [number, size]
        elif step == "job":
            assert pool.run(language, "state").status == "failed"
        elif step == "fork":
            alive.append((session.fork(), dict(model)))
        elif step == "dump":
            dumps.append((session.dump(), dict(model)))
        elif step in ("restore", "rebuild"):
            dump, saved = chance.choice(dumps)
            with monkeypatch.context() as patch:
                if step == "rebuild":
                    image = pool._coordinator.runner.image(language)._replace(sha256="another")
                    patch.setattr(LocalRunner, "image", lambda *_, image=image: image)
                alive.append((pool.restore(dump, tools=tools), dict(saved)))
        elif step == "close" and len(alive) > 1:
            alive.pop(chance.randrange(len(alive)))[0].close()
        session, model = chance.choice(alive)
        assert session.run(scripts["read"]).check().value == model, f"after step {number}, {step}"
    for session, model in alive:
        assert session.run(scripts["read"]).value == model
        session.close()


@pytest.mark.parametrize("language", list(SCRIPTS))
@pytest.mark.parametrize("is_tracked", [True, False])
def test_any_history_gives_the_state_of_the_model(language, is_tracked, monkeypatch):
    if not is_tracked:
        run_first_in_fork_servers(monkeypatch, _AS_ON_AN_OLD_KERNEL)
    with Pool(language, workers=1) as pool:
        play(pool, language, 1 + is_tracked, monkeypatch)
        assert pool.status()["pool"]["sessionBytes"] == 0
        if not is_tracked and os.geteuid() == 0:  # Only root may look at a worker's descriptors.
            assert not any(file.path.endswith("pagemap") for worker in workers(pool) for file in worker.open_files())
