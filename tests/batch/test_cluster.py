"""The same batches on a real Dask cluster, on this machine's loopback address."""

import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest

from sandpool import Job, RejectedError, UnavailableError
from sandpool.cluster import run_batch
from sandpool.model.checked_job import check_job
from sandpool.model.limits import Allowance
from sandpool.model.settings import Settings
from sandpool.runners.dask_worker import Chunk, run_chunk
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
    batch(jobs, "--out", "unbroken", *JS)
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
    with local_cluster(1, processes=False, protocol="tcp://") as client:
        chunk = Chunk("abandoned", Settings(enable=("js",)), [check_job(Job("js", "6 * 7"), Allowance())])
        assert client.submit(run_chunk, chunk, key="chunk").result().outcomes[0].value == b"42"
        eventually(lambda: set(psutil.Process().children()) <= before)
