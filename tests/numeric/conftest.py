"""These tests need the wheel sandpool-numpy, so only `make test-numpy` runs them."""

import pytest

from sandpool import Limits, Pool


@pytest.fixture(scope="session")
def pool(private_folders):
    """A warm pool with NumPy, pandas and openpyxl, for tests that do not harm it."""
    packages = {"python": ["pandas", "openpyxl"]}
    with Pool("python", packages=packages, workers=1, limits=Limits(timeout_ms=60_000)) as shared:
        yield shared
