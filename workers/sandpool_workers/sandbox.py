"""One instance of an engine: the few functions that it may call, and running a job from its clean state."""

import hashlib
import mmap
import os
import time
from typing import Any, Protocol

import msgspec
import wasmtime

from sandpool_workers import runtime
from sandpool_workers.engines.base import Ending, Engine, JobInput, Part, Stop
from sandpool_workers.memory import mappings
from sandpool_workers.memory.snapshot import Snapshot
from sandpool_workers.wire import buffer, messages
from sandpool_workers.wire.messages import Report

_SETUP_PAGES = 1024
# These pages are added to the image, so that small jobs can grow without reaching the tail. Pages in the tail are
# discarded after each job, which costs more than copying them back.
_SPARE_PAGES = 8
_MAX_FRAME_BYTES = 16 << 10  # A function that calls no other uses its frame without moving the stack pointer.


class ToolLine(Protocol):
    """How a script's tool calls reach the coordinator."""

    def call(self, request: memoryview) -> None: ...

    def wait(self, milliseconds: float) -> bytes: ...


class Sandbox:
    """An engine that is set up and ready to run.

    It is made once, in the fork server, and each worker inherits a copy.
    """

    def __init__(self, engine: Engine, compiler: wasmtime.Engine, module: wasmtime.Module) -> None:
        self._engine = engine
        self._parts: list[Part] = []
        self._tools: ToolLine | None = None
        self._started = 0.0
        self._is_set_up = False
        self._host = runtime.Host(compiler)
        for name, (signature, function) in self._imports().items():
            self._host.define(name, signature, function)
        self._store = store = wasmtime.Store(compiler)
        exports: Any = self._host.linker.instantiate(store, module).exports(store)
        self._memory, self._shared = exports["memory"], exports["buffer"]
        self._stack_pointer = exports.get("stack_pointer")
        self._base = runtime.address_of(store, self._memory)
        self._header = runtime.view(runtime.address_of(store, self._shared), buffer.OUTPUT_AT)

        first_pages = self._memory.size(store)
        self._memory.grow(store, _SETUP_PAGES - first_pages)
        self._heap = runtime.view(self._base, _SETUP_PAGES * buffer.WASM_PAGE)
        buffer.START.pack_into(self._header, 0, 0, 0, _SETUP_PAGES, 0)
        held_pages = exports["setup"](store, first_pages)
        self._pages = held_pages + _SPARE_PAGES
        self._is_set_up = True
        # A job needs what the engine holds when a script starts, in whole MiB, and at least one more to work in.
        self.least_memory = (held_pages // 16 + 2) << 20
        self.snapshot = Snapshot(self._base, self._pages * buffer.WASM_PAGE)
        self._bound(self._pages)
        variables = [export for export in exports.values() if isinstance(export, wasmtime.Global)]
        self._restore_globals = runtime.save_globals(store, variables)
        state = (self.snapshot.sha256, [variable.value(store) for variable in variables])
        self.image_sha256 = hashlib.sha256(repr(state).encode()).hexdigest()
        self._run = runtime.bind_run(store, exports["run"])

    def attach(self, descriptor: int, layout: buffer.Layout, tools: ToolLine) -> memoryview:
        """Maps the buffer that this worker shares with the coordinator, and returns the part that holds a job's input.

        Call this in the worker.
        """
        self._shared.grow(self._store, layout.size // buffer.WASM_PAGE - 1)
        address = mappings.map_at(
            runtime.address_of(self._store, self._shared), layout.size, mmap.MAP_SHARED, descriptor
        )
        self._stride, self._tools = layout.stride, tools
        return runtime.view(address + layout.input_at, layout.input_room)

    def _bound(self, pages: int) -> None:
        if (more := pages - self._memory.size(self._store)) > 0:
            self._memory.grow(self._store, more)
        self._pages = pages
        self._heap = runtime.view(self._base, pages * buffer.WASM_PAGE)
        self.snapshot.bound(len(self._heap), self._memory.data_len(self._store))

    def run(self, job: JobInput, max_output_bytes: int, pages: int) -> Report | None:
        """Runs a job in this many pages of memory, and returns its report, if any. Call `reset` before the next job."""
        if pages != self._pages:
            self._bound(pages)
        self._started = time.monotonic()
        buffer.START.pack_into(self._header, 0, self._started, max_output_bytes, pages, self._stride)
        self._parts = self._engine.load(job, self._heap)
        trap = self._run()
        _, _, _, _, said, flags, exit_code = buffer.PROGRESS.unpack_from(self._header)
        if trap is None and not said:
            return None
        error, self._host.error = self._host.error, None
        if isinstance(error, Stop):
            return error.report
        if flags & buffer.OVERFLOWED:
            return Report("output_limit")
        ending = Ending(
            said=bytes(self._header[buffer.REPORT_AT : buffer.REPORT_AT + said]),
            exit_code=exit_code if flags & buffer.EXITED else None,
            memory_refused=bool(flags & buffer.MEMORY_REFUSED),
        )
        if trap is None or ending.exit_code is not None:
            return self._engine.explain(ending)
        if ending.memory_refused:
            return Report("memory_limit", self._engine.memory_advice)
        if trap == "STACK_OVERFLOW" or self._has_overrun_its_stack():
            return Report("stack_overflow", "the script recursed, or nested its data, too deeply")
        return Report("script_error", f"the engine aborted ({error or trap.lower().replace('_', ' ')})")

    def _has_overrun_its_stack(self) -> bool:
        """An engine that we compile has its stack at the bottom of its memory, so running off the end is a trap."""
        return self._stack_pointer is not None and self._stack_pointer.value(self._store) < _MAX_FRAME_BYTES

    def reset(self) -> None:
        self._parts = []
        self.snapshot.restore(time.monotonic() - self._started)
        self._restore_globals()

    def warm_up(self) -> None:
        """Runs an idle script, so that the first job is not slowed by page faults.

        A new worker shares its pages with the fork server, and must copy each one at its first write.
        """
        context = messages.encode(messages.Context([], [], [], 0, (), msgspec.Raw(b"{}")))
        self._parts = self._engine.load(JobInput(self._engine.idle_script, context, {}), self._heap)
        self._started = time.monotonic()
        self._run()
        self.reset()
        self._header[: buffer.REPORT_AT] = bytes(buffer.REPORT_AT)

    def _range(self, at: int, size: int | None = None) -> memoryview:
        """Returns a view of the guest's memory, after checking its bounds.

        Every address from the guest passes through here.
        """
        if at + (size or 0) > len(self._heap):
            raise IndexError("an address outside its memory")
        return self._heap[at:] if size is None else self._heap[at : at + size]

    def _imports(self) -> dict[str, tuple[str, Any]]:
        def read(part: int, offset: int, to: int, max_bytes: int) -> int:
            data = self._parts[part][offset : offset + max_bytes]
            self._range(to, len(data))[:] = data
            return len(data)

        # While the engine is set up, the clocks stand still and random bytes are fixed. These are all that it can learn
        # of the world, so its image is the same bytes at every start.
        def now(clock: int) -> int:
            if not self._is_set_up:
                return 0
            return time.monotonic_ns() if clock else time.time_ns()

        def random(to: int, count: int) -> None:
            target = self._range(to, count)
            if not self._is_set_up:
                target[:] = hashlib.shake_128(b"sandpool").digest(count)
                return
            # Fill it in pieces, so that the worker's own memory stays small.
            for at in range(0, count, buffer.WASM_PAGE):
                target[at : at + buffer.WASM_PAGE] = os.urandom(min(buffer.WASM_PAGE, count - at))

        def call(at: int, count: int) -> None:
            assert self._tools is not None
            self._tools.call(self._range(at, count))

        def wait(milliseconds: float) -> bool:
            assert self._tools is not None
            self._parts[buffer.Part.REPLIES] = self._tools.wait(milliseconds)
            return bool(self._parts[buffer.Part.REPLIES])

        return {
            "size": ("i>I", lambda part: len(self._parts[part])),
            "read": ("iIII>I", read),
            "now": ("I>q", now),
            "random": ("II>", random),
            "sleep": ("q>", lambda nanoseconds: time.sleep(max(0, nanoseconds) / 1e9)),
            "call": ("II>", call),
            "wait": ("d>I", wait),
        }
