"""The engine's entry point. Whatever this import leaves in memory is what every job starts from."""

import gc
import sys

import wit_world

from _sandpool import library, loop, runner, streams
from _sandpool.errors import FILENAME


class WitWorld(wit_world.WitWorld):  # type: ignore[misc]
    def settle(self) -> None:
        """componentize-py does some work of its own at the first call. This keeps that out of every job."""
        sys.argv[:] = [FILENAME]

    def run(self) -> None:
        runner.run()


library.install()
loop.install()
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
