"""The engine's entry point. Whatever this import leaves in memory is what every job starts from."""

import gc

import wit_world

from _sandpool import library, loop, runner, streams


class WitWorld(wit_world.WitWorld):  # type: ignore[misc]
    def run(self) -> None:
        runner.run()


library.install()
loop.install()
streams.install()
runner.install()
# A job's collections then skip all of this, and leave its pages unwritten.
gc.collect()
gc.freeze()
