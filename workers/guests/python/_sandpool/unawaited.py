"""Deals with the coroutines that a script makes and never awaits, so that no tool call is silently left undone.

A tool call is made anyway, as it would be in JavaScript. One of the script's own coroutines fails the job.
"""

import concurrent.futures
import gc
import inspect
import opcode
import sys
import warnings
from types import CoroutineType, FrameType
from typing import Any

from _sandpool import tasks
from _sandpool.api import FILENAME
from _sandpool.tools import Call, calls, perform

_POP_EXCEPT, _POP_TOP = opcode.opmap["POP_EXCEPT"], opcode.opmap["POP_TOP"]

_started: list[tuple[Call, concurrent.futures.Future[Any]]] = []
_forgotten: list[str] = []  # the names of the script's own coroutines


def _call_of(coroutine: Any) -> Call | None:
    return coroutine.cr_frame.f_locals["call"] if coroutine.cr_code is perform.__code__ else None


def _start(call: Call) -> None:
    outcome: concurrent.futures.Future[Any] = concurrent.futures.Future()
    _started.append((call, outcome))
    try:
        calls.enqueue(call, outcome)
    except Exception as error:  # An argument has no JSON form.
        outcome.set_exception(error)


def _adopt(coroutine: Any, discarded: bool) -> bool:
    """Takes charge of a coroutine that will never be awaited. Returns False if it is of no concern.

    A cancellation or a failed call may be why the script never reached the `await`, so after one of those only a
    coroutine that a statement `discarded` counts as forgotten.
    """
    if call := _call_of(coroutine):
        if call.interruptions != calls.interruptions:
            return False
        _start(call)
        if discarded:  # Otherwise the script may be about to fail for want of the reply, so the call waits.
            calls.send()
        return True
    if coroutine.cr_code.co_filename == FILENAME and (discarded or not calls.interruptions):
        _forgotten.append(coroutine.__qualname__)
        return True
    return False


def _last_instructions(frame: FrameType) -> bytes:
    """The opcodes of the frame's last three code units, the current one last."""
    return frame.f_code.co_code[max(0, frame.f_lasti - 4) : frame.f_lasti + 1 : 2]


def _on_drop(coroutine: Any) -> None:
    """CPython calls this as it frees a coroutine that was neither started nor closed."""
    if calls.watched:
        instructions = _last_instructions(sys._getframe(1))
        # At the end of an `except` block, it was held by the traceback of an error that kept it from running.
        if _POP_EXCEPT not in instructions and _adopt(coroutine, discarded=instructions[-1] == _POP_TOP):
            return
    message = f"coroutine '{coroutine.__qualname__}' was never awaited"
    warnings.warn(message, RuntimeWarning, stacklevel=2, source=coroutine)


def finish() -> None:
    """Call when the script has ended well. Waits for the calls that nothing awaited, and raises the first failure."""
    tasks.finish()
    held: list[Any] = list(filter(CoroutineType.__instancecheck__, gc.get_objects()))
    held = [coroutine for coroutine in held if inspect.getcoroutinestate(coroutine) == inspect.CORO_CREATED]
    for coroutine in sorted(held, key=lambda coroutine: getattr(_call_of(coroutine), "number", 0)):
        if _adopt(coroutine, discarded=False):
            coroutine.close()
    if _forgotten:
        name = _forgotten[0]
        raise RuntimeError(f"{name}() was never awaited, so it did not run; write `await {name}(...)`")
    calls.send()
    for _, outcome in _started:
        while not outcome.done():
            calls.wait(None)
    for call, outcome in _started:
        if error := outcome.exception():
            error.add_note(f"It came from tools.{call.name}(...), which was not awaited.")
            vars(error)["script_line"] = call.line
            raise error


def install() -> None:
    vars(warnings)["_warn_unawaited_coroutine"] = _on_drop
