"""Keeps track of the tasks that nothing awaits, in a job that uses tools, and waits for their calls in progress.

`asyncio.run` would cancel them when its main coroutine ends, and the job would succeed with their calls undone. A task
that needs a further call fails the job, since the script may have left it behind on purpose.
"""

import ast
import asyncio
import linecache
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from _sandpool.api import FILENAME, is_script, script
from _sandpool.finishing import has_finished
from _sandpool.tools import calls

# A task that needs no tool for this many turns of the loop is taken to be idle.
_IDLE_TURNS = 100

_unawaited: dict[Any, None] = {}  # tasks and gatherings, in the order in which they were made
_abandoned: list[RuntimeError] = []


class _Watched(asyncio.Future[Any]):
    """Every way of awaiting a future adds a callback to it. Cancelling one also shows that it was not forgotten."""

    def add_done_callback(self, callback: Any, /, **options: Any) -> None:
        # The script's own callbacks wait for nothing.
        if not is_script(sys._getframe(1).f_code.co_filename):
            _unawaited.pop(self, None)
        super().add_done_callback(callback, **options)

    def cancel(self, msg: Any = None) -> bool:
        _unawaited.pop(self, None)
        calls.interruptions += not self.done()
        return super().cancel(msg)


class Task(_Watched, asyncio.Task[Any]):
    def __init__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> None:
        self._parent = asyncio.current_task() if loop is asyncio._get_running_loop() else None
        super().__init__(coroutine, loop=loop, **options)
        _unawaited[self] = None


class _GatheringFuture(_Watched, vars(asyncio.tasks)["_GatheringFuture"]):  # type: ignore[misc]
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if calls.watched:
            _unawaited[self] = None


def _pending(futures: Any) -> Iterator[Any]:
    """The unfinished ones, with each gathering replaced by its members."""
    for future in futures:
        if isinstance(future, _GatheringFuture):
            yield from () if future.done() else _pending(future._children)
        elif not future.done():
            yield future


def _forgotten(loop: asyncio.AbstractEventLoop) -> list[Any]:
    return [task for task in _pending(_unawaited) if task.get_loop() is loop]


def _awaited_calls(forgotten: list[Any]) -> list[Any]:
    """The tool calls that these tasks, or tasks that they made, are waiting for."""
    roots, found = set(forgotten), []
    for future, task in calls.callers.items():
        while task is not None and task not in roots:
            task = getattr(task, "_parent", None)
        if task is not None:
            found.append(future)
    return found


def _script_frames(task: Any) -> Iterator[FrameType]:
    coroutine = task.get_coro() if isinstance(task, asyncio.Task) else None
    while frame := getattr(coroutine, "cr_frame", None):
        if is_script(frame.f_code.co_filename):
            yield frame
        coroutine = getattr(coroutine, "cr_await", None)


def _is_in_while_loop(frame: FrameType) -> bool:
    filename = frame.f_code.co_filename
    source = script[0].decode() if filename == FILENAME else "".join(linecache.getlines(filename))
    loops = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.While)]
    return any(loop.lineno <= frame.f_lineno <= (loop.end_lineno or 0) for loop in loops)


def _note_if_abandoned(task: Any) -> None:
    """Notes an idle task that has tool calls in its code.

    One that idles in a `while` loop is a background worker or a heartbeat, which is meant to end with the script.
    """
    frames = list(_script_frames(task))
    if not any("tools" in frame.f_code.co_names for frame in frames):
        return
    if not any(map(_is_in_while_loop, frames)):
        name, line = frames[0].f_code.co_name, frames[-1].f_lineno
        message = f"the task for {name}() was never awaited, and was still waiting at line {line}; await or cancel it"
        _abandoned.append(RuntimeError(message))


def _drain(loop: asyncio.AbstractEventLoop) -> None:
    """Runs the loop until the calls that its forgotten tasks have sent are answered. No other call is sent."""
    idle_turns = 0
    calls.paused = True
    try:
        while (forgotten := _forgotten(loop)) and idle_turns < _IDLE_TURNS:
            if awaited := _awaited_calls(forgotten):
                if loop.is_closed() or not calls.unsent_futures().isdisjoint(awaited):
                    message = "a task was never awaited, and still had tool calls to make; await or cancel it"
                    _abandoned.append(RuntimeError(message))
                    return
                loop.run_until_complete(asyncio.wait(awaited))
            elif vars(loop)["_ready"]:  # A closed loop has nothing ready.
                idle_turns += 1
                loop.call_soon(loop.stop)
                loop.run_forever()
            else:
                break
    finally:
        calls.paused = False
    for task in forgotten:
        _note_if_abandoned(task)


def finish() -> None:
    """Drains the loops that the script ran by hand, and raises the first failure that nothing retrieved."""
    for loop in {task.get_loop() for task in _pending(_unawaited)}:
        _drain(loop)
    for future in _unawaited:
        if future._log_traceback:
            raise future.exception()
    if _abandoned:
        raise _abandoned[0]


def forget() -> None:
    _unawaited.clear()
    _abandoned.clear()


def _exit_runner(runner: Any, kind: object, error: BaseException | None, traceback: object) -> None:
    try:
        ended_well = error is None or (isinstance(error, SystemExit) and error.code in (None, 0))
        if _unawaited and ended_well and not has_finished[0] and runner._loop is not None:
            _drain(runner._loop)
    finally:
        runner.close()


def install() -> None:
    vars(asyncio.tasks)["_GatheringFuture"] = _GatheringFuture
    asyncio.Runner.__exit__ = _exit_runner  # type: ignore[method-assign, assignment]
