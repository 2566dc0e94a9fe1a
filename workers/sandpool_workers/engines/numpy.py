"""CPython with NumPy and pandas. It comes in the wheel sandpool-numpy, which engine_build/numpy makes."""

import importlib.metadata
from pathlib import Path

import msgspec

from sandpool_workers.engines.base import NotInstalledError, Record
from sandpool_workers.engines.python import Python

_HOW_TO_GET_IT = "run `make numpy` in sandpool's source, and `pip install` the wheel that it puts in dist/"


class NumPy(Python):
    guide = (
        Python.guide.replace("no pip, pandas, ", "no pip, ")
        + """
- NumPy and pandas are there, with 64-bit integers, but not SciPy, Matplotlib or PyArrow. An array or a scalar is \
returned as JSON, a DataFrame as a list of rows, and a Series as an object by label, or a list if it has no labels. \
NaN in them is null."""
    )

    def binary(self) -> Path:
        try:
            wheel = importlib.metadata.distribution("sandpool-numpy")
        except importlib.metadata.PackageNotFoundError:
            why = f"NumPy and pandas need the wheel sandpool-numpy, which is not installed; {_HOW_TO_GET_IT}"
            raise NotInstalledError(why) from None
        if wheel.version != (own := importlib.metadata.version("sandpool")):
            raise NotInstalledError(
                f"sandpool is version {own}, but sandpool-numpy is {wheel.version}; {_HOW_TO_GET_IT}"
            )
        return Path(str(wheel.locate_file("sandpool_numpy/python-numpy.wasm")))

    def record(self) -> Record:
        return Record(**msgspec.json.decode(self.binary().with_suffix(".json").read_bytes()))

    def libraries(self) -> dict[str, str]:
        """The version of each distribution that is inside it."""
        return msgspec.json.decode(self.binary().with_name("libraries.json").read_bytes(), type=dict[str, str])
