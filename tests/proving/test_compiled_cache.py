"""The one-time compile, and a cache in any state."""

import fcntl
import os
import pty
import select
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil
import pytest

from sandpool import Limits, Pool
from sandpool_workers.process import cache_folder
from tests.drivers import SANDPOOL, cli, eventually
from tests.pool.processes import assert_works, idle_workers

DERIVE = ("derive", "--jq", "6 * 7", "--no-stdin")


def compiled(cache):
    (path,) = cache.glob("jq-*.cwasm")
    return path


def stamps(folder):
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.iterdir()}


@contextmanager
def slow_compile(cache):
    """Stands for another process that is compiling jq, for as long as we like, and then leaves it in the cache."""
    path = compiled(cache)
    aside = path.rename(cache.parent / path.name)
    with path.with_suffix(".lock").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        yield
        aside.rename(path)


def test_after_sandpool_proofs_a_start_neither_compiles_nor_proves(cache):
    before = stamps(cache)
    assert cli(*DERIVE, "--cache", cache).stdout == b"42\n"
    assert stamps(cache) == before
    assert not any(b"6 * 7" in path.read_bytes() for path in cache.iterdir())


def _flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "one bit": _flip_a_bit,
    "stale": lambda path: cache_folder.write(path, b"whole, but not of this wasmtime"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_compiled_engine_that_cannot_be_trusted_is_replaced(cache, damage):
    DAMAGE[damage](path := compiled(cache))
    damaged = stamps(cache)[path.name]
    with Pool("jq", cache=cache) as pool:
        assert_works(pool)
    assert stamps(cache)[path.name] != damaged
    assert cache_folder.intact(path)


def test_nothing_cut_short_or_open_to_others_is_read(tmp_path):
    cache_folder.write(path := tmp_path / "cache" / "entry", b"content")
    assert cache_folder.read(path) == b"content"
    path.chmod(0o666)
    assert (cache_folder.intact(path), cache_folder.read(path)) == (False, None)
    path.chmod(0o644)
    path.parent.chmod(0o777)
    assert cache_folder.read(path) is None
    cache_folder.write(path.with_name("other"), b"content")
    assert list(path.parent.iterdir()) == [path]
    path.parent.chmod(0o700)
    for size in reversed(range(path.stat().st_size)):
        os.truncate(path, size)
        assert cache_folder.read(path) is None


def test_a_pool_recovers_when_its_compiled_engine_is_damaged_under_it(cache):
    with Pool("jq", cache=cache) as pool:
        assert_works(pool)
        idle_workers(pool)
        os.truncate(compiled(cache), 0)
        eventually(lambda: pool.run("jq", "1").status == "success", 60)


def test_a_read_only_cache_is_used_as_it_is(cache):
    before = stamps(cache)[compiled(cache).name]
    cache.chmod(0o555)
    try:
        assert cli(*DERIVE, "--cache", cache).stdout == b"42\n"
    finally:
        cache.chmod(0o700)
    assert stamps(cache)[compiled(cache).name] == before


def test_a_cache_that_cannot_be_made_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    done = cli(*DERIVE, "--cache", tmp_path / "file" / "cache")
    assert (done.stdout, done.stderr) == (b"42\n", b"")


def test_two_first_starts_at_once_both_work_and_leave_one_whole_cache(tmp_path):
    with ThreadPoolExecutor(2) as starters:
        runs = list(starters.map(lambda _: cli(*DERIVE, "--cache", tmp_path), range(2)))
    assert [(done.stdout, done.stderr) for done in runs] == [(b"42\n", b"")] * 2
    assert {path.suffix for path in tmp_path.iterdir()} == {".cwasm", ".lock", ".passed"}
    assert cache_folder.intact(compiled(tmp_path))


def test_a_compile_holds_up_no_other_language_and_is_charged_to_no_timeout(cache_with_javascript):
    with Pool("js,jq", workers=1, cache=cache_with_javascript) as pool:
        with slow_compile(cache_with_javascript):
            waiting = pool.submit("jq", "1", limits=Limits(timeout_ms=1000))
            dropped = pool.submit("jq", "2")
            assert pool.run("js", "await new Promise(done => setTimeout(done, 1100)); 3").value == 3
            assert dropped.cancel()
            assert not waiting.done()
        assert waiting.result().check().values == [1]
        assert waiting.result().queue_ms > 1000


def test_a_compiler_that_is_killed_fails_no_job(cache):
    before = set(psutil.Process().children())

    def compilers():
        children = [child for server in set(psutil.Process().children()) - before for child in server.children()]
        with suppress(psutil.NoSuchProcess):
            return [child for child in children if child.nice() > psutil.Process().nice()]

    with Pool("jq", cache=cache) as pool:
        with slow_compile(cache):
            future = pool.submit("jq", "1")
            eventually(compilers)[0].kill()
        assert future.result().check().values == [1]


def test_a_long_compile_shows_progress_on_a_terminal_and_nowhere_else(cache):
    screen, terminal = pty.openpty()
    command, shown = [*SANDPOOL, *DERIVE, "--cache", cache], b""
    try:
        with slow_compile(cache):
            piped = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
            watched = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal)
            while shown.count(b"compiling the jq engine") < 2 and select.select([screen], [], [], 60)[0]:
                shown += os.read(screen, 1000)
        assert (watched.communicate()[0], piped.communicate()) == (b"42\n", (b"42\n", b""))
        assert b"sandpool: compiling the jq engine, once for this machine" in shown
        assert os.read(screen, 1 << 16).endswith(b"\r\x1b[K")
    finally:
        os.close(screen)
        os.close(terminal)
