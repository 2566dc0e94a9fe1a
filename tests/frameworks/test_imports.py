"""A program pays only for the framework that it uses."""

import subprocess
import sys

import pytest

FRAMEWORKS = {"dspy", "langchain_core", "pydantic_ai", "smolagents"}


def frameworks_loaded_by(code):
    done = subprocess.run(
        [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"], capture_output=True, text=True, check=True
    )
    return FRAMEWORKS & set(done.stdout.split())


def test_sandpool_imports_no_framework_though_all_are_installed():
    assert frameworks_loaded_by("from sandpool import *; import sandpool.integrations") == set()


@pytest.mark.parametrize("adapter", ["dspy", "langchain", "pydantic_ai", "smolagents"])
def test_an_adapter_imports_only_its_own_framework(adapter):
    [loaded] = frameworks_loaded_by(f"import sandpool.integrations.{adapter}")
    assert loaded.startswith(adapter)
