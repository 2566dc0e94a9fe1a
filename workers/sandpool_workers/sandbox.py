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
from sandpool_workers.wire.buffer import Flag
from sandpool_workers.wire.files import MAX_FILE_NAME_BYTES
from sandpool_workers.wire.layer import PAGE, Layer
from sandpool_workers.wire.messages import Report

_SETUP_PAGES = 1024
# These pages are added to the image, so that small jobs can grow without reaching the tail. Pages in the tail are
# discarded after each job, which costs more than copying them back.
_SPARE_PAGES = 8
_MAX_FRAME_BYTES = 16 << 10  # A function that calls no other uses its frame without moving the stack pointer.
_MAX_MEMORY_BYTES = 1 << 31
_NAMES_TOO_LONG = (
    f"the script left too many files to name: a name may take {MAX_FILE_NAME_BYTES} bytes, and all of them "
    f"{buffer.FILE_LIST_ROOM}; keep scratch files in /tmp, or put the files in one archive"
)


class Coordinator(Protocol):
    """What a script can ask of the coordinator: its tools, and the bytes of its files."""

    def call(self, request: memoryview) -> None: ...

    def wait(self, milliseconds: float) -> bytes: ...

    def read_file(self, part: int, offset: int, max_bytes: int) -> memoryview: ...


class Sandbox:
    """An engine that is set up and ready to run.

    It is made once, in the fork server, and each worker inherits a copy. A `layer` becomes part of its image. That
    only copies bytes, so the code which made the layer never runs outside a worker.
    """

    def __init__(self, engine: Engine, compiler: wasmtime.Engine, module: wasmtime.Module, layer: bytes = b"") -> None:
        self._engine = engine
        self._parts: list[Part] = []
        self._coordinator: Coordinator | None = None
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
        self._header = runtime.view(runtime.address_of(store, self._shared), buffer.FILE_LIST_AT)

        first_pages = self._memory.size(store)
        self._memory.grow(store, _SETUP_PAGES - first_pages)
        self._heap = runtime.view(self._base, _SETUP_PAGES * buffer.WASM_PAGE)
        buffer.START.pack_into(self._header, 0, 0, 0, _SETUP_PAGES, 0)
        held_pages = exports["setup"](store, first_pages)
        variables = [export for export in exports.values() if isinstance(export, wasmtime.Global)]
        self._variables, self._heap_pages = variables, exports["pages"]
        if layer:
            held_pages = self._apply(Layer.decode(layer, _MAX_MEMORY_BYTES), held_pages)
        self._pages = held_pages + _SPARE_PAGES
        self._is_set_up = True
        # A job needs what the engine holds when a script starts, in whole MiB, and at least one more to work in.
        self.least_memory = (held_pages // 16 + 2) << 20
        self.snapshot = Snapshot(self._base, self._pages * buffer.WASM_PAGE)
        self._bound(self._pages)
        self._restore_globals = runtime.save_globals(store, variables)
        state = (self.snapshot.sha256, [variable.value(store) for variable in variables])
        self.image_sha256 = hashlib.sha256(repr(state).encode()).hexdigest()
        self._run = runtime.bind_run(store, exports["run"])
        self._collect_files = runtime.bind_run(store, exports["collect_files"])
        self._forget_job_files = runtime.bind_run(store, exports["forget_job_files"])

    def _apply(self, layer: Layer, held_pages: int) -> int:
        """Puts a layer on the engine that has just been set up, and returns how many pages it then holds."""
        held_pages = max(held_pages, layer.heap_pages)
        if (more := held_pages + _SPARE_PAGES - self._memory.size(self._store)) > 0:
            self._memory.grow(self._store, more)
        heap = runtime.view(self._base, held_pages * buffer.WASM_PAGE)
        for index, page in enumerate(layer.pages):
            heap[page * PAGE : (page + 1) * PAGE] = layer.data[index * PAGE : (index + 1) * PAGE]
        for variable, value in zip(self._variables, layer.globals, strict=True):
            variable.set_value(self._store, value)
        return held_pages

    def take_layer(self) -> Layer | None:
        """Returns what the last job left in the engine, less its files; or None if it ended by exiting."""
        if self._flags() & Flag.EXITED or self._forget_job_files():
            return None
        heap_pages = self._heap_pages(self._store)
        pages = self.snapshot.changed_pages(heap_pages * buffer.WASM_PAGE)
        data = b"".join(self._heap[page * PAGE : (page + 1) * PAGE] for page in pages)
        return Layer(heap_pages, tuple(variable.value(self._store) for variable in self._variables), tuple(pages), data)

    def attach(self, descriptor: int, layout: buffer.Layout, coordinator: Coordinator) -> tuple[memoryview, memoryview]:
        """Maps the buffer that this worker shares with the coordinator, and returns its window and its input area.

        Call this in the worker.
        """
        self._shared.grow(self._store, layout.size // buffer.WASM_PAGE - 1)
        address = mappings.map_at(
            runtime.address_of(self._store, self._shared), layout.size, mmap.MAP_SHARED, descriptor
        )
        self._stride, self._coordinator = layout.stride, coordinator
        window = runtime.view(address + layout.window_at, buffer.WINDOW_BYTES)
        return window, runtime.view(address + layout.input_at, layout.input_room)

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
        _, _, _, _, _, said, _, flags, _ = buffer.PROGRESS.unpack_from(self._header)
        if trap is None and not (said or flags):
            return None
        report = self._explain(trap)
        if flags & Flag.FILES_CHANGED and not (report and report.reason):
            return self._return_files() or report
        return report

    def _flags(self) -> int:
        flags: int = buffer.PROGRESS.unpack_from(self._header)[-2]
        return flags

    def _return_files(self) -> Report | None:
        """Has the guest write out the files that its script changed. Returns a report if that fails the job."""
        if self._collect_files():
            return Report("script_error", "the engine aborted while it returned the script's files")
        return Report("output_limit", _NAMES_TOO_LONG) if self._flags() & Flag.NAMES_TOO_LONG else None

    def _explain(self, trap: str | None) -> Report | None:
        _, _, _, _, _, said, _, flags, exit_code = buffer.PROGRESS.unpack_from(self._header)
        error, self._host.error = self._host.error, None
        if isinstance(error, Stop):
            return error.report
        if flags & Flag.OVERFLOWED:
            return Report("output_limit")
        ending = Ending(
            said=bytes(self._header[buffer.REPORT_AT : buffer.REPORT_AT + said]),
            exit_code=exit_code if flags & Flag.EXITED else None,
            memory_refused=bool(flags & Flag.MEMORY_REFUSED),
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
            if part < buffer.FIRST_FILE:
                data = self._parts[part][offset : offset + max_bytes]
            else:
                assert self._coordinator is not None
                data = self._coordinator.read_file(part, offset, max_bytes)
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
            assert self._coordinator is not None
            self._coordinator.call(self._range(at, count))

        def wait(milliseconds: float) -> bool:
            assert self._coordinator is not None
            self._parts[buffer.Part.REPLIES] = self._coordinator.wait(milliseconds)
            return bool(self._parts[buffer.Part.REPLIES])

        return {
            "size": ("i>I", lambda part: len(self._parts[part])),
            "read": ("iqII>I", read),
            "now": ("I>q", now),
            "random": ("II>", random),
            "sleep": ("q>", lambda nanoseconds: time.sleep(max(0, nanoseconds) / 1e9)),
            "call": ("II>", call),
            "wait": ("d>I", wait),
        }
