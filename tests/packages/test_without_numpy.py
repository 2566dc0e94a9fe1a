"""What happens when NumPy or pandas is wanted, and the wheel that holds them is absent or does not fit."""

import importlib.metadata

import pytest

from sandpool import Pool, RejectedError


def install(folder, name, version, requires=""):
    (about := folder / f"{name}-{version}.dist-info").mkdir()
    (about / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n{requires}")


@pytest.mark.skipif(any(importlib.metadata.distributions(name="sandpool-numpy")), reason="the wheel is installed")
@pytest.mark.parametrize("name", ["numpy", "Pandas>=2"])
def test_naming_one_says_how_to_get_the_wheel(name):
    with pytest.raises(RejectedError, match="sandpool-numpy, which is not installed; run `make numpy`") as caught:
        Pool("python", packages={"python": [name]})
    assert caught.value.failure.reason == "package_unusable"


def test_a_wheel_of_another_version_is_refused(tmp_path, monkeypatch):
    install(tmp_path, "sandpool_numpy", "0.0.1")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(RejectedError, match=r"but sandpool-numpy is 0\.0\.1; run `make numpy`"):
        Pool("python", packages={"python": ["pandas"]})


def test_a_package_that_depends_on_one_says_to_name_it(tmp_path, monkeypatch):
    install(tmp_path, "forecasts", "1.0", "Requires-Dist: pandas")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(RejectedError, match=r'pandas, which forecasts depends on, .* add "pandas" to the packages'):
        Pool("python", packages={"python": ["forecasts"]})


def test_a_script_that_imports_one_is_told_what_the_owner_must_do(pool):
    message = pool.run("python", "import pandas as pd").failure.message
    assert "sandpool-numpy" in message
    assert "--package python:pandas" in message
