"""The memory that a job starts from is the same to the last byte, whichever way it is restored."""

import mmap
import os
import random
import sys

import pytest

from sandpool_workers import mappings, snapshot
from sandpool_workers.runtime import view

IMAGE, END = 16 << 20, 24 << 20


@pytest.mark.parametrize("way", ["written pages", "no page map", "another system"])
@pytest.mark.parametrize("pages", [1, 300, 3000])
def test_every_write_is_undone(monkeypatch, way, pages):
    rng = random.Random(pages)
    base = mappings.map_at(0, END, mmap.MAP_PRIVATE | mmap.MAP_ANON)
    memory = view(base, END)
    memory[: 1 << 20] = rng.randbytes(1 << 20)
    clean = bytes(memory)
    taken = snapshot.Snapshot(base, IMAGE)
    taken.bound(END, END)
    free = os.open(os.devnull, os.O_RDONLY)
    if way == "written pages":
        taken.track_writes(free)
    elif way == "another system":
        monkeypatch.setattr(sys, "platform", "darwin")
    for _ in range(3):
        for at in (0, IMAGE - 1, IMAGE, END - 1, *(rng.randrange(END) for _ in range(pages))):
            memory[at] ^= 0xFF
        assert memory.tobytes() != clean
        taken.restore()
        assert memory.tobytes() == clean
    os.close(free)
