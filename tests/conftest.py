"""Every test runs with a private cache, no settings from the environment, and a check that it leaked nothing."""

import gc
import os
import signal
import time

import psutil
import pytest
from hypothesis import settings

from sandpool import Limits, Pool

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# `make test-frameworks` and `make test-numpy` name these folders, after installing what they need.
collect_ignore = ["frameworks", "numeric"]

_lasting = set()  # the fork servers of the shared pool


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """All of a run's processes share one cache, since compiling CPython takes a while. SANDPOOL_TEST_CACHE keeps it."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    cache = os.environ.get("SANDPOOL_TEST_CACHE") or str(shared / "engine-cache")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("SANDPOOL_")]:
            patch.delenv(name)
        # With this set, each of the hundreds of commands that the tests start would compile sandpool's source again.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        patch.setenv("SANDPOOL_CACHE", cache)
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session")
def pool(private_folders):
    """A warm pool of every language, for tests that do not harm it."""
    before = set(psutil.Process().children())
    ceiling = Limits(timeout_ms=60_000, max_output_bytes=64 << 20, max_memory_bytes=1 << 30, tool_timeout_ms=60_000)
    with Pool("all", workers=2, limits=Limits(timeout_ms=20_000), max_limits=ceiling) as shared:
        assert shared.status()["unavailableLanguages"] == {}
        _lasting.update(set(psutil.Process().children()) - before)
        yield shared


def _leaks(before, descriptors):
    me = psutil.Process()
    # Most tests start no process, and listing every id is far quicker than asking each process for its parent.
    new = set(psutil.pids()) - before
    started = {child for child in me.children() if child.pid in new} if new else set()
    # The standard library's resource tracker, which Dask starts, lasts as long as the interpreter by design.
    left = [p for p in started - _lasting if "resource_tracker" not in " ".join(_command(p))]
    return left, max(0, me.num_fds() - descriptors)


def _command(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


@pytest.fixture(autouse=True)
def nothing_leaks(request, private_folders):
    """Descriptors are not counted where the shared pool may have grown, or a library keeps some for good."""
    before, descriptors = set(psutil.pids()), psutil.Process().num_fds()
    yield
    counted = "pool" not in request.fixturenames and not request.node.get_closest_marker("keeps_descriptors")
    give_up = time.monotonic() + 3
    while (found := _leaks(before, descriptors))[0] or (counted and found[1]):
        assert time.monotonic() < give_up, f"left behind: processes {found[0]}, and {found[1]} descriptors"
        gc.collect()
        time.sleep(0.02)
