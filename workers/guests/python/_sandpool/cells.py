"""What a cell, or a prepared script's top level, needs besides what any job does: all that a job would end goes on."""

import asyncio
import contextvars
import io
import sys
import weakref
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from wit_world import wipe_freed_blocks

from _sandpool import api, finishing, generators, heap, sqlite, streams, unawaited
from _sandpool.errors import remember_source
from _sandpool.tasks import Task
from _sandpool.tools import calls

MAX_REPR = 4000


class _Session:
    def __init__(self) -> None:
        # Every cell runs in this, whether it awaits or not, so that context variables last.
        self.variables: contextvars.Context | None = None
        self.loop: asyncio.AbstractEventLoop | None = None
        self.had_stdin = False
        self.streams: weakref.WeakSet[io.IOBase] = weakref.WeakSet()


_session = _Session()


def keep_context() -> None:
    if _session.variables is None:
        _session.variables = contextvars.copy_context()


def begin(number: int, source: bytes) -> str:
    """Returns the cell's file name."""
    wipe_freed_blocks()
    remember_source(filename := f"<cell {number}>", source)
    keep_context()
    has_stdin = "input" in api.aliases
    if _session.had_stdin or has_stdin or getattr(sys.stdin, "closed", False):  # `exit()` closes it.
        streams.open_stdin()
    _session.had_stdin = has_stdin
    return filename


def call(function: Callable[..., Any], *args: Any) -> Any:
    assert _session.variables is not None
    return _session.variables.run(function, *args)


def run_to_end(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Like `asyncio.run`, but its loop lasts, and with it the cell's queues, tasks and async generators."""
    if _session.loop is None or _session.loop.is_closed():
        _session.loop = asyncio.new_event_loop()
    loop = _session.loop
    loop.set_task_factory(Task if calls.watched else None)
    earlier = asyncio.all_tasks(loop)
    try:
        return loop.run_until_complete(loop.create_task(coroutine, context=_session.variables))
    except BaseException:
        # The tasks of a cell that failed end with it, so that they do not go on unseen during a later one.
        if left := asyncio.all_tasks(loop) - earlier:
            for task in left:
                task.cancel()
            loop.run_until_complete(asyncio.gather(*left, return_exceptions=True))
        raise


def flush() -> None:
    """The heap is frozen between cells, so the streams that earlier ones made cannot be searched for again."""
    if made := streams.made_by_script():
        _session.streams.update(made)
    streams.flush(list(_session.streams) if _session.streams else ())


def shown(value: Any) -> str:
    """Returns a value as a REPL would show it."""
    with suppress(Exception):
        return cut(repr(value))
    return object.__repr__(value)[:MAX_REPR]


def cut(text: str) -> str:
    return text if len(text) <= MAX_REPR else f"{text[: MAX_REPR - 3]}..."


def end() -> None:
    finishing.forget()
    calls.drop_all()
    unawaited.forget()
    generators.blank()
    sqlite.random_bytes.forget()
    heap.freeze_cell()
