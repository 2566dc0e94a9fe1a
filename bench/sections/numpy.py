"""The engine with NumPy and pandas, beside the same versions on the host. It is measured only where it is installed."""

import json
import random
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench.figures import Speed, Table, speed_table
from bench.numpy_host import PYTHON, host_pandas
from bench.product import warm_pool
from bench.turns import Effort, race
from sandpool_workers.engines.base import NotInstalledError
from sandpool_workers.engines.numpy import NumPy

_ROWS = 50_000
_SMALL = """import pandas as pd
sales = pd.DataFrame({"shop": ["a", "b", "a"], "units": [1, 2, 3]})
sales.groupby("shop").units.sum().to_dict()"""
_LARGE = """import pandas as pd
pd.read_csv("sales.csv").groupby("shop").units.sum().to_dict()"""


def _write_sales(path: Path) -> dict[str, int]:
    """Returns the units that each shop sold."""
    chance, totals, lines = random.Random(0), {}, ["id,shop,units,price"]
    for number in range(_ROWS):
        shop, units = f"shop{chance.randrange(50)}", chance.randrange(1, 20)
        totals[shop] = totals.get(shop, 0) + units
        lines.append(f"{number},{shop},{units},{chance.uniform(1, 99):.2f}")
    path.write_text("\n".join(lines) + "\n")
    return totals


def _spawned(code: str) -> object:
    steps, _, last = code.rpartition("\n")
    command = [PYTHON, "-I", "-c", f"{steps}\nimport json\nprint(json.dumps({last}))"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def measure(languages: Sequence[str], effort: Effort) -> Table:
    try:
        NumPy().binary()
    except NotInstalledError as error:
        return Table(["Not measured"], [[str(error)]])
    if "python" not in languages:
        return speed_table([])
    with (
        tempfile.TemporaryDirectory() as name,
        host_pandas(folder := Path(name)) as host,
        warm_pool(["python"], packages={"python": ["pandas"]}) as pool,
    ):
        runs = {"ours": lambda _: pool.run("python", _SMALL).check().value, "theirs": lambda _: _spawned(_SMALL)}
        small = race(runs, {"a": 4, "b": 2}, effort)
        totals, files = _write_sales(folder / "sales.csv"), {"sales.csv": folder / "sales.csv"}
        runs = {
            "ours": lambda _: pool.run("python", _LARGE, files=files).check().value,
            "theirs": lambda _: host(_LARGE),
        }
        large = race(runs, totals, effort)
    rows = [
        Speed("a small `groupby`", small["ours"], "spawning Python with pandas", small["theirs"]),
        Speed(f"`read_csv` and `groupby`, {_ROWS:,} rows", large["ours"], "warm pandas", large["theirs"]),
    ]
    return speed_table(rows, charted=False)
