"""Splits long work into short write transactions, with pauses in which other writers get the lock.

SQLite keeps no queue of writers. One that finds the database locked sleeps and tries again, at intervals that grow to
100 ms (`sqliteDefaultBusyCallback` in its main.c). Committing often is therefore not enough: the lock must stay free
for longer than that interval, or the waiting writer may never find it free.
"""

import os
import time
from collections.abc import Callable
from sqlite3 import Connection

from sandpool.vault.database import BUSY_SECONDS, Database
from sandpool.vault.faults import busy
from sandpool.vault.lock_files import open_lock_file, try_lock

TURN_SECONDS = 0.25
_PAUSE_SECONDS = 0.12
_POLL_SECONDS = 0.005


def take_turn(database: Database, work: Callable[[Connection, float], bool]) -> bool:
    """Run `work` in one write transaction, and return its result, which says whether it has finished.

    `work` is given the time, by `time.monotonic`, at which to stop. If it has not finished, a pause follows. All long
    writers observe the same pause, or one would fill the gap that another leaves. They share it through a lock file,
    whose modification time says when the next turn may begin.
    """
    with open_lock_file(database.directory / "turn.lock") as turn:
        give_up_at = time.monotonic() + BUSY_SECONDS
        while not try_lock(turn):
            if time.monotonic() > give_up_at:
                raise busy(database.directory)
            time.sleep(_POLL_SECONDS)
        if (pause := os.fstat(turn).st_mtime - time.time()) > 0:
            time.sleep(min(pause, _PAUSE_SECONDS))  # The clock may have been set back.
        with database.transaction(write=True) as db:
            if work(db, time.monotonic() + TURN_SECONDS):
                return True
        next_turn = time.time() + _PAUSE_SECONDS
        os.utime(turn, (next_turn, next_turn))
    time.sleep(2 * _POLL_SECONDS)  # This lets another long writer take the next turn.
    return False
