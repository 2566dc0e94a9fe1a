"""The same batches on a real Dask cluster, on this machine's loopback address."""

import base64
import logging
import math
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from sandpool import Job, Limits, Pool, RejectedError, UnavailableError
from sandpool.batch.run import coordinator_for
from sandpool.cluster import run_batch
from sandpool.model.checked_job import check_job
from sandpool.model.limits import Allowance
from sandpool.model.settings import Settings
from sandpool.packages.digest import packages_digest
from sandpool.runners.dask_worker import JobChunk, release, run_chunk
from sandpool.runners.local import LocalRunner
from sandpool.service.requests import Derive
from sandpool.vault import Vault
from tests.batch.batches import batch, lines_in, mixed_jobs, refusal, results, running, write_jobs
from tests.drivers import SPIN, derive, eventually

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.keeps_descriptors
JS = ("--enable", "js")
LOCAL = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "silence_logs": logging.CRITICAL}
LOCAL["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # its health routes, which would take a fixed port


@contextmanager
def local_cluster(workers, **options):
    with (
        distributed.LocalCluster(n_workers=workers, **LOCAL, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


def cluster_in_this_process(workers):
    """Starts far sooner than one of processes. Its workers would share their pools, so give it only one."""
    return local_cluster(workers, processes=False, protocol="tcp://")


@pytest.fixture(scope="module")
def client(private_folders):
    with local_cluster(2) as connected:
        yield connected


@pytest.fixture
def doomed_client():
    with local_cluster(2) as connected:
        yield connected


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    """The workers stay where they were started, so a relative path means nothing to them."""
    monkeypatch.chdir(tmp_path)


def sandboxes(client):
    return {child for pid in client.run(os.getpid).values() for child in psutil.Process(pid).children(recursive=True)}


def nap(seconds):
    """A Python script that takes this long without using the processor, and prints when it began."""
    return f"import time; print(time.time()); time.sleep({seconds})"


def tasks_on(client):
    return len(client.cluster.scheduler.tasks)


def finished_tasks_on(client):
    return sum(task.state == "memory" for task in list(client.cluster.scheduler.tasks.values()))


@contextmanager
def coordinator_on(client):
    coordinator = coordinator_for(Settings(enable=("js", "python")), client, shared_sources=False)
    try:
        yield coordinator
    finally:
        coordinator.close(cancel=True)


@pytest.mark.parametrize("on_cluster", [True, False])
def test_jobs_can_be_seeded_and_recorded_but_what_needs_a_client_is_refused(client, tmp_path, on_cluster):
    chosen = derive("[Math.random(), new Date().getFullYear()]", seed=7, now="2030-06-01T00:00:00Z", record=True)
    refused = [
        derive("1", sessionId="session_1"),
        {"op": "open", "language": "js"},
        *({"op": op, "sessionId": "session_1"} for op in ("fork", "dump")),
        {"op": "release", "target": "session_1"},
        {"op": "restore", "dump": ""},
        {"op": "replay", "recording": ""},
        {"op": "resume", "recording": "", "answers": {}},
    ]
    jobs = write_jobs(tmp_path / "jobs", chosen, chosen, *refused)
    if on_cluster:
        run_batch(client, jobs, "out", languages="js")
    else:
        batch(jobs, "--out", "out", *JS)
    first, second, *rest = results(tmp_path / "out")
    assert first["value"] == [second["value"][0], 2030]
    assert ["`serve`" in answer["failure"]["message"] for answer in rest] == [True] * len(refused)
    with Pool(["js"]) as pool:
        assert pool.replay(base64.b64decode(first["recording"])).value == first["value"]


def test_a_chunks_small_jobs_go_in_frames_and_one_that_is_killed_fails_alone(monkeypatch):
    sizes, execute = [], LocalRunner.execute_frame
    monkeypatch.setattr(
        LocalRunner, "execute_frame", lambda *given: sizes.append(len(given[2].jobs)) or execute(*given)
    )
    codes = [SPIN["javascript"] if n == 60 else f"globalThis.n = (globalThis.n ?? 0) + {n}" for n in range(100)]
    jobs = write_jobs(Path("jobs"), *map(derive, codes), derive("throw 1", op="check"))
    with cluster_in_this_process(1) as client:
        counts = run_batch(client, jobs, "out", languages="js", limits=Limits(timeout_ms=300))
    assert [answer.get("value") for answer in results(Path("out"))] == [*range(60), None, *range(61, 100), None]
    assert (counts, max(sizes) > 1) == ({"success": 100, "timed_out": 1}, True)


def test_sources_travel_and_the_submitting_side_stores_the_outputs(client, tmp_path):
    (tmp_path / "file").write_text("from a file", encoding="utf-16")
    with Vault(tmp_path / "vault") as vault:
        stored = vault.store(b"from the vault").output_id
    sources = [{"alias": "a", "path": "file"}, {"alias": "b", "outputId": stored}, {"alias": "c", "text": "inline"}]
    jobs = write_jobs(
        tmp_path / "jobs",
        derive("sources.map(alias => readText(alias)).join()", sources=sources),
        derive("1", sources=[{"path": "missing"}]),
        derive("1", sources=[{"path": "../outside"}]),
        derive("1", "python"),
        derive("1", limits={"timeoutMs": 10**9}),
        {"op": "batch", "steps": [derive("'needle'", persist=False)], "queries": ["needle"]},
    )
    counts = run_batch(client, jobs, "out", languages="js", root=".", encoding="utf-16", vault="vault")
    batch(jobs, "--out", "local", "--root", ".", "--encoding", "utf-16", "--vault", "vault", *JS)
    first, *rest = results(tmp_path / "out")
    assert counts == {"success": 2, "unavailable": 2, "rejected": 2}
    assert rest == results(tmp_path / "local")[1:]
    with Vault(tmp_path / "vault") as vault:
        assert vault.retrieve(first["outputId"]).text == "from a file,from the vault,inline"
        assert {record.lineage.source_ids for record in vault.list() if record.lineage} == {(stored,)}
    assert not sandboxes(client)


def test_files_travel_within_the_limit_on_input_or_are_read_by_the_workers(client, tmp_path):
    (root := tmp_path / "root").mkdir()
    (root / "small").write_bytes(b"\xff\0"), (root / "empty").touch(), (root / "large").write_bytes(b"x" * 999)
    code, limits = "open('out', 'wb').write(open('a', 'rb').read() + open('b', 'rb').read())", {"maxInputBytes": 99}
    jobs = [
        derive(code, "python", files=[{"name": "a", "path": path}, {"name": "b", "text": "!"}], limits=limits)
        for path in ("small", "empty", "../jobs", "large")
    ]
    options = {"languages": "python", "root": "root"}
    run_batch(client, write_jobs(tmp_path / "jobs", *jobs), "sent", **options)
    run_batch(client, "jobs", "shared", **options, shared_sources=True)
    (*sent, too_large), (*shared, large) = results(tmp_path / "sent"), results(tmp_path / "shared")
    assert sent == shared
    assert [sent[0]["files"], sent[1]["files"]] == [[{"name": "out", "base64": "/wAh"}], [{"name": "out", "text": "!"}]]
    assert "leads outside" in sent[2]["failure"]["message"]
    assert ("--shared-sources" in too_large["failure"]["message"], large["value"]) == (True, 1000)


def test_workers_load_the_packages_and_stop_the_batch_if_theirs_differ(client, tmp_path, monkeypatch):
    (tmp_path / "answer.jq").write_text("def answer: 42;")
    jobs = write_jobs(tmp_path / "jobs", *[derive('include "answer"; answer', "jq")] * 3)
    options = {"languages": "jq", "packages": {"jq": [Path("answer.jq")]}}
    assert run_batch(client, jobs, "out", **options) == {"success": 3}
    assert results(tmp_path / "out")[2]["stdout"] == "42\n"

    def edited_meanwhile(settings):
        digest = packages_digest(settings)
        (tmp_path / "answer.jq").write_text("def answer: 43;")
        return digest

    monkeypatch.setattr("sandpool.runners.dask.packages_digest", edited_meanwhile)
    with pytest.raises(UnavailableError, match="differ from the submitter's"):
        run_batch(client, jobs, "other", **options)
    assert lines_in(tmp_path / "other") == 0
    assert not sandboxes(client)


def test_shared_sources_are_read_by_the_workers(client, tmp_path):
    (tmp_path / "own").symlink_to("/proc/self/stat")  # which begins with the id of whichever process reads it
    cluster = ("--scheduler", client.scheduler.address, "--shared-sources")
    assert batch("--js", "parseInt(readText())", "--each", "own", "--out", "out", *cluster).returncode == 0
    assert results(tmp_path / "out")[0]["value"] in client.run(os.getpid).values()


def test_shared_sources_stay_under_the_root_and_out_of_the_vault(client, tmp_path):
    (root := tmp_path / "root").mkdir()
    (root / "file").write_text("inside")
    jobs = write_jobs(tmp_path / "jobs", *(derive("readText()", sources=[{"path": p}]) for p in ("file", "../jobs")))
    run_batch(client, jobs, "out", languages="js", root="root", shared_sources=True)
    inside, outside = results(tmp_path / "out")
    assert (inside["value"], "leads outside" in outside["failure"]["message"]) == ("inside", True)
    with pytest.raises(RejectedError, match="apart from the vault"):
        run_batch(client, jobs, "other", languages="js", root="root", vault="root/vault", shared_sources=True)


def test_a_chunk_of_long_outputs_gives_its_other_jobs_back(client, tmp_path):
    codes = ["''"] * 200 + ["'x'.repeat(900_000)"] * 12
    run_batch(client, write_jobs(tmp_path / "jobs", *map(derive, codes)), "out", languages="js")
    assert [len(answer["value"]) for answer in results(tmp_path / "out")] == [0] * 200 + [900_000] * 12


def test_an_interrupt_kills_the_scripts_on_the_cluster(client, tmp_path):
    jobs, out = write_jobs(tmp_path / "jobs", derive("1"), *[derive(SPIN["javascript"])] * 9), tmp_path / "out"
    flags = ("--scheduler", client.scheduler.address, "--timeout-ms", "100000", *JS)
    with running(jobs, *flags, out=out, lines=1) as process:
        assert sandboxes(client)
        process.terminate()
        assert process.communicate()[1].endswith(b"with --resume\n")
    assert lines_in(out) == 1
    assert not sandboxes(client)
    eventually(lambda: not any(client.processing().values()))


def test_a_worker_that_cannot_run_a_language_stops_the_batch_and_fails_no_job(client, tmp_path):
    jobs = write_jobs(tmp_path / "jobs", derive("1"))
    said = refusal(jobs, "--out", "out", "--scheduler", client.scheduler.address, "--engines", "nowhere", *JS)
    assert "on the Dask worker tcp://127.0.0.1" in said
    assert results(tmp_path / "out") == []


def test_losing_the_scheduler_stops_the_batch_ready_to_resume(tmp_path):
    jobs = write_jobs(tmp_path / "jobs", derive("1"))
    with (
        distributed.LocalCluster(n_workers=0, **LOCAL) as cluster,
        distributed.Client(cluster.scheduler_address, set_as_default=False, timeout=1) as client,
        ThreadPoolExecutor() as threads,
    ):
        ended = threads.submit(run_batch, client, jobs, "out", languages="js")
        eventually(lambda: cluster.scheduler.tasks)
        cluster.close()
        with pytest.raises(UnavailableError, match="the results so far are kept"):
            ended.result()
    assert batch(jobs, "--out", "out", "--resume", *JS).returncode == 0


def test_without_dask_the_message_says_how_to_install_it(tmp_path):
    start = "import sys; sys.modules['distributed'] = None; from sandpool.cli import main; sys.exit(main())"
    arguments = ["batch", write_jobs(tmp_path / "jobs"), "--out", "out", "--scheduler", "unused"]
    ended = subprocess.run([sys.executable, "-c", start, *arguments], capture_output=True, text=True)
    assert (ended.returncode, 'pip install ".[dask]"' in ended.stderr) == (2, True)


def test_killing_the_submitter_and_a_dask_worker_still_gives_the_results_of_an_unbroken_run(doomed_client, tmp_path):
    client = doomed_client
    jobs, out = write_jobs(tmp_path / "jobs", *mixed_jobs(500, 18)), tmp_path / "out"
    batch(jobs, "--out", "unbroken", *JS, "--workers", "12")
    flags = ("--scheduler", client.scheduler.address, "--resume", *JS)
    with running(jobs, *flags, out=out, lines=5):
        pass
    kept, pids = out.read_bytes().rpartition(b"\n")[0], client.run(os.getpid)
    with running(jobs, *flags, out=out, lines=lines_in(out) + 5) as process:
        busy = eventually(lambda: [address for address, tasks in client.processing().items() if tasks])
        os.kill(pids[busy[0]], signal.SIGKILL)
        assert lines_in(out) < 500
        assert b"500 of 500 jobs done" in process.communicate()[1]
    assert out.read_bytes().startswith(kept)
    assert results(out) == results(tmp_path / "unbroken")


def test_the_pool_of_a_submitter_that_died_closes_itself(monkeypatch):
    monkeypatch.setattr("sandpool.runners.dask_worker._IDLE_SECONDS", 0.5)
    before = set(psutil.Process().children())
    with cluster_in_this_process(1) as client:
        chunk = JobChunk("abandoned", Settings(enable=("js",)), [check_job(Job("js", "6 * 7"), Allowance())])
        assert client.submit(run_chunk, chunk, key="chunk").result().outcomes[0].value == b"42"
        eventually(lambda: set(psutil.Process().children()) <= before)


def test_an_adaptive_cluster_grows_for_a_backlog_and_shrinks_after_it(client):
    with coordinator_on(client) as coordinator:  # A first proof is slow, and that alone would make Dask ask for more.
        assert coordinator.run(Derive(Job("python", "1"))).status == "success"
    with local_cluster(0) as adaptive:
        workers, answers = adaptive.cluster.scheduler.workers, []
        adaptive.cluster.adapt(minimum=0, maximum=2, interval="250ms")
        with coordinator_on(adaptive) as coordinator:
            coordinator.run(Derive(Job("python", "1")))
            for _ in range(1000):
                coordinator.start(Derive(Job("python", nap(0.1))), answers.append)
            eventually(lambda: sum(bool(tasks) for tasks in adaptive.processing().values()) == 2)
            assert len(answers) < 500
        eventually(lambda: not tasks_on(adaptive) and not workers)


def test_jobs_that_are_given_back_run_before_the_backlog(tmp_path):
    # The quick jobs make the chunks large, so the chunk that meets the slow job has many to give back.
    naps = [0.01] * 120 + [1.1] + [0.01] * 250
    jobs = write_jobs(tmp_path / "jobs", *(derive(nap(seconds), "python") for seconds in naps))
    with cluster_in_this_process(1) as client:
        run_batch(client, jobs, "out", languages="python")
    began = [float(answer["stdout"]) for answer in results(tmp_path / "out")]
    # Only the few chunks that the Dask worker already had, of at most 25 jobs each, may overtake a job.
    assert max(sum(later < moment for later in began[number:]) for number, moment in enumerate(began)) <= 125


def test_the_sources_on_the_cluster_are_bounded_in_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr("sandpool.runners.dask._MAX_SENT_BYTES", 1000)
    (file := tmp_path / "file").write_text("é" * 500)
    with cluster_in_this_process(0) as client, coordinator_on(client) as coordinator:
        answers = []
        for _ in range(5):
            coordinator.start(Derive(Job("js", "readText().length", input=file)), answers.append)
        eventually(lambda: tasks_on(client))
        time.sleep(0.3)  # This is time for a second chunk to arrive, if one was sent.
        assert tasks_on(client) == 1
        client.cluster.scale(1)
        eventually(lambda: len(answers) == 5)
    assert [answer.value for answer in answers] == [500] * 5


def test_held_back_jobs_are_neither_sent_nor_fetched_and_survive_their_workers_retirement():
    with local_cluster(0) as client, coordinator_on(client) as coordinator:
        values, hold_after = [], coordinator.scheduler.start_no_jobs_after
        for number in range(6):
            coordinator.start(Derive(Job("js", str(number))), lambda result: values.append(result.value))
        eventually(lambda: tasks_on(client) == 2)
        hold_after(-1)
        client.cluster.scale(2)
        eventually(lambda: finished_tasks_on(client) == 2)
        client.wait_for_workers(2)
        assert client.retire_workers([next(address for address, keys in client.has_what().items() if keys)])
        time.sleep(0.3)  # This is time for a chunk to be sent or fetched, if one would be.
        assert (values, tasks_on(client)) == ([], 2)
        hold_after(2)
        eventually(lambda: len(values) == 3)
        time.sleep(0.3)
        assert (sorted(values), tasks_on(client)) == ([0, 1, 2], 0)
        hold_after(math.inf)
        eventually(lambda: len(values) == 6)
    assert sorted(values) == list(range(6))


def test_a_batch_ends_although_later_chunks_fill_every_bound(client, tmp_path, monkeypatch):
    monkeypatch.setattr("sandpool.batch.ordered._MAX_BYTES", 100_000)
    monkeypatch.setattr("sandpool.runners.dask._MAX_SENT_BYTES", 4000)
    monkeypatch.setattr("sandpool.runners.dask._MAX_UNANSWERED_BYTES", 1)
    quick = [derive("print('x' * 5000)", "python")] * 100
    steps = {"op": "batch", "steps": [derive(nap(0.05), "python")] * 20}
    jobs = write_jobs(tmp_path / "jobs", *quick, derive(nap(1.1), "python"), steps, *quick)
    assert run_batch(client, jobs, "out", languages="python") == {"success": 202}
    assert results(tmp_path / "out")[101]["ok"] == 20


def test_a_chunk_that_begins_after_its_batch_has_ended_starts_no_process(client):
    client.run(release, "ended")
    chunk = JobChunk("ended", Settings(enable=("js",)), [check_job(Job("js", "1"), Allowance())])
    with pytest.raises(UnavailableError, match="the batch has already ended"):
        client.submit(run_chunk, chunk, key="late").result()
    assert not sandboxes(client)


def test_fetching_waits_for_the_door_to_take_the_answers_it_has(client, monkeypatch):
    monkeypatch.setattr("sandpool.runners.dask._MAX_UNANSWERED_BYTES", 500_000)
    monkeypatch.setattr("sandpool.runners.dask._MAX_CHUNK_JOBS", 1)
    offered, may_take = [], threading.Event()

    def respond(result):
        offered.append(result.status)
        may_take.wait(30)

    with coordinator_on(client) as coordinator:
        for _ in range(4):
            coordinator.start(Derive(Job("js", "'x'.repeat(900_000)")), respond)
        eventually(lambda: offered and finished_tasks_on(client) == 3)
        time.sleep(0.3)  # This is time for a second chunk to be fetched, if one would be.
        assert len(offered) == 1
        may_take.set()
        eventually(lambda: offered == ["success"] * 4)
