import base64
import multiprocessing
import random
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import pytest

from sandpool.model.errors import SandpoolError, StorageError
from sandpool.vault import Lineage, Vault
from sandpool.vault.database import FILE_NAME
from tests.vault.tampering import numbered, run_sql

HERE = Path(__file__).parent


def start_writer(folder: Path, count: int) -> subprocess.Popen[str]:
    return subprocess.Popen([sys.executable, HERE / "writer.py", folder, str(count)], stdout=subprocess.PIPE, text=True)


def assert_whole(vault: Vault, ids: list[str]) -> None:
    assert [vault.retrieve(one).text for one in ids] == [f"output {n}\n" * 300 for n in range(len(ids))]


def test_what_was_acknowledged_survives_sigkill(tmp_path: Path) -> None:
    with start_writer(tmp_path, 100_000) as writer:
        assert writer.stdout
        ids = [writer.stdout.readline().strip() for _ in range(150)]
        writer.kill()
        ids += writer.stdout.read().split()
    with Vault(tmp_path) as vault:
        assert_whole(vault, ids)
        assert vault.verify() == ()


def test_several_processes_can_create_and_write_one_vault_at_once(tmp_path: Path) -> None:
    writers = [start_writer(tmp_path / "new", 40) for _ in range(4)]
    written = [writer.communicate()[0].split() for writer in writers]
    with Vault(tmp_path / "new") as vault:
        for ids in written:
            assert_whole(vault, ids)
        assert (vault.stats().records, vault.verify()) == (160, ())


def test_threads_can_share_a_vault(vault: Vault) -> None:
    def round_trip(n: int) -> str:
        output_id = vault.store(f"thread job {n}.").output_id
        if n % 20 == 0:
            vault.forget(vault.store("passing through").output_id)
        assert vault.search(f"job {n}.").hits[0].output_id == output_id
        return vault.retrieve(output_id).text

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(round_trip, range(100))) == [f"thread job {n}." for n in range(100)]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.keeps_descriptors  # multiprocessing keeps the barrier's arena
def test_a_forked_child_can_go_on_writing_after_its_parent_closes(vault: Vault) -> None:
    vault.store("step 1, before the fork")
    context = multiprocessing.get_context("fork")
    turn = context.Barrier(2, timeout=30)

    def child() -> None:
        vault.store("step 2, in the child")
        turn.wait()
        turn.wait()
        vault.store("step 4, in the child")

    process = context.Process(target=child)
    process.start()
    turn.wait()
    vault.store("step 3, in the parent")
    vault.close()
    turn.wait()
    process.join()
    process.close()
    with Vault(vault.directory) as reopened:
        assert [hit.text[:6] for hit in reopened.search("step").hits] == ["step 4", "step 3", "step 2", "step 1"]
        assert reopened.verify() == ()


def test_the_quota_refuses_what_would_pass_it_and_loses_nothing(tmp_path: Path) -> None:
    rng, kept = random.Random(3), dict[str, str]()
    with Vault(tmp_path, max_bytes=200_000) as vault:
        with pytest.raises(StorageError, match="--max-vault-bytes"):
            vault.store(b"x" * 200_001)
        with pytest.raises(StorageError, match="vault prune") as raised:
            for _ in range(50):
                text = rng.randbytes(8000).hex()
                kept[vault.store(text).output_id] = text
        assert (raised.value.failure.kind, raised.value.failure.reason) == ("storage_failure", "quota_exceeded")
        assert {record.output_id: vault.retrieve(record.output_id).text for record in vault.list()} == kept
        assert 100_000 < vault.stats().disk_bytes <= 200_000
        vault.prune(max_bytes=100_000)
        assert vault.retrieve(vault.store(text).output_id).text == text


def test_the_quota_counts_the_index_of_the_record_being_stored(tmp_path: Path) -> None:
    with Vault(tmp_path, max_bytes=60_000) as vault, pytest.raises(StorageError, match="vault prune"):
        vault.store(base64.b64encode(random.Random(3).randbytes(20_000)))


