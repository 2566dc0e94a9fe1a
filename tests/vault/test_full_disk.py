"""A vault on a real file system with no free block: a small tmpfs, in a mount namespace that ends with the test."""

import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import os, random, shutil, sys
from contextlib import suppress
from pathlib import Path
from sandpool.model.errors import StorageError
from sandpool.vault import Vault

disk = Path(sys.argv[1])
folder, rng, stored = disk / "vault", random.Random(1), {}

def store(vault, count):
    for _ in range(count):
        data = rng.randbytes(15_000).hex().encode()
        stored[vault.store(data).output_id] = data

def fill():
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    assert shutil.disk_usage(disk).free == 0

def assert_holds(ids):
    with Vault(folder) as vault:
        assert [record.output_id for record in vault.list()] == ids[::-1]
        assert all(vault.retrieve(one).data == stored[one] for one in ids)
        assert vault.search(stored[ids[-1]][:40].decode()).hits[0].output_id == ids[-1]
        assert vault.verify() == ()
"""


@pytest.fixture
def on_a_small_disk(tmp_path, monkeypatch):
    (disk := tmp_path / "disk").mkdir()
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))

    def run(code, size="8m"):
        script = f'mount -t tmpfs -o size={size} none "$0" && "$@"'
        mounted = ["env", "unshare", "--map-root-user", "--mount", "sh", "-c", script, disk]
        if subprocess.run([*mounted, "true"], capture_output=True).returncode:
            pytest.skip("this host allows no mount namespace")
        command = [*mounted, sys.executable, "-c", PRELUDE + textwrap.dedent(code), disk]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert list(temporary.iterdir()) == []

    return run


@pytest.mark.parametrize("free_blocks", [0, 10, 100])
def test_prune_frees_space_on_a_full_disk(on_a_small_disk, free_blocks):
    on_a_small_disk(f"""
        with Vault(folder) as vault:
            store(vault, 40)
        fill()
        os.truncate(disk / "filler", (disk / "filler").stat().st_size - {free_blocks} * 4096)
        with Vault(folder) as vault:
            removed = vault.prune(max_bytes=600_000)
        assert 0 < removed < 40
        assert sum(file.stat().st_size for file in folder.iterdir()) <= 600_000
        assert_holds(list(stored)[removed:])
    """)


@pytest.mark.parametrize("size", ["2m", "7m"])  # on the smaller, everything is still in the write-ahead log
def test_a_vault_that_filled_its_own_disk_prunes_itself_and_stores_again(on_a_small_disk, size):
    code = """
        with Vault(folder) as vault:
            with suppress(StorageError):
                store(vault, 1000)
            assert len(vault.list()) == len(stored) < 1000
            removed = vault.prune(max_bytes=500_000)
            store(vault, 3)
        assert_holds(list(stored)[removed:])
    """
    on_a_small_disk(code, size)


def test_on_a_full_disk_records_can_be_read_and_forgotten_without_a_trace(on_a_small_disk):
    on_a_small_disk("""
        with Vault(folder) as vault:
            store(vault, 10)
        fill()
        assert_holds(list(stored))
        first, *rest = stored
        with Vault(folder) as vault:
            assert vault.forget(first) == 1
            fill()
            vault.reindex()
        assert not any(first.encode() in file.read_bytes() for file in folder.iterdir())
        assert_holds(rest)
    """)


def test_a_vault_that_is_open_elsewhere_is_never_overwritten(on_a_small_disk):
    on_a_small_disk("""
        from sandpool.vault import full_disk
        full_disk._BUSY_SECONDS /= 10
        with Vault(folder) as vault:
            store(vault, 10)
        with Vault(folder) as other, Vault(folder) as vault:
            fill()
            try:
                vault.prune(max_bytes=0)
            except StorageError as error:
                assert "stop the other programs" in str(error), error
            assert len(other.list()) == 10
        assert_holds(list(stored))
    """)


CUT_SHORT = """
        with Vault(folder) as vault:
            store(vault, 10)
        fill()
        first, *rest = stored

        def die_halfway(copy, file):
            file.write(copy.read(100_000))
            file.flush()
            os._exit(9)

        if os.fork() == 0:
            shutil.copyfileobj = die_halfway
            Vault(folder).forget(first)
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 9
"""


@pytest.mark.parametrize("temporary", ["None", "str(disk)"])  # the second is on the full disk too
def test_a_rewrite_that_is_killed_is_finished_when_the_vault_is_next_opened(on_a_small_disk, temporary):
    on_a_small_disk(f"""
        import tempfile
        tempfile.tempdir = {temporary}
        {CUT_SHORT}
        rescue = (folder / "rescue").readlink()
        assert_holds(rest)
        assert not rescue.exists()
    """)


def test_a_half_written_vault_whose_safety_copy_is_gone_is_not_opened(on_a_small_disk):
    on_a_small_disk(f"""
        import pytest
        {CUT_SHORT}
        (folder / "rescue").readlink().unlink()
        with pytest.raises(StorageError, match="was cut short"):
            Vault(folder).list()
    """)


def test_with_no_room_for_a_safety_copy_nothing_is_overwritten(on_a_small_disk):
    on_a_small_disk("""
        import pytest, tempfile
        from sandpool.vault import overwrite
        tempfile.tempdir = overwrite._SHARED_MEMORY = str(disk)
        with Vault(folder) as vault:
            store(vault, 10)
        fill()
        with pytest.raises(StorageError, match="set TMPDIR"), Vault(folder) as vault:
            vault.forget(next(iter(stored)))
        assert_holds(list(stored))
    """)
