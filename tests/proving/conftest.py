import os
import shutil
from pathlib import Path

import pytest

from sandpool import Pool
from sandpool.gate import passes
from tests.drivers import cli


@pytest.fixture(scope="session")
def prepared(private_folders, tmp_path_factory):
    """A cache that `sandpool proofs` has filled for jq alone, which compiles quickly."""
    folder = tmp_path_factory.mktemp("prepared")
    assert cli("proofs", "--language", "jq", "--cache", folder).returncode == 0
    return folder


@pytest.fixture
def cache(prepared, tmp_path, monkeypatch):
    """A copy of it, to do harm to."""
    monkeypatch.setattr(passes, "_passed", set())
    return Path(shutil.copytree(prepared, tmp_path / "cache"))


@pytest.fixture
def cache_with_javascript(cache):
    with Pool("js") as pool:
        pool.status()
    for path in Path(os.environ["SANDPOOL_CACHE"]).glob("javascript-*"):
        shutil.copy(path, cache)
    return cache
