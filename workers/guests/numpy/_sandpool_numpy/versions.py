"""Lets `importlib.metadata` find the libraries in the engine, since packages ask it for their versions."""

import importlib.metadata
import re
import sys
from pathlib import Path
from typing import Any

_MODULES = {"numpy": "numpy", "pandas": "pandas", "python-dateutil": "dateutil"}


class _Distribution(importlib.metadata.Distribution):
    def __init__(self, name: str) -> None:
        self._metadata = f"Name: {name}\nVersion: {sys.modules[_MODULES[name]].__version__}\n"

    def read_text(self, filename: str) -> str | None:
        return self._metadata if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return Path(str(sys.modules["numpy"].__file__)).parents[1] / path


class _Finder(importlib.metadata.DistributionFinder):
    def find_spec(self, *details: object) -> None:
        return None

    def find_distributions(self, context: Any = None) -> list[_Distribution]:
        wanted = re.sub(r"[-_.]+", "-", context.name or "").lower() if context else ""
        return [_Distribution(name) for name in _MODULES if wanted in ("", name)]


def install() -> None:
    sys.meta_path.append(_Finder())
