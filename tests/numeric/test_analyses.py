"""Ordinary analyses give the same results in the guest as the same versions give on this 64-bit machine."""

import ast
import tomllib
from pathlib import Path

import pytest

from bench.numpy_host import host_pandas

HERE = Path(__file__).parent
PRELUDE = (HERE / "analyses_prelude.py").read_text()
GROUPS = tomllib.loads((HERE / "analyses.toml").read_text())
ANALYSES = {f"{group}.{name}": code for group, analyses in GROUPS.items() for name, code in analyses.items()}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with host_pandas(tmp_path_factory.mktemp("host")) as run:
        yield run


def loosely(value):
    """The two maths libraries, and BLAS, may round the last bits of a float differently."""
    if isinstance(value, list):
        return [loosely(item) for item in value]
    return pytest.approx(value, rel=1e-10, abs=1e-13) if isinstance(value, float) else value


@pytest.mark.parametrize("name", ANALYSES)
def test_an_analysis_gives_what_it_gives_on_the_host(pool, host, name):
    *steps, last = map(ast.unparse, ast.parse(ANALYSES[name]).body)
    code = "\n".join([PRELUDE, *steps, f"described({last})"])
    assert pool.run("python", code).check().value == loosely(host(code))
