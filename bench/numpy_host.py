"""The host's own NumPy and pandas, in the engine's versions. They need a newer Python than sandpool does."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.turns import BenchError
from sandpool_workers.engines.numpy import NumPy

PYTHON = Path(os.environ.get("NUMPY_HOST_PYTHON") or f"{sys.prefix}-numpy-host/bin/python")
_SERVER = """
import contextvars, json, sys
import numpy, pandas
for line in sys.stdin:
    steps, _, last = json.loads(line).rpartition("\\n")
    names, context = {}, contextvars.copy_context()
    try:
        context.run(exec, steps, names)
        value = context.run(eval, last, names)
    except Exception as error:
        value = f"the host raised {error!r}"
    print(json.dumps(value), flush=True)
"""


@contextmanager
def host_pandas(folder: Path) -> Iterator[Callable[[str], Any]]:
    """Gives a function that runs a script in one warm process, in this folder. The script's last line is its value."""
    if not PYTHON.exists():
        raise BenchError(f"there is no {PYTHON}; `make numpy-host` makes it, or NUMPY_HOST_PYTHON can name another")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([PYTHON, "-I", "-c", _SERVER], cwd=folder, text=True, **pipes) as server:

        def run(code: str) -> Any:
            print(json.dumps(code), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        ours = [NumPy().libraries()[name] for name in ("numpy", "pandas")]
        if (theirs := run("import numpy, pandas\n[numpy.__version__, pandas.__version__]")) != ours:
            raise BenchError(f"{PYTHON} has NumPy and pandas {theirs}, but the engine has {ours}")
        yield run
