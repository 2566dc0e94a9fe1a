"""Fails a job that makes a tool call, or a coroutine of its own, and never awaits it.

The call is not made for the script, because one that was forgotten cannot be told from one that was skipped on purpose.
"""

import gc
import inspect
import opcode
import sys
import warnings
from types import CoroutineType, FrameType
from typing import Any

from _sandpool import tasks
from _sandpool.api import is_script
from _sandpool.tools import calls, perform

_POP_EXCEPT, _POP_TOP = opcode.opmap["POP_EXCEPT"], opcode.opmap["POP_TOP"]

_forgotten: list[tuple[str, int | None]] = []  # the name of each, and for a tool call its line


def _note_if_forgotten(coroutine: Any, discarded: bool) -> None:
    """Notes a coroutine that will never be awaited, unless the script had cause to give it up.

    A cancellation or a failed call since it was made is such a cause. When one of the script's own coroutines was made
    is unknown, so after any such event it counts as forgotten only if a statement `discarded` it.
    """
    if coroutine.cr_code is perform.__code__:
        call = coroutine.cr_frame.f_locals["call"]
        if call.interruptions == calls.interruptions:
            _forgotten.append((coroutine.__qualname__, call.line))
    elif is_script(coroutine.cr_code.co_filename) and (discarded or not calls.interruptions):
        _forgotten.append((coroutine.__qualname__, None))


def _last_instructions(frame: FrameType) -> bytes:
    """The opcodes of the frame's last three code units, the current one last."""
    return frame.f_code.co_code[max(0, frame.f_lasti - 4) : frame.f_lasti + 1 : 2]


def _on_drop(coroutine: Any) -> None:
    """CPython calls this as it frees a coroutine that was neither started nor closed."""
    if calls.watched:
        instructions = _last_instructions(sys._getframe(1))
        # At the end of an `except` block, it was held by the traceback of an error that kept it from running.
        if _POP_EXCEPT not in instructions:
            _note_if_forgotten(coroutine, discarded=instructions[-1] == _POP_TOP)
    message = f"coroutine '{coroutine.__qualname__}' was never awaited"
    warnings.warn(message, RuntimeWarning, stacklevel=2, source=coroutine)


def finish() -> None:
    """Call when the script has ended well. Raises if it left work undone."""
    tasks.finish()
    held: list[Any] = list(filter(CoroutineType.__instancecheck__, gc.get_objects()))
    for coroutine in held:
        if inspect.getcoroutinestate(coroutine) == inspect.CORO_CREATED:
            _note_if_forgotten(coroutine, discarded=False)
    if _forgotten:
        name, line = _forgotten[0]
        error = RuntimeError(
            f"{name}() was never awaited, so it did not run; write `await {name}(...)`, "
            "or to skip a call on purpose, call its close()"
        )
        vars(error)["script_line"] = line
        raise error


def forget() -> None:
    """Keeps a cell from answering for what the cells before it left undone."""
    _forgotten.clear()
    tasks.forget()


def install() -> None:
    vars(warnings)["_warn_unawaited_coroutine"] = _on_drop
