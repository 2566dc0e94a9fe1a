"""The engine's entry point. Whatever this import leaves in memory is what every job starts from."""

import gc
import sys

import wit_world

from _sandpool import (
    clocks,
    executor,
    library,
    locales,
    loop,
    pbkdf2,
    runner,
    sqlite,
    streams,
    strftime,
    tasks,
    unawaited,
    write_counts,
)
from _sandpool.api import FILENAME


class WitWorld(wit_world.WitWorld):  # type: ignore[misc]
    def settle(self) -> None:
        """componentize-py does some work of its own at the first call. This keeps that out of every job."""
        sys.argv[:] = [FILENAME]

    def run(self) -> None:
        runner.run()


# These come first, so that a module of the library which imports a function by name gets the replacement.
clocks.install()
strftime.install()
locales.install()
pbkdf2.install()
executor.install()
sqlite.install()

library.install()
loop.install()
tasks.install()
unawaited.install()
write_counts.install()
streams.install()
runner.install()
runner.rehearse()


def _thaw(phase: str, details: object) -> None:
    gc.unfreeze()
    gc.callbacks.remove(_thaw)


# Frozen, all of this stays out of a small job's way. But CPython 3.14's collector takes quadratic time beside a frozen
# heap, so the first collection thaws it; and collecting less often makes jobs that build data up to twice as fast.
gc.collect()
gc.freeze()
gc.set_threshold(20_000)
gc.callbacks.append(_thaw)
