"""What a guest learns of the world besides its input and its tools: the time, and random bytes."""

import hashlib
import os
import struct
import time

from sandpool_workers.wire import buffer, messages
from sandpool_workers.wire.buffer import CLOCK_ENTRY, WASM_PAGE

# A recorded clock is exact for this many entries. From then on it ticks once a millisecond, so that a script which
# reads it in a loop adds no more entries than its timeout has milliseconds.
_EXACT_ENTRIES, _TICK_NS = 4096, 1_000_000
# Within a tick, each reading is this much later than the last. A reading takes longer, so the clock is never ahead.
_STEP_NS = 200
_RANDOM_BLOCK = 1024
_COUNT = struct.Struct("<I")


class World:
    """The real clocks, and fresh random bytes."""

    skips_sleep = False

    def now(self, is_monotonic: int) -> int:
        return time.monotonic_ns() if is_monotonic else time.time_ns()

    def random(self, count: int) -> bytes:
        return os.urandom(count)

    def fill(self, target: memoryview) -> None:
        """Fills it with random bytes, in pieces, so that the worker's own memory stays small."""
        for at in range(0, len(target), WASM_PAGE):
            target[at : at + WASM_PAGE] = self.random(min(WASM_PAGE, len(target) - at))

    def count_wait(self) -> None:
        """Notes that the coordinator has answered a wait."""


class StillWorld(World):
    """The world while an engine is set up. It is always the same, so the image is the same bytes at every start."""

    def now(self, is_monotonic: int) -> int:
        return 0

    def random(self, count: int) -> bytes:
        return hashlib.shake_128(b"sandpool").digest(count)


class RecordedWorld(World):
    """A world that can be had again: its random bytes follow from a seed, and its clock is written down.

    The log of the clock is in the shared buffer, so a kill loses none of it. It may begin with the entries of an
    earlier run. Those are read back first, and the clock then goes on from where they end.

    Args:
        header: The start of the buffer, which holds the number of entries.
        log: The buffer's room for them.
    """

    def __init__(self, chance: messages.Chance, header: memoryview, log: memoryview) -> None:
        self._chance, self._header, self._log = chance, header, log
        self._random, self._random_blocks = b"", 0
        self._waits_to_skip = chance.waits_to_skip
        self.skips_sleep = chance.waits_to_skip > 0
        # The current entry: the monotonic time, how far the wall clock is ahead of it, and its readings so far.
        self._entries, self._time, self._wall_lead, self._readings = 0, chance.started_ns, chance.wall_lead_ns, 0
        self._readings_to_replay = 0
        self._is_live, self._real_lead = False, 0
        _COUNT.pack_into(header, buffer.CLOCK_ENTRIES_AT, chance.clock_entries)
        if not (chance.clock_entries or self.skips_sleep):
            self._go_live()

    def _go_live(self) -> None:
        self._is_live = True
        latest = self._time + self._readings * _STEP_NS
        self._real_lead = time.monotonic_ns() - latest
        if (skew := self._chance.wall_skew_ns) is not None:
            self._wall_lead = time.time_ns() + skew - latest
        self._time, self._readings = latest, 0

    def now(self, is_monotonic: int) -> int:
        if self._is_live:
            self._write_reading()
        elif self._readings < self._readings_to_replay:
            self._readings += 1
        elif self._entries < self._chance.clock_entries:
            entry = CLOCK_ENTRY.unpack_from(self._log, self._entries * CLOCK_ENTRY.size)
            self._time, self._wall_lead, self._readings_to_replay = entry
            self._entries, self._readings = self._entries + 1, 1
        else:
            self._go_live()
            self._write_reading()
        return self._time + (self._readings - 1) * _STEP_NS + (0 if is_monotonic else self._wall_lead)

    def _write_reading(self) -> None:
        real = time.monotonic_ns() - self._real_lead
        if self._readings and self._entries > _EXACT_ENTRIES and real - self._time < _TICK_NS:
            self._readings += 1
        else:
            self._time = max(real, self._time + self._readings * _STEP_NS)
            self._entries, self._readings = self._entries + 1, 1
        # A log that is full is left as it is. The coordinator sees from the count that it is incomplete.
        if (end := self._entries * CLOCK_ENTRY.size) <= len(self._log):
            CLOCK_ENTRY.pack_into(self._log, end - CLOCK_ENTRY.size, self._time, self._wall_lead, self._readings)
        _COUNT.pack_into(self._header, buffer.CLOCK_ENTRIES_AT, self._entries)

    def random(self, count: int) -> bytes:
        """Returns the next bytes of one stream, which is the same however it is cut up. Recordings depend on it."""
        blocks = [self._random]
        for _ in range(-(-(count - len(self._random)) // _RANDOM_BLOCK)):
            blocks.append(hashlib.shake_256(self._chance.seed + self._random_blocks.to_bytes(8)).digest(_RANDOM_BLOCK))
            self._random_blocks += 1
        stream = b"".join(blocks)
        self._random = stream[count:]
        return stream[:count]

    def count_wait(self) -> None:
        self._waits_to_skip -= 1
        self.skips_sleep = self._waits_to_skip > 0
        is_replayed = self._entries == self._chance.clock_entries and self._readings >= self._readings_to_replay
        if is_replayed and not (self._is_live or self.skips_sleep):
            self._go_live()
