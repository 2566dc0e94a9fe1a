import pytest

from sandpool import Pool
from tests.pool.processes import Sabotage


@pytest.fixture(scope="session", autouse=True)
def proven_already(private_folders):
    """So that the only processes that a test meets are its own pool's, and none of the compiler's or the proofs'."""
    with Pool("all") as pool:
        assert pool.status()["unavailableLanguages"] == {}


@pytest.fixture
def sabotage(tmp_path, monkeypatch):
    return Sabotage(tmp_path / "plan", monkeypatch)
