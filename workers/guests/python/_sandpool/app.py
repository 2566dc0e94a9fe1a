"""The engine's entry point. Whatever this import leaves in memory is what every job starts from."""

import importlib
import sys
from pathlib import Path

import wit_world

from _sandpool import (
    clocks,
    executor,
    files,
    generators,
    heap,
    imports,
    library,
    locales,
    loop,
    pbkdf2,
    returns,
    runner,
    sampling,
    sqlite,
    streams,
    strftime,
    tasks,
    tracebacks,
    unawaited,
    write_counts,
)
from _sandpool.api import FILENAME


class WitWorld(wit_world.WitWorld):  # type: ignore[misc]
    def settle(self) -> None:
        """componentize-py does some work of its own at the first call. This keeps that out of every job."""
        sys.argv[:] = [FILENAME]
        heap.settle()

    def run(self) -> None:
        runner.run()


# These come first, so that a module of the library which imports a function by name gets the replacement.
clocks.install()
strftime.install()
locales.install()
pbkdf2.install()
sampling.install()
executor.install()
sqlite.install()
files.install()
generators.install()

library.install()
imports.install()
loop.install()
tasks.install()
tracebacks.install()
unawaited.install()
write_counts.install()
returns.install()
streams.install()
runner.install()
if (addition := Path(__file__).parent.parent / "addition").exists():  # This is the engine with NumPy and pandas.
    library.add(addition)
    importlib.import_module("_sandpool_numpy").install()
runner.rehearse()
sys.path_importer_cache.clear()  # It has noted that the build has no working folder.
heap.choose_immortals(mortal=runner.mortal_objects())
heap.freeze()
