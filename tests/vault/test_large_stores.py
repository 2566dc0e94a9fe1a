"""A large store commits in parts. These tests act between two parts, from within a read of the store's own source."""

import io
import random
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest

from sandpool.model.errors import StorageError
from sandpool.vault import Vault, large_store, turns
from sandpool.vault.database import FILE_NAME
from tests.vault.tampering import numbered
from tests.vault.test_durability import start_writer

DATA = numbered(9000)


@pytest.fixture(autouse=True)
def short_turns(monkeypatch):
    monkeypatch.setattr(large_store, "READ_AHEAD_CHUNKS", 3)


def count(vault, rows):
    with closing(sqlite3.connect(vault.directory / FILE_NAME)) as db:
        return db.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]


def draft_chunks(vault):
    return count(vault, "chunks WHERE content NOT IN (SELECT content FROM streams)")


class Interrupted(io.BytesIO):
    """A source that calls `action` once, when part of it has been committed."""

    def __init__(self, vault, action):
        super().__init__(DATA)
        self.vault, self.action = vault, action

    def read(self, size):
        if self.action and draft_chunks(self.vault):
            action, self.action = self.action, None
            action()
        return super().read(size)


def store_interrupted(vault, action):
    source = Interrupted(vault, action)
    output_id = vault.store(source).output_id
    assert source.action is None
    return output_id


def assert_no_draft(vault):
    assert count(vault, "contents WHERE key NOT IN (SELECT content FROM streams)") == draft_chunks(vault) == 0
    assert (vault.verify(), list(vault.directory.glob("draft-*"))) == ((), [])


def assert_whole(vault, output_id):
    assert vault.retrieve(output_id).data == DATA
    for line in range(1, 9001, 500):
        assert [hit.line for hit in vault.search(f"line {line} of", output_id=output_id).hits] == [line]
    assert_no_draft(vault)


def kill_a_store(vault):
    code = """
import os, signal, sys
from tests.vault.test_large_stores import Vault, large_store, store_interrupted
large_store.READ_AHEAD_CHUNKS = 3
store_interrupted(Vault(sys.argv[1]), lambda: os.kill(os.getpid(), signal.SIGKILL))
"""
    assert subprocess.run([sys.executable, "-c", code, vault.directory]).returncode == -signal.SIGKILL
    assert draft_chunks(vault)


def test_another_process_stores_in_the_middle_of_a_large_store(vault):
    output_id = store_interrupted(vault, lambda: start_writer(vault.directory, 2).communicate())
    assert [record.output_id == output_id for record in vault.list()] == [True, False, False]
    assert_whole(vault, output_id)


def test_a_writer_that_polls_slowly_gets_in_between_the_turns_of_two_long_writers(vault):
    stop, working = threading.Event(), threading.Event()

    def hold_the_lock(db, deadline):
        working.set()
        return stop.wait(turns.TURN_SECONDS)

    def work_until_stopped():
        with Vault(vault.directory) as own:
            while not turns.take_turn(own._writer, hold_the_lock):
                pass

    with ThreadPoolExecutor(2) as threads, closing(sqlite3.connect(vault.directory / FILE_NAME, timeout=5)) as db:
        running = [threads.submit(work_until_stopped) for _ in range(2)]
        try:
            for _ in range(3):
                working.clear()
                assert working.wait(30)
                db.executescript("BEGIN IMMEDIATE; COMMIT")
        finally:
            stop.set()
        assert [future.result() for future in running] == [None, None]


def test_half_written_content_is_seen_by_nothing(vault):
    kept = vault.store("outlines").output_id

    def look():
        for query in ("line", "li"):
            assert [hit.output_id for hit in vault.search(query, limit=1).hits] == [kept]
        assert (len(vault.list()), vault.stats().content_bytes, vault.verify()) == (1, 8, ())

    assert_whole(vault, store_interrupted(vault, look))


@pytest.mark.parametrize("upkeep", ["forget", "prune", "reindex"])
def test_upkeep_in_the_middle_of_a_store_takes_nothing_from_it(vault, upkeep):
    old = vault.store("old").output_id
    with Vault(vault.directory) as other:
        actions = {
            "forget": lambda: other.forget(old),
            "prune": lambda: other.prune(older_than=timedelta(0)),
            "reindex": other.reindex,
        }
        assert_whole(vault, store_interrupted(vault, actions[upkeep]))


def test_a_duplicate_that_is_forgotten_in_the_middle_of_a_store_is_written_again(vault):
    shared = numbered(6000, "shared")
    old = vault.store(shared).output_id
    output_id = vault.store(shared, stderr=Interrupted(vault, lambda: vault.forget(old))).output_id
    assert (vault.retrieve(output_id, "combined").data, len(vault.list())) == (shared + DATA, 1)
    assert_no_draft(vault)


def test_equal_content_that_is_stored_twice_at_once_is_kept_once(vault):
    output_id = store_interrupted(vault, lambda: vault.store(DATA, stderr=DATA))
    assert (vault.stats().records, vault.stats().content_bytes) == (2, len(DATA))
    assert_whole(vault, output_id)


def test_a_store_whose_draft_was_removed_fails(vault):
    def remove_the_draft():
        next(vault.directory.glob("draft-*")).unlink()
        vault.reindex()

    with pytest.raises(StorageError, match="store it again"):
        store_interrupted(vault, remove_the_draft)
    assert vault.list() == ()


def test_a_source_that_changes_midway_leaves_nothing(vault):
    source = Interrupted(vault, lambda: source.truncate(len(DATA) - 1))
    with pytest.raises(StorageError, match="changed"):
        vault.store(source)
    assert_no_draft(vault)


def test_a_store_that_passes_the_quota_midway_gives_all_its_room_back(tmp_path):
    with Vault(tmp_path, max_bytes=300_000) as vault:
        vault.store("kept")
        before = vault.stats().disk_bytes
        with pytest.raises(StorageError, match="vault prune"):
            vault.store(DATA[:100_000] + noise(190_000))
        assert vault.stats().disk_bytes <= before + 4096
        assert_no_draft(vault)


def noise(size):
    return bytes(random.Random(1).choices(range(32, 127), k=size))


@pytest.mark.parametrize("successor", ["prune", "large store", "small store that needs the room"])
def test_what_a_killed_store_left_is_removed_and_costs_no_record(vault, successor):
    kept = vault.store("kept").output_id
    room = vault.stats().disk_bytes + 4096
    kill_a_store(vault)
    assert (vault.stats().disk_bytes > room, vault.verify()) == (True, ())
    if successor == "prune":
        assert vault.prune(max_bytes=room) == 0
    elif successor == "large store":
        assert_whole(vault, vault.store(DATA).output_id)
    else:
        with Vault(vault.directory, max_bytes=room) as tight:
            tight.store("small")
    assert vault.retrieve(kept).text == "kept"
    assert_no_draft(vault)


def test_no_record_is_pruned_to_make_room_for_a_store_that_then_fails(vault, monkeypatch):
    vault.store("kept")
    room, pruning, waiting = vault.stats().disk_bytes + 4096, [], threading.Event()
    wait = vault._wait_for_large_stores
    monkeypatch.setattr(vault, "_wait_for_large_stores", lambda until: (waiting.set(), wait(until)))

    def prune_and_fail():
        pruning.append(threads.submit(vault.prune, max_bytes=room))
        assert waiting.wait(30)
        raise OSError("the source is gone")

    with ThreadPoolExecutor(1) as threads, pytest.raises(StorageError, match="source is gone"):
        store_interrupted(vault, prune_and_fail)
    assert (pruning[0].result(), len(vault.list())) == (0, 1)
