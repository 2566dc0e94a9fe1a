"""The manual's example for each framework runs."""

import runpy

import pytest

from tests.test_docs import BLOCK, ROOT

SECTIONS = dict(part.split("\n", 1) for part in (ROOT / "docs/frameworks.md").read_text().split("\n## ")[1:])


@pytest.mark.keeps_descriptors  # pydantic-ai's `run_sync` leaves its event loop open.
@pytest.mark.parametrize("framework", ["smolagents", "DSPy", "pydantic-ai", "LangChain"])
def test_the_example_runs(framework, tmp_path):
    """It runs in this process, where any use of the network is noticed."""
    [(_, code)] = BLOCK.findall(SECTIONS[framework])
    assert "assert " in code
    (tmp_path / "example.py").write_text(code)
    runpy.run_path(str(tmp_path / "example.py"))
