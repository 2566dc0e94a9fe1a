"""What the wheel declares: its licences, and the releases of its dependencies that it accepts."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import sandpool
from sandpool_workers.engines import ENGINES
from sandpool_workers.engines.base import BINARIES

ROOT = Path(sandpool.__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize(
    ("sign", "holder"),
    [
        (b"expat_2.", "Expat maintainers"),
        (b"libmpdec", "Stefan Krah"),
        (b"incorrect header check", "Mark Adler"),
        (b"Hacl_", "HACL* Contributors"),
        (b"mimalloc: ", "Daan Leijen"),
        (b"sqlite_version", "SQLite"),
    ],
)
def test_each_library_inside_the_python_engine_has_its_notice_in_the_wheel(sign, holder):
    assert sign in (BINARIES / "python.wasm").read_bytes()
    files = [file for pattern in PROJECT["license-files"] for file in ROOT.glob(pattern)]
    assert any(holder.encode() in file.read_bytes() for file in files)


def test_the_licence_expression_covers_every_engine():
    needed = {name for engine in ENGINES.values() for name in engine.record().license.split(" AND ")}
    assert needed <= set(PROJECT["license"].split(" AND "))


def test_any_newer_wasmtime_is_accepted_and_no_psutil_that_misses_kills():
    accepted = {found.name: found.specifier for found in map(Requirement, PROJECT["dependencies"])}
    assert "999.0.0" in accepted["wasmtime"]
    assert "7.0.0" not in accepted["psutil"]
