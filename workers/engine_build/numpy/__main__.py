"""Builds the wheel sandpool-numpy, into the folder that is named."""

import fcntl
import json
import sys
import tomllib
from pathlib import Path

from wheel.wheelfile import WheelFile

from engine_build.linking import Built
from engine_build.numpy import engine
from engine_build.steps import cache_folder, say

_ROOT = Path(__file__).parents[3]


def _write_wheel(built: Built, folder: Path) -> Path:
    project = tomllib.loads((_ROOT / "pyproject.toml").read_text())["project"]
    version = project["version"]
    licenses = {"LICENSE": (_ROOT / "LICENSE").read_bytes()} | {f"{n}.txt": text for n, text in built.notices.items()}
    metadata = [
        "Metadata-Version: 2.4",
        "Name: sandpool-numpy",
        f"Version: {version}",
        "Summary: The Python engine with NumPy and pandas, for sandpool.",
        f"License-Expression: {built.license}",
        *(f"License-File: {name}" for name in licenses),
        f"Requires-Python: {project['requires-python']}",
        f"Requires-Dist: sandpool=={version}",
    ]
    about = f"sandpool_numpy-{version}.dist-info"
    files: dict[str, str | bytes] = {
        "sandpool_numpy/python-numpy.wasm": built.binary,
        "sandpool_numpy/python-numpy.json": json.dumps(built.record(), indent=2),
        "sandpool_numpy/libraries.json": json.dumps(engine.VERSIONS, indent=2),
        **{f"{about}/licenses/{name}": text for name, text in licenses.items()},
        f"{about}/METADATA": "\n".join(metadata) + "\n",
        f"{about}/WHEEL": "Wheel-Version: 1.0\nGenerator: sandpool\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    folder.mkdir(parents=True, exist_ok=True)
    with WheelFile(path := folder / f"sandpool_numpy-{version}-py3-none-any.whl", "w") as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    return path


def main(folder: Path) -> None:
    if sys.version_info[:2] != (3, 14):
        sys.exit("this build needs CPython 3.14, for its headers; name one, as in `make numpy NUMPY_PYTHON=python3.14`")
    (work := cache_folder().absolute() / "numpy").mkdir(mode=0o700, parents=True, exist_ok=True)
    with (work / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Every checkout compiles in this one folder.
        built = engine.build(work)
    say("packing the wheel")
    print(_write_wheel(built, folder))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
