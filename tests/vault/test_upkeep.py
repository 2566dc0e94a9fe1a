import random
import subprocess
import zlib
from datetime import timedelta

import pytest

from sandpool.model.errors import RejectedError, StorageError, UnavailableError
from sandpool.vault import Vault
from tests.vault.tampering import numbered, run_sql


def files_of(vault: Vault) -> bytes:
    # Read by another process: closing these files here would drop the open vault's locks.
    return subprocess.run(["cat", *vault.directory.iterdir()], capture_output=True, check=True).stdout


def test_a_forgotten_output_leaves_no_trace_in_any_file_of_an_open_vault(vault: Vault) -> None:
    secret = "𠀋𡈽𡌛".encode()
    secret_id = [vault.store(secret if n == 150 else f"output {n}") for n in range(300)][150].output_id
    traces = [secret_id.encode(), zlib.compress(secret), secret[4:]]
    assert all(trace in files_of(vault) for trace in traces)
    assert vault.forget(secret_id) == 1
    assert not any(trace in files_of(vault) for trace in traces)
    assert (vault.search(secret.decode()).hits, vault.verify(), vault.stats().records) == ((), (), 299)


def test_forgetting_one_record_never_harms_its_duplicates(vault: Vault) -> None:
    data = numbered(3000)
    first, second = vault.store(data).output_id, vault.store("other", stderr=data).output_id
    vault.forget(first)
    assert vault.retrieve(second, "stderr").data == data
    assert [hit.output_id for hit in vault.search("line 2999 ").hits] == [second]
    vault.forget(second)
    assert vault.stats().content_bytes == 0


def test_one_unknown_id_stops_the_whole_forget(vault: Vault) -> None:
    kept = vault.store("kept").output_id
    with pytest.raises(UnavailableError, match="unknown"):
        vault.forget([kept, "ffout_" + "0" * 24])
    assert vault.retrieve(kept).text == "kept"


def test_pruning_by_age_removes_only_what_is_older(vault: Vault) -> None:
    old, new = vault.store("same").output_id, vault.store("same").output_id
    run_sql(vault.directory, f"UPDATE records SET created_ms = created_ms - 2 * 86400000 WHERE id = '{old}'")
    assert [vault.prune(older_than=timedelta(days=days)) for days in (3, 1)] == [0, 1]
    assert [record.output_id for record in vault.list()] == [new]
    assert vault.retrieve(new).text == "same"


def test_pruning_by_size_removes_the_oldest_and_few_more_than_it_must(vault: Vault) -> None:
    rng = random.Random(2)
    ids = [vault.store(rng.randbytes(10_000)).output_id for _ in range(40)]
    removed = vault.prune(max_bytes=200_000)
    assert [record.output_id for record in vault.list()] == ids[removed:][::-1]
    assert 170_000 < (vault.directory / "vault.sqlite3").stat().st_size <= 200_000
    assert vault.prune(max_bytes=0) == 40 - removed


def test_pruning_needs_to_be_told_what_to_remove(vault: Vault) -> None:
    with pytest.raises(RejectedError, match="--older-than"):
        vault.prune()


@pytest.mark.parametrize(
    "harm",
    [
        "UPDATE chunks SET data = substr(data, 1, 40) WHERE key = 2",
        "DELETE FROM chunks WHERE key = 2",
        "DELETE FROM chunks WHERE key = 1",
    ],
)
def test_damage_is_reported_never_served_and_can_be_forgotten(vault: Vault, harm: str) -> None:
    data = numbered(4000)
    harmed, sound = vault.store(data).output_id, vault.store("sound output").output_id
    run_sql(vault.directory, harm)
    (problem,) = vault.verify()
    assert harmed in problem
    with pytest.raises(StorageError, match="damaged"):
        vault.retrieve(harmed)
    assert vault.retrieve(vault.store(data).output_id).data == data
    vault.forget(harmed)
    assert vault.verify() == ()
    assert vault.search("sound").hits[0].output_id == sound


@pytest.mark.parametrize(
    "harm",
    [
        "INSERT INTO trigrams (trigrams) VALUES ('delete-all')",
        "UPDATE trigrams_data SET block = x'ffffffffffff' WHERE id > 10",
        "UPDATE trigrams_data SET block = x'ffffffffffff'",
        "DROP TABLE trigrams",
    ],
)
def test_a_lost_index_is_noticed_and_rebuilt_from_the_records(vault: Vault, harm: str) -> None:
    vault.store(numbered(2000))
    before = vault.search("line 1999 ")
    vault.close()
    run_sql(vault.directory, harm)
    with Vault(vault.directory) as reopened:
        (problem,) = reopened.verify()
        assert "reindex" in problem
        reopened.reindex()
        assert (reopened.verify(), reopened.search("line 1999 ")) == ((), before)
