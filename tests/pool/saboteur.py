"""Runs in place of a fork server's start line: the real fork server, with faults wrapped around it.

Its plan is a folder. A file `STAGE.ACTION.N` makes one process do that, and `STAGE.ACTION.always` makes all of them.
A script that holds `FAULT:name` makes its worker misbehave once the script has run.
"""

import ctypes
import mmap
import os
import re
import resource
import signal
import socket
import struct
import sys
import time
from contextlib import suppress
from pathlib import Path

import orjson

from sandpool_workers import runtime
from sandpool_workers.memory import mappings
from sandpool_workers.process import forkserver, worker
from sandpool_workers.process.confinement import PIPE
from sandpool_workers.sandbox import Sandbox
from sandpool_workers.wire import buffer, frames, messages

plan = Path(globals()["PLAN"])
holdings = {}
ballast = []


def planned(stage):
    with (plan / f"{stage}s").open("a") as log:
        print(os.getpid(), file=log)
    for path in sorted(plan.glob(f"{stage}.*")):
        with suppress(FileNotFoundError):
            if path.suffix != ".always":
                path.unlink()
            return path.name.split(".")[1]
    return None


def obey(action):
    if action == "crash":
        raise RuntimeError("a planned crash")
    if action in ("kill", "stop"):
        os.kill(os.getpid(), getattr(signal, f"SIG{action.upper()}"))


def note_holdings():
    """As late as it can be done: a confined process cannot look at itself."""
    links = {}
    for name in os.listdir("/proc/self/fd"):  # noqa: PTH208
        with suppress(OSError):
            links[name] = str(Path("/proc/self/fd", name).readlink())
    maps = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    holdings.update(
        descriptors=links,
        shared=[(fields[1], fields[5]) for fields in maps if fields[1].endswith("s")],
        core_limit=resource.getrlimit(resource.RLIMIT_CORE),
        dumpable=ctypes.CDLL(None).prctl(3, 0, 0, 0, 0),
        environment=sorted(os.environ),
    )


def serve(sandbox, pipe, shared, layout, confine, lifeline, real=worker.serve):
    obey(action := planned("worker"))
    if action == "garbage":
        os.write(pipe, frames.pack(messages.HELLO, b'{"pid": "none"}'))
    if action == "impostor":
        os.write(pipe, frames.pack(messages.HELLO, b'{"pid": %b, "denied": []}' % (plan / "stranger").read_bytes()))
        os._exit(0)

    def note_and_confine():
        note_holdings()
        confine()

    real(sandbox, pipe, shared, layout, confine and note_and_confine, lifeline)


def escapes():
    """What code that had broken out of wasmtime would try, aimed at the plan's folder and at our own fork server."""
    page = mappings.map_at(0, mmap.PAGESIZE, mmap.MAP_PRIVATE | mmap.MAP_ANON)
    attempts = {
        "read a file": lambda: (plan / "workers").read_bytes(),
        "write a file": lambda: (plan / "escaped").write_text(""),
        "make a socket": lambda: socket.socket(socket.AF_UNIX).close(),
        "fork": lambda: os.fork() or os._exit(0),
        "run a program": lambda: os.execv(plan / "absent", ["absent"]),
        "signal": lambda: os.kill(server, 0),
        "make code": lambda: mappings.protect(page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_EXEC),
        "share memory": lambda: mmap.mmap(-1, mmap.PAGESIZE),
    }
    refused = {}
    for name, attempt in attempts.items():
        try:
            attempt()
            refused[name] = False
        except OSError as error:
            refused[name] = isinstance(error, PermissionError)
    return refused


def leftovers(sandbox):
    """Secrets anywhere in the buffer that this worker shares."""
    store, memory = sandbox._store, sandbox._shared
    whole = runtime.view(runtime.address_of(store, memory), memory.data_len(store))
    return sorted({found.decode() for found in re.findall(rb"secret-\w+", whole)})


def say(data, then=lambda: time.sleep(600)):
    while data:
        data = data[os.write(PIPE, data) :]
    then()


def drip():
    say(struct.pack("<BQ", messages.DONE, messages.MAX_REPORT_BYTES), lambda: None)
    while True:
        say(b" ", lambda: time.sleep(0.001))


def start_late(sandbox, when):
    struct.pack_into("<d", sandbox._header, 0, when)
    time.sleep(600)


def return_files(sandbox, entries, contents=0):
    """Claims to have written these names and sizes, and so many bytes of contents."""
    listed = b"".join(struct.pack("<i", size) + name + b"\0" for name, size in entries)
    runtime.view(runtime.address_of(sandbox._store, sandbox._shared) + buffer.FILE_LIST_AT, len(listed))[:] = listed
    buffer.PROGRESS.pack_into(sandbox._header, 0, 1, 0, 0, 0, contents, 0, len(listed), 0, 0)


