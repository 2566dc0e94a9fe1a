"""Loads an engine's compiled form from the cache, compiling it when that is missing, stale or damaged."""

import fcntl
import hashlib
import os
import platform
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import wasmtime

from sandpool_workers import runtime
from sandpool_workers.process import cache_folder
from sandpool_workers.process.lifeline import Lifeline


def _processor() -> str:
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        return next((line for line in lines if line.startswith(("flags", "Features"))), "")
    return platform.processor()


def _compile(source: bytes, stack_bytes: int, path: Path | None, lifeline: Lifeline, reply: Any) -> None:
    lifeline.attach()
    with suppress(OSError):  # Some hosts refuse any change of priority.
        os.nice(5)  # Let jobs in other languages go first.
    engine = runtime.new_engine(stack_bytes)
    if path and cache_folder.usable(path.parent):
        # If two pools start at once, this lock makes one compile and the other find the result in the cache. It is
        # released when this process ends.
        with suppress(OSError):
            fcntl.flock(os.open(path.with_suffix(".lock"), os.O_CREAT | os.O_RDWR, 0o600), fcntl.LOCK_EX)
    with suppress(wasmtime.WasmtimeError):
        if path and (found := cache_folder.read(path)) and wasmtime.Module.deserialize(engine, found):
            reply.send_bytes(found)
            return
    compiled = bytes(wasmtime.Module(engine, source).serialize())
    if path:
        cache_folder.write(path, compiled)
    reply.send_bytes(compiled)


def _compile_elsewhere(source: bytes, stack_bytes: int, path: Path | None, control: int, lifeline: Lifeline) -> bytes:
    """Compiles the engine in a child process.

    Compiling starts threads, and a process that has threads cannot safely fork workers.
    """
    import multiprocess.connection

    receiver, sender = multiprocess.Pipe(duplex=False)
    arguments = (source, stack_bytes, path, lifeline, sender)
    compiler = multiprocess.get_context("fork").Process(target=_compile, args=arguments)
    compiler.start()
    sender.close()
    try:
        if receiver not in multiprocess.connection.wait([receiver, control]):
            raise SystemExit  # The coordinator is gone.
        compiled: bytes = receiver.recv_bytes()
    finally:
        receiver.close()
        compiler.kill()
        compiler.join()
        compiler.close()
    return compiled


def load(
    file: Path,
    sha256: str,
    stack_bytes: int,
    cache: Path | None,
    control: int,
    lifeline: Lifeline,
    on_compile: Callable[[], None],
) -> tuple[wasmtime.Engine, wasmtime.Module]:
    """Loads an engine from the cache, or else calls `on_compile` and compiles it.

    `file` must have the hash `sha256`. `control` is a descriptor that becomes readable when the engine is no longer
    wanted.
    """

    def verified(found: str) -> None:
        if found != sha256:
            raise ValueError(f"{file} has SHA-256 {found}, not the {sha256} recorded when sandpool was built")

    settings = hashlib.sha256(Path(runtime.__file__).read_bytes()).hexdigest()
    key = repr((sha256, runtime.version(), settings, stack_bytes, platform.machine(), _processor()))
    path = cache / f"{file.stem}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.cwasm" if cache else None
    intact: list[bool] = []
    with file.open("rb") as opened:
        # Check the engine and its compiled form in parallel, since CPython's two files take 40 ms to read.
        (checking := threading.Thread(target=lambda: intact.append(bool(path and cache_folder.intact(path))))).start()
        found = hashlib.file_digest(opened, "sha256").hexdigest()
        checking.join()
    verified(found)
    engine = runtime.new_engine(stack_bytes)
    with suppress(wasmtime.WasmtimeError):
        if intact == [True]:
            return engine, wasmtime.Module.deserialize_file(engine, str(path))
    on_compile()
    # Hash the very bytes that will be compiled, in case the file has changed since it was checked.
    verified(hashlib.sha256(source := file.read_bytes()).hexdigest())
    compiled = _compile_elsewhere(source, stack_bytes, path, control, lifeline)
    with suppress(wasmtime.WasmtimeError):
        # Prefer to map the cached file, so that its pages are shared with other pools.
        if path and cache_folder.intact(path):
            return engine, wasmtime.Module.deserialize_file(engine, str(path))
    return engine, wasmtime.Module.deserialize(engine, compiled)
