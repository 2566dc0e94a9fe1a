"""One instance of an engine: running a job from its clean state, or from a layer on top of that."""

import hashlib
import mmap
import time
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import wasmtime

from sandpool_workers import runtime
from sandpool_workers.engines.base import Engine, GuestExit, JobInput, Stop
from sandpool_workers.imports import CoordinatorLink, Imports
from sandpool_workers.memory import mappings
from sandpool_workers.memory.layers import BadLayerError, Layers
from sandpool_workers.memory.snapshot import Snapshot
from sandpool_workers.wire import buffer, messages
from sandpool_workers.wire.buffer import WASM_PAGE, Flag
from sandpool_workers.wire.files import MAX_FILE_NAME_BYTES
from sandpool_workers.wire.messages import Keep, Kept, Report
from sandpool_workers.world import RecordedWorld, World

_SETUP_PAGES = 1024
# These pages are added to the image, so that small jobs can grow without reaching the tail. Pages in the tail are
# discarded after each job, which costs more than copying them back.
_SPARE_PAGES = 8
_MAX_STACK_FRAME_BYTES = 16 << 10  # A function that calls no other uses its frame without moving the stack pointer.
_NAMES_TOO_LONG = (
    f"the script left too many files to name: a name may take {MAX_FILE_NAME_BYTES} bytes, and all of them "
    f"{buffer.FILE_LIST_ROOM}; keep scratch files in /tmp, or put the files in one archive"
)
_REAL_WORLD = World()