def ask_for(part, offset, count):
    say(frames.pack(messages.READ, orjson.dumps({"part": part, "offset": offset, "count": count})))


def kept(pages):
    return frames.pack(messages.KEPT, messages.encode(messages.Kept(pages, [])))


def in_memory(sandbox):
    """Secrets anywhere in the engine's memory, or in the copy that a layer is compared with."""
    shadow = sandbox.layers._shadow
    copy = runtime.view(runtime.address_of(sandbox._store, shadow), shadow.data_len(sandbox._store))
    return sorted(
        {found.decode() for memory in (sandbox._imports.heap, copy) for found in re.findall(rb"secret-\d", memory)}
    )


def told(value):
    return messages.Report("script_error", orjson.dumps(value).decode())


FAULTS = {
    "garbage": lambda _: say(b"\xff" * 100),
    "oversized": lambda _: say(struct.pack("<BQ", messages.DONE, 1 << 60)),
    "half_then_exit": lambda _: say(frames.pack(messages.DONE, b"{}" * 20)[:15], lambda: os._exit(1)),
    "half_then_hang": lambda _: say(frames.pack(messages.DONE, b"{}" * 20)[:15]),
    "two_answers": lambda _: say(frames.pack(messages.DONE) * 2),
    "not_json": lambda _: say(frames.pack(messages.DONE, b"\xff{")),
    "tool_call": lambda _: say(frames.pack(messages.CALL, b'{"id": 1, "name": "absent", "args": [], "kwargs": {}}')),
    "invented_reason": lambda _: {"reason": "cancelled"},
    "past_the_cap": lambda sandbox: struct.pack_into("<I", sandbox._header, 8, (1 << 32) - 1),
    "broken_value": lambda sandbox: buffer.PROGRESS.pack_into(sandbox._header, 0, 1, 0, 0, 5, 0, 0, 0, 0, 0),
    "file_above": lambda sandbox: return_files(sandbox, [(b"a/../../b", 0)]),
    "file_absolute": lambda sandbox: return_files(sandbox, [(b"/b", -1)]),
    "file_not_text": lambda sandbox: return_files(sandbox, [(b"\xff", 0)]),
    "file_twice": lambda sandbox: return_files(sandbox, [(b"a", 0), (b"a", 0)]),
    "file_in_file": lambda sandbox: return_files(sandbox, [(b"a/b", 0), (b"a-", 0), (b"a", 0)]),
    "file_too_short": lambda sandbox: return_files(sandbox, [(b"a", 9)], 8),
    "file_past_the_cap": lambda sandbox: return_files(sandbox, [(b"a", 4097)], 4097),
    "files_too_many": lambda sandbox: return_files(sandbox, [(b"%d" % n, 0) for n in range(4097)]),
    "file_list_too_long": lambda sandbox: buffer.PROGRESS.pack_into(sandbox._header, 0, 1, *[0] * 5, 1 << 30, 0, 0),
    "read_of_no_file": lambda _: ask_for(buffer.FIRST_FILE + 1, 0, 1),
    "read_past_the_end": lambda _: ask_for(buffer.FIRST_FILE, 100, 1),
    "read_too_large": lambda _: ask_for(buffer.FIRST_FILE, 0, 1 << 30),
    "layer_unasked": lambda _: say(frames.pack(messages.PATCH, bytes(12))),
    "patch_too_large": lambda _: say(struct.pack("<BQ", messages.PATCH, messages.MAX_PATCH_BYTES + 1)),
    "patch_empty": lambda _: say(frames.pack(messages.PATCH)),
    "patches_without_end": lambda _: say(frames.pack(messages.PATCH, bytes(1 << 16)) * 400),
    "patch_after_the_end": lambda _: say(kept(1) + frames.pack(messages.PATCH, bytes(12))),
    "kept_too_large": lambda _: say(kept(1 << 14)),
    "kept_unreadable": lambda _: say(frames.pack(messages.KEPT, b'{"heapPages": -1, "globals": []}')),
    "drip": lambda _: drip(),
    "never_starting": lambda sandbox: start_late(sandbox, float("inf")),
    "nan_start": lambda sandbox: start_late(sandbox, float("nan")),
    "bloat": lambda _: ballast.append(b"x" * (128 << 20)) or time.sleep(0.03),
    "holdings": lambda _: told(holdings),
    "escapes": lambda _: told(escapes()),
    "in_memory": lambda sandbox: told(in_memory(sandbox)),
    "leftovers": lambda sandbox: told(leftovers(sandbox)),
}


def run(sandbox, job, *rest, real=Sandbox.run):
    fault = re.search(rb"FAULT:(\w+)", job.script)
    report = real(sandbox, job, *rest)
    return FAULTS[fault[1].decode()](sandbox) if fault else report


server = os.getpid()
obey(server_action := planned("server"))
if server_action == "unconfined":
    sys.modules["pyseccomp"] = None
worker.serve, Sandbox.run = serve, run
forkserver.main()
