"""What a worker process holds and may do, as its own Python sees it."""

import json
import os

import pytest

from sandpool import Limits, Pool, UnavailableError
from sandpool.cli import main
from tests.drivers import LANGUAGES, eventually, gone
from tests.pool.processes import assert_works, idle_workers, workers

SPILL = {
    "javascript": 'console.log("secret-out"); console.error("secret-err"); if (args.fail) throw Error("secret-why");'
    ' readText().slice(-9) + " secret-value"',
    "jq": '"secret-out", ("secret-err" | stderr | empty), if $fail then error("secret-why") else empty end',
    "python": 'import sys\nprint("secret-out")\nprint("secret-err", file=sys.stderr)\n'
    'assert not args["fail"], "secret-why"\n"secret-value"',
}


def ask_worker(pool, language, question, also=""):
    return json.loads(pool.run(language, f'"FAULT:{question} {also}"').failure.message)


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_worker_holds_nothing_but_its_own_and_cannot_reach_for_more(sabotage, monkeypatch, language):
    monkeypatch.setenv("OWNERS_SECRET", "1")
    with (sabotage.folder / "inheritable").open("w") as file, Pool(language) as pool:
        os.set_inheritable(file.fileno(), True)
        assert_works(pool, language)
        idle_workers(pool)[-1].kill()  # so that the worker asked was forked while others existed
        held, refused = ask_worker(pool, language, "holdings"), ask_worker(pool, language, "escapes")
        assert pool.status()["confinement"]["status"] == "seccomp"
    pipe, *others = held["descriptors"].values()
    assert pipe.startswith("socket:")
    assert [os.path.basename(other) for other in others] in ([], ["pagemap"])  # noqa: PTH119
    # The C library maps its table of character sets, from a file that it opened read-only.
    # These are its buffer, and the file that it has made for itself, in case it is dedicated to a layer.
    assert [entry for entry in held["shared"] if "gconv" not in entry[1]] == [["rw-s", "/memfd:sandpool"]] * 2
    assert (held["core_limit"], held["dumpable"]) == ([0, 0], 0)
    assert "OWNERS_SECRET" not in held["environment"]
    assert len(refused) == 8
    assert [attempt for attempt in refused if not refused[attempt]] == []
    assert not (sabotage.folder / "escaped").exists()


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_workers_buffer_keeps_nothing_of_earlier_jobs(sabotage, language):
    with Pool(language, limits=Limits(max_input_bytes=6 << 20, timeout_ms=60_000)) as pool:
        for fail, padding in ((False, 5 << 20), (True, 0)):
            result = pool.run(language, SPILL[language], input=" " * padding + '"secret-in"', args={"fail": fail})
            assert "secret-out" in result.stdout
            assert ask_worker(pool, language, "leftovers", "secret-own") == ["secret-own"]
        assert max(worker["jobs"] for worker in pool.status()["pool"]["processes"]) == 4


def test_without_seccomp_status_says_so_and_the_same_escapes_succeed(sabotage):
    sabotage.plan("server", "unconfined")
    with Pool("jq") as pool:
        confinement = pool.status()["confinement"]
        assert not any(ask_worker(pool, "jq", "escapes").values())
    assert confinement["status"] == "unavailable"
    assert "NOT confined" in confinement["message"]
    assert "install libseccomp2" in confinement["message"]


def test_require_confinement_refuses_to_run_without_it(sabotage, capsys):
    with Pool("jq", require_confinement=True) as pool:
        assert_works(pool)
    started = sabotage.started("worker")
    sabotage.plan("server", "unconfined")
    assert main(["derive", "--jq", "1", "--no-stdin", "--require-confinement"]) == 2
    assert "confinement is required, but libseccomp cannot be used" in capsys.readouterr().err
    assert sabotage.started("worker") == started


def test_a_pool_that_was_proven_confined_never_goes_on_unconfined(sabotage):
    with Pool("jq") as pool:
        assert_works(pool)
        children = idle_workers(pool)
        sabotage.plan("server", "unconfined")
        children[0].parent().kill()
        eventually(lambda: all(map(gone, children)))
        with pytest.raises(UnavailableError, match="proven with confined workers"):
            pool.run("jq", "1")


@pytest.mark.parametrize("most", [1, 3])
def test_a_worker_is_replaced_after_max_jobs_per_worker(most):
    seen = []
    with Pool("js", max_jobs_per_worker=most, tools={"note": lambda: seen.extend(workers(pool, "busy"))}) as pool:
        for _ in range(6):
            pool.run("js", "await tools.note()").check()
        assert [seen.count(process) for process in seen] == [most] * 6
        eventually(lambda: all(map(gone, seen)))