class Sandbox:
    """An engine that is set up and ready to run.

    It is made once, in the fork server, and each worker inherits a copy. The layer of the owner's `packages` becomes
    part of its image. That only copies bytes, so their code never runs outside a worker.
    """

    def __init__(
        self, engine: Engine, compiler: wasmtime.Engine, module: wasmtime.Module, packages: messages.Layer | None = None
    ) -> None:
        self._engine, self._imports, self._host = engine, Imports(), runtime.Host(compiler)
        self._started = 0.0
        self._imports.define_in(self._host)
        self._store = store = wasmtime.Store(compiler)
        exports: Any = self._host.linker.instantiate(store, module).exports(store)
        self._memory, self._shared = exports["memory"], exports["buffer"]
        self._stack_pointer = exports.get("stack_pointer")
        self._base = runtime.address_of(store, self._memory)
        self._header = runtime.view(runtime.address_of(store, self._shared), buffer.FILE_LIST_AT)
        self._globals = runtime.Globals(store, [each for each in exports.values() if isinstance(each, wasmtime.Global)])
        self._run = runtime.bind_run(store, exports["run"])
        self._begin_cell = runtime.bind_run(store, exports["begin_cell"])
        self._collect_files = runtime.bind_run(store, exports["collect_files"])
        self._forget_job_files = runtime.bind_run(store, exports["forget_job_files"])
        self.layers = Layers(store, exports, self._base)
        self.has_layer = False  # Whether the memory may hold anything of a layer, and so must not be used as it is.
        self._can_keep = False
        self._restore_layer_globals: Callable[[], None] | None = None  # It is set by the first call from a layer.
        self._is_after_call = False  # Whether the memory is still as a call has left it.

        first_pages = self._memory.size(store)
        self._grow_to(setup_pages := max(_SETUP_PAGES, first_pages + _SETUP_PAGES // 4))
        buffer.START.pack_into(self._header, 0, 0, 0, setup_pages, 0, 0)
        held_pages = exports["setup"](store, first_pages)
        if packages:
            held_pages = self._add_to_image(packages, held_pages)
        self.image_pages, self._pages = held_pages, held_pages + _SPARE_PAGES
        # A job needs what the engine holds when a script starts, in whole MiB, and at least one more to work in.
        self.least_memory = (held_pages // 16 + 2) << 20
        self.snapshot = Snapshot(self._base, self._pages * WASM_PAGE, self.layers.start_from)
        self._bound(self._pages)
        self._clean_globals = self._globals.values()
        self._restore_globals = self._globals.restorer()
        self.image_sha256 = hashlib.sha256(repr((self.snapshot.sha256, self._clean_globals)).encode()).hexdigest()
        self._imports.world = _REAL_WORLD

    def _add_to_image(self, layer: messages.Layer, held_pages: int) -> int:
        """Puts a layer on the engine that has just been set up, and returns how many pages it then holds."""
        held_pages = max(held_pages, layer.kept.heap_pages)
        self._grow_to(held_pages + _SPARE_PAGES)
        self.layers.cover(held_pages * WASM_PAGE)
        for patch in layer.patches:
            self.layers.apply(patch)
        mappings.zero(self._base + held_pages * WASM_PAGE, self._memory.data_len(self._store) - held_pages * WASM_PAGE)
        self._globals.assign(layer.kept.globals)
        return held_pages

    def attach(self, descriptor: int, layout: buffer.Layout, coordinator: CoordinatorLink) -> memoryview:
        """Maps the buffer that this worker shares with the coordinator, and returns it.

        Call this in the worker.
        """
        self._shared.grow(self._store, layout.size // WASM_PAGE - 1)
        address = runtime.address_of(self._store, self._shared)
        mappings.map_at(address, layout.size, mmap.MAP_SHARED, descriptor)
        self._stride, self._imports.coordinator = layout.stride, coordinator
        self._clock_log = runtime.view(address + layout.log_at, buffer.CLOCK_ROOM)
        return runtime.view(address, layout.size)

    def _grow_to(self, pages: int) -> None:
        if (more := pages - self._memory.size(self._store)) > 0:
            self._memory.grow(self._store, more)
        self._imports.heap = runtime.view(self._base, pages * WASM_PAGE)

    def _bound(self, pages: int) -> None:
        self._grow_to(pages)
        self._pages = pages
        self.snapshot.bound(pages * WASM_PAGE, self._memory.data_len(self._store))

    def enter(self, entry: messages.Enter) -> None:
        """Makes the engine clean, and ready for a layer's patches. Raises BadLayerError."""
        self.leave()
        self.has_layer = True
        if entry.memory_pages != self._pages:
            self._bound(entry.memory_pages)
        self.layers.cover(entry.memory_pages * WASM_PAGE)
        self.layers.heap_pages = entry.heap_pages
        if entry.globals is not None:
            if len(entry.globals) != len(self._clean_globals):
                raise BadLayerError
            self._globals.assign(entry.globals)

    def leave(self) -> None:
        """Removes all trace of the layer, if there is one."""
        if self.has_layer:
            self.layers.forget(self.snapshot)
            self.reset()
            self.has_layer, self._is_after_call, self._restore_layer_globals = False, False, None

    def run(self, job: JobInput, run: messages.Run) -> Report | None:
        """Runs a job, and returns its report, if any. Call `keep`, `reset` or `leave` before the next job."""
        if run.memory_pages != self._pages:
            self._bound(run.memory_pages)
        buffer.USAGE.pack_into(self._header, buffer.USAGE_AT, time.process_time(), 0, 0)
        report = self._run_job(job, run)
        buffer.CPU_TIME.pack_into(self._header, buffer.CPU_AT_END_AT, time.process_time())
        return report

    def _run_job(self, job: JobInput, run: messages.Run) -> Report | None:
        self._started, chance = time.monotonic(), run.chance
        seen_to_start = messages.CLOCK_ORIGIN_NS / 1e9 if chance else self._started
        start = (self._started, run.max_output_bytes, run.memory_pages, self._stride, seen_to_start)
        buffer.START.pack_into(self._header, 0, *start)
        self._imports.world = RecordedWorld(chance, self._header, self._clock_log) if chance else _REAL_WORLD
        self._imports.parts = self._engine.load(job, self._imports.heap)
        is_cell = job.is_cell
        if job.is_call:
            self._restore_layer_globals = self._restore_layer_globals or self._globals.restorer()
            self._is_after_call = True
        trap = (is_cell and self._begin_cell()) or self._run()
        self._can_keep = trap is None  # A trap leaves the engine in the middle of something.
        _, _, _, _, _, said, _, flags, _ = buffer.PROGRESS.unpack_from(self._header)
        if trap is None and not (said or flags or is_cell):
            return None
        report = self._explain(trap)
        # A cell also returns what was changed by the cells before it that raised.
        if (flags & Flag.FILES_CHANGED or is_cell) and not (report and report.reason):
            return self._return_files() or report
        return report

    def _return_files(self) -> Report | None:
        """Has the guest write out the files that its script changed. Returns a report if that fails the job."""
        if trap := self._collect_files():
            self._can_keep = False
            return self._explain(trap)
        flags = buffer.PROGRESS.unpack_from(self._header)[-2]
        return Report("output_limit", _NAMES_TOO_LONG) if flags & Flag.NAMES_TOO_LONG else None

    def _explain(self, trap: str | None) -> Report | None:
        _, _, _, _, _, said, _, flags, exit_code = buffer.PROGRESS.unpack_from(self._header)
        error, self._host.error = self._host.error, None
        if isinstance(error, Stop):
            return error.report
        if flags & Flag.OVERFLOWED:
            return Report("output_limit")
        ending = GuestExit(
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
        return self._stack_pointer is not None and self._stack_pointer.value(self._store) < _MAX_STACK_FRAME_BYTES

    def keep(self, keep: Keep) -> Iterator[bytes | Kept]:
        """Yields the patches for what the last job changed, and then the rest of its state.

        It yields nothing if the job ended in a trap or an exit, since the engine could not go on from there.
        """
        if not self._can_keep or (keep is Keep.PACKAGES and self._forget_job_files()):
            return
        end = self._pages * WASM_PAGE
        self.layers.cover(end)
        if keep is Keep.EVERYTHING:
            self.layers.forget(self.snapshot)
        written = self.snapshot.tracker.written()
        yield from self.layers.patches(written, end)
        dedicates = keep >= Keep.CHANGES and self.snapshot.tracker.is_on and self.layers.is_worth_dedicating()
        yield Kept(self.layers.heap_pages, self._globals.values(), dedicates or self.layers.is_dedicated)

    def settle(self, kept: Kept) -> None:
        """Gets ready for the session's next cell, once the last one has been answered."""
        self._imports.parts = []
        if self.layers.is_dedicated:
            if self.layers.has_much_written():
                mappings.discard(self._base, self._pages * WASM_PAGE)
        elif kept.is_dedicated:
            self.layers.dedicate(self._pages * WASM_PAGE)

    def return_to_layer(self) -> None:
        """Undoes the last call of a prepared script, if that has not been done."""
        if not self._is_after_call:
            return
        assert self._restore_layer_globals is not None
        self._imports.parts, self._is_after_call = [], False
        if self.layers.is_dedicated:
            self.snapshot.restore(time.monotonic() - self._started)
        else:
            self.layers.revert(self.snapshot)
        self._restore_layer_globals()

    def dedicate_if_worth_it(self) -> bool:
        """Makes the prepared script's layer the image, if it has been called often enough. Returns whether it did."""
        is_tracked = self.snapshot.tracker.is_on
        # A jq filter has only been compiled. Its layer is cheap to copy back, and an image of its own
        # would make the worker several times larger, late in a long run.
        may_pay = self._engine.has_entries or not is_tracked
        if is_worth_it := may_pay and self.layers.is_worth_making_image(is_tracked):
            self.layers.make_image(self.snapshot, _SPARE_PAGES * WASM_PAGE)
        return is_worth_it

    @property
    def seconds_running(self) -> float:
        return time.monotonic() - self._started

    def reset(self) -> None:
        self._imports.parts = []
        self.snapshot.restore(time.monotonic() - self._started)
        self._restore_globals()

    def warm_up(self) -> None:
        """Runs an idle script, so that the first job is not slowed by page faults.

        A new worker shares its pages with the fork server, and must copy each one at its first write.
        """
        context = messages.encode(messages.Context([], [], [], 0, (), msgspec.Raw(b"{}")))
        self._imports.parts = self._engine.load(JobInput(self._engine.idle_script, context, {}), self._imports.heap)
        self._started = time.monotonic()
        self._run()
        self.reset()
        self._header[: buffer.REPORT_AT] = bytes(buffer.REPORT_AT)
