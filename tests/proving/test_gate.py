"""A language runs only once it is enabled and proven, and a pass is remembered only while it still holds."""

import shutil

import pytest
from msgspec.structs import replace

import sandpool_proofs
from sandpool import Limits, Pool, UnavailableError
from sandpool.gate import passes, proving, report
from sandpool.model.settings import Settings
from sandpool_proofs import languages
from sandpool_workers.engines import ENGINES
from sandpool_workers.engines.base import BINARIES
from sandpool_workers.wire.messages import Facts
from tests.drivers import eventually
from tests.pool.processes import Sabotage, assert_works
from tests.proving.subjects import weaken


@pytest.fixture
def unproven(cache):
    for path in cache.glob("*.passed"):
        path.unlink()
    return cache


@pytest.fixture
def provings(monkeypatch):
    """The languages whose proofs have been run."""
    ran, real = [], sandpool_proofs.prove
    monkeypatch.setattr(sandpool_proofs, "prove", lambda language, start: ran.append(language) or real(language, start))
    return ran


def use(cache, **settings):
    with Pool("jq", cache=cache, **settings) as pool:
        assert_works(pool)


def test_nothing_starts_for_a_language_that_is_not_enabled(tmp_path, monkeypatch):
    sabotage = Sabotage(tmp_path / "plan", monkeypatch)
    with Pool() as nothing, Pool("js") as another:
        for pool in (nothing, another):
            with pytest.raises(UnavailableError, match="--enable jq") as caught:
                pool.run("jq", "1")
            assert caught.value.failure.kind == "script_derive_disabled"
        assert nothing.status()["executionStatus"] == "disabled"
    assert sabotage.started("server") == []


def test_a_failed_proof_makes_its_language_unavailable_and_is_never_remembered(unproven, monkeypatch):
    with Pool("jq", cache=unproven) as pool:
        with monkeypatch.context() as patch:
            weaken(patch, lambda limits: limits._replace(max_output_bytes=1 << 20))
            with pytest.raises(UnavailableError, match="the proof stdout_stderr_bounded failed") as caught:
                pool.run("jq", "1")
            assert (caught.value.failure.kind, caught.value.failure.reason) == ("adapter_unavailable", "proof_failed")
            assert pool.status()["executionStatus"] == "unavailable"
            assert not any(worker["jobs"] for worker in pool.status()["pool"]["processes"])
            assert not list(unproven.glob("*.passed"))
        eventually(lambda: pool.status()["availableLanguages"], 60)
        assert_works(pool)


def test_proofs_that_cannot_be_run_keep_the_language_closed(unproven, monkeypatch):
    def refuse(_):
        raise OSError("there is no loopback")

    monkeypatch.setattr("socket.create_server", refuse)
    with Pool("jq", cache=unproven) as pool, pytest.raises(UnavailableError, match="proofs could not be run"):
        pool.run("jq", "1")


def test_the_proofs_keep_their_own_limits_whatever_the_owners_are(unproven, monkeypatch):
    bounds, real = set(), proving.attempt.run

    def note(group, scheduler, ticket, job, sources):
        bounds.add((job.bounds.timeout_ms, job.bounds.max_output_bytes, job.bounds.max_memory_bytes))
        return real(group, scheduler, ticket, job, sources)

    monkeypatch.setattr(proving.attempt, "run", note)
    owners = Limits(timeout_ms=1, max_output_bytes=0, max_script_bytes=1, max_input_bytes=0)
    with Pool("jq", cache=unproven, limits=owners, max_jobs_per_worker=1, encoding="utf-16") as pool:
        least = pool.status()["leastMemoryBytes"]["jq"]
    assert bounds == {(250, 4096, max(8 << 20, least))}


def test_workers_killed_as_they_start_do_not_fail_the_proofs(unproven, tmp_path, monkeypatch):
    sabotage, real = Sabotage(tmp_path / "plan", monkeypatch), sandpool_proofs.prove
    monkeypatch.setattr(sandpool_proofs, "prove", lambda *given: sabotage.plan("worker", "kill", 5) or real(*given))
    use(unproven)
    assert len(sabotage.started("worker")) > 5


def test_closing_during_the_proofs_answers_the_job_and_leaves_no_process(unproven, provings):
    pool = Pool("jq", cache=unproven)
    future = pool.submit("jq", "1")
    eventually(lambda: provings)
    pool.close(cancel=True)
    assert future.done()


def test_a_pass_is_remembered_on_disk_and_in_the_process(unproven, provings):
    use(unproven)
    passes._passed.clear()
    use(unproven)
    assert provings == ["jq"]
    passes._passed.clear()
    (saved,) = unproven.glob("*.passed")
    saved.write_bytes(saved.read_bytes()[:-1])
    use(unproven)
    saved.unlink()
    use(unproven)
    assert provings == ["jq", "jq"]


def test_a_pass_holds_only_for_the_same_engine_code_runtime_and_confinement(cache, monkeypatch):
    settings, facts = Settings(cache=cache), Facts(["sandpool.read"], 1 << 20, "wasmtime-1", "", "1" * 64, 16)
    passes.Passes("jq", settings, facts).remember()
    assert passes.Passes("jq", Settings(cache=cache, workers=9), facts).known()
    assert not passes.Passes("javascript", settings, facts).known()
    assert not passes.Passes("jq", Settings(cache=cache, require_confinement=True), facts).known()
    for change in (
        {"wasmtime": "wasmtime-2"},
        {"unconfined_because": "no"},
        {"imports": []},
        {"least_memory": 1},
        {"image_sha256": "2"},
    ):
        assert not passes.Passes("jq", settings, replace(facts, **change)).known()
    rebuilt = ENGINES["jq"].record()._replace(sha256="0" * 64)
    monkeypatch.setattr(type(ENGINES["jq"]), "record", lambda _: rebuilt)
    assert not passes.Passes("jq", settings, facts).known()


@pytest.mark.parametrize("edited", ["subject.py", "scripts/jq/flood.jq", "scripts/javascript/spin.js"])
def test_a_change_to_the_proofs_limits_or_scripts_changes_the_key(tmp_path, monkeypatch, edited):
    copy = shutil.copytree(languages._SCRIPTS.parent, tmp_path / "sandpool_proofs")
    monkeypatch.setattr(sandpool_proofs.__spec__, "origin", str(copy / "__init__.py"))
    before = passes._own_code.__wrapped__()
    with (copy / edited).open("a") as file:
        file.write("\n")
    assert passes._own_code.__wrapped__() != before


def test_a_fresh_run_that_fails_takes_back_an_earlier_pass(unproven, monkeypatch):
    use(unproven)
    weaken(monkeypatch, lambda limits: limits._replace(max_output_bytes=1 << 20))
    assert not report.examine("jq", Settings(cache=unproven)).passed
    with pytest.raises(UnavailableError, match="stdout_stderr_bounded"):
        use(unproven)


@pytest.mark.parametrize(("content", "said"), [(None, "No such file"), (b"\0", "recorded when sandpool was built")])
def test_an_engine_that_is_missing_or_changed_is_unavailable_even_with_a_warm_cache(cache, tmp_path, content, said):
    if content:
        (tmp_path / "jq.wasm").write_bytes((BINARIES / "jq.wasm").read_bytes() + content)
    with pytest.raises(UnavailableError, match=said):
        use(cache, engines=tmp_path)
