"""Finds jq 1.8, or installs it."""

import shutil
from functools import cache
from pathlib import Path

from bench.product import output_of
from bench.turns import BenchError

_PEERS = Path(__file__).with_name(".peers")
_INSTALLED = _PEERS / "bin" / "jq"


def version(program: str) -> str:
    return output_of([program, "--version"]).decode().strip().removeprefix("jq-")


@cache
def native_jq() -> str:
    for program in (shutil.which("jq"), shutil.which(_INSTALLED)):
        if program and version(program).split(".")[:2] == ["1", "8"]:
            return program
    if not (micromamba := shutil.which("micromamba")):
        raise BenchError(
            "jq 1.8 is needed, and is not on PATH. Put a build from https://jqlang.org/download/ there, "
            "or install micromamba, and this run will fetch conda-forge's."
        )
    channel = ["--override-channels", "--channel", "conda-forge"]
    output_of([micromamba, "create", "--yes", "--quiet", "--prefix", str(_PEERS), *channel, "jq=1.8"])
    return str(_INSTALLED)