def test_a_full_database_is_a_storage_failure_and_loses_nothing(vault: Vault) -> None:
    kept = vault.store("kept").output_id
    with vault._writer.connection() as db:
        db.execute("PRAGMA max_page_count = 60")  # SQLite then fails exactly as it does on a full disk
    with pytest.raises(StorageError) as raised:
        vault.store(random.Random(4).randbytes(200_000))
    assert raised.value.failure.reason == "disk_full"
    assert ([record.output_id for record in vault.list()], vault.verify()) == ([kept], ())


def test_only_its_owner_can_read_a_vault(vault: Vault) -> None:
    vault.store("private")
    assert {stat.S_IMODE(file.stat().st_mode) for file in vault.directory.iterdir()} == {0o600}
    assert stat.S_IMODE(vault.directory.stat().st_mode) == 0o700


def test_a_folder_that_anyone_can_write_to_is_refused(tmp_path: Path) -> None:
    tmp_path.chmod(0o777)
    with pytest.raises(StorageError, match="anyone can write"):
        Vault(tmp_path)
    assert not any(tmp_path.iterdir())


def test_a_file_where_the_folder_should_be_is_a_storage_failure(tmp_path: Path) -> None:
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match="Not a directory"):
        Vault(tmp_path / "file")


@pytest.mark.parametrize(
    ("change", "reason"), [("PRAGMA user_version = 2", "newer_format"), ("PRAGMA application_id = 7", "not_a_vault")]
)
def test_a_file_that_this_release_does_not_know_is_refused_unaltered(vault: Vault, change: str, reason: str) -> None:
    vault.close()
    run_sql(vault.directory, f"PRAGMA journal_mode = DELETE; {change}")
    before = (vault.directory / FILE_NAME).read_bytes()
    with pytest.raises(StorageError) as raised:
        Vault(vault.directory)
    assert raised.value.failure.reason == reason
    assert [file.read_bytes() for file in vault.directory.iterdir()] == [before]


def test_a_vault_that_is_upgraded_while_open_is_no_longer_written(vault: Vault) -> None:
    run_sql(vault.directory, "PRAGMA user_version = 2")
    with pytest.raises(StorageError, match="upgrade sandpool"):
        vault.store("text")


def test_a_scribbled_file_raises_only_sandpool_errors(vault: Vault) -> None:
    output_id = vault.store(numbered(2000)).output_id
    vault.close()
    path, rng, noticed = vault.directory / FILE_NAME, random.Random(6), 0
    sound = path.read_bytes()
    for at in range(0, len(sound), 700):
        path.write_bytes(sound[:at] + rng.randbytes(400) + sound[at + 400 :])
        try:
            with Vault(vault.directory) as scribbled:
                assert scribbled.retrieve(output_id).data == numbered(2000)
                scribbled.search("line 7")
                scribbled.list()
                noticed += bool(scribbled.verify())
        except SandpoolError:
            noticed += 1
    assert noticed > 10


def test_a_vault_of_format_1_opens_whole(tmp_path: Path) -> None:
    """The fixture is never regenerated: every release must read what the first one wrote."""
    shutil.copy(HERE / "fixtures" / "format-1.sqlite3", tmp_path / FILE_NAME)
    log = numbered(3000) + b"x" * 40_000 + b" far needle"
    with Vault(tmp_path) as vault:
        small, derived, binary, copy, captured = vault.list()
        assert vault.verify() == ()
        assert (captured.producer, captured.exit_code) == ("capture:make", 2)
        assert captured.created.date() == date(2026, 12, 25)
        assert vault.retrieve(captured.output_id, "combined").data == log + "\néchec\r\n".encode()
        assert vault.retrieve(copy.output_id, lines="2999").text == "line 2999 of a long output\n"
        assert vault.retrieve(binary.output_id).data == b"\xff\xfe\0"
        assert vault.retrieve(derived.output_id).data == b'{"n":42}'
        assert derived.lineage == Lineage((captured.output_id,), "sha256_" + "a" * 64, "sha256_" + "b" * 64)
        assert (small.recoverability, small.size) == ("metadata_only", 2)
        assert [hit.line for hit in vault.search("FAR NEEDLE").hits] == [3001, 3001]
        before = vault.stats().content_bytes
        assert vault.forget([captured.output_id, copy.output_id]) == 2
        assert (vault.stats().content_bytes, vault.verify()) == (before - len(log) - 8, ())
