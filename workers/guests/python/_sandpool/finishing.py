"""Ends a script because a tool has finished it, whatever the script catches."""

import opcode
import sys
from types import CodeType, FrameType
from typing import Any, NoReturn

from _sandpool.api import is_script

_monitoring: Any = vars(sys)["monitoring"]
_TOOL_ID = 4  # CPython reserves this one for no kind of tool.
_LEAVING_WITH = bytes([opcode.opmap["WITH_EXCEPT_START"]])
_watched: list[CodeType] = []
has_finished = [False]


class Finished(SystemExit):
    """As a SystemExit, it passes `except Exception`, and stops an event loop at once."""


def _on_line(code: CodeType, line: int) -> None:
    """Raises it again on any line, so no `except` or `finally` block runs. A `with` may still close what it opened."""
    at = sys._getframe(1).f_lasti
    if _LEAVING_WITH not in code.co_code[at : at + 4 : 2]:
        raise Finished


def finish() -> NoReturn:
    if not has_finished[0]:
        has_finished[0] = True
        _monitoring.use_tool_id(_TOOL_ID, "sandpool")
        _monitoring.register_callback(_TOOL_ID, _monitoring.events.LINE, _on_line)
    frame: FrameType | None = sys._getframe()
    while frame:
        if is_script(frame.f_code.co_filename):
            _watched.append(frame.f_code)
            _monitoring.set_local_events(_TOOL_ID, frame.f_code, _monitoring.events.LINE)
        frame = frame.f_back
    raise Finished


def forget() -> None:
    """Lets a session's next cell run."""
    if has_finished[0]:
        has_finished[0] = False
        while _watched:
            _monitoring.set_local_events(_TOOL_ID, _watched.pop(), 0)
        _monitoring.free_tool_id(_TOOL_ID)
