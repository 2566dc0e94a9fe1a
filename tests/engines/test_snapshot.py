"""The memory that a job starts from is the same to the last byte, whichever way it is restored."""

import fcntl
import mmap
import os
import random
import re
import sys

import pytest

from sandpool_workers.memory import mappings, snapshot
from sandpool_workers.runtime import view

IMAGE, END = 16 << 20, 24 << 20
KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) if sys.platform == "linux" else ()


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
        taken.tracker.start(free)
    elif way == "another system":
        monkeypatch.setattr(sys, "platform", "darwin")
    for _ in range(3):
        for at in (0, IMAGE - 1, IMAGE, END - 1, *(rng.randrange(END) for _ in range(pages))):
            memory[at] ^= 0xFF
        assert memory.tobytes() != clean
        taken.restore()
        assert memory.tobytes() == clean
    os.close(free)


@pytest.mark.skipif(KERNEL < (6, 7), reason="the kernel can list written pages only from Linux 6.7")
def test_only_the_written_pages_are_copied_back_and_none_is_dropped(monkeypatch):
    base = mappings.map_at(0, END, mmap.MAP_PRIVATE | mmap.MAP_ANON)
    memory = view(base, END)
    memory[:IMAGE] = b"\1" * IMAGE
    taken = snapshot.Snapshot(base, IMAGE)
    taken.bound(END, END)
    free, dropped = os.open(os.devnull, os.O_RDONLY), []
    taken.tracker.start(free)
    monkeypatch.setattr(mappings, "discard", lambda *pages: dropped.append(pages))
    places = [page * mmap.PAGESIZE for page in (0, 7, 100)]
    for at in places:
        memory[at] = 2
    taken.restore()
    assert ([memory[at] for at in places], dropped) == ([1, 1, 1], [])
    assert taken._copier._plan.size == 3 * mmap.PAGESIZE
    os.close(free)


def test_the_images_hash_covers_each_byte_and_its_place():
    def hash_with(*places):
        base = mappings.map_at(0, IMAGE, mmap.MAP_PRIVATE | mmap.MAP_ANON)
        for at in places:
            view(base, IMAGE)[at] = 1
        return snapshot.Snapshot(base, IMAGE).sha256

    assert hash_with(5) == hash_with(5)
    assert len({hash_with(), hash_with(5), hash_with(6), hash_with(5 + (1 << 16)), hash_with(5, IMAGE - 1)}) == 5


@pytest.mark.skipif(KERNEL < (6, 7), reason="the kernel can list written pages only from Linux 6.7")
def test_a_scan_is_reused_only_until_another_page_is_written_even_by_the_kernel(monkeypatch):
    base = mappings.map_at(0, END, mmap.MAP_PRIVATE | mmap.MAP_ANON)
    memory, scans = view(base, END), []
    taken = snapshot.Snapshot(base, IMAGE)
    taken.bound(END, END)
    free, noise = os.open(os.devnull, os.O_RDONLY), os.open("/dev/urandom", os.O_RDONLY)
    taken.tracker.start(free)
    monkeypatch.setattr(fcntl, "ioctl", lambda *request, real=fcntl.ioctl: scans.append(1) or real(*request))
    for page in range(1, 5):
        place = memory[page << 16 : (page << 16) + 16]
        for _ in range(100):
            os.readv(noise, [place])
            taken.restore()
            assert place == bytes(16)
    assert 4 <= len(scans) < 200
    os.close(free)
    os.close(noise)
