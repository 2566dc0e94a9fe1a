"""Keeps our own frames out of what the `traceback` module shows, and so out of what `logging` shows too."""

import os
import traceback
from collections.abc import Callable, Iterator
from functools import wraps
from sys import _getframe
from types import FrameType, TracebackType
from typing import Any

_OURS = (os.path.dirname(__file__) + "/", "/world/", "/bundled/")  # noqa: PTH120
_LIBRARY = ("/python/", "<frozen ")
_Walk = Callable[[TracebackType | None], Iterator[tuple[FrameType, Any]]]


def _without_ours(walk: _Walk) -> _Walk:
    @wraps(walk)
    def filtered(tb: TracebackType | None) -> Iterator[tuple[FrameType, Any]]:
        return (step for step in walk(tb) if not step[0].f_code.co_filename.startswith(_OURS))

    return filtered


@wraps(traceback.walk_stack)
def _walk_stack(f: FrameType | None) -> Iterator[tuple[FrameType, int]]:
    """It ends at the script's outermost frame. Any of the library's beyond that are the event loop that we started."""
    frame, steps = f or _getframe().f_back, []
    while frame:
        if not frame.f_code.co_filename.startswith(_OURS):
            steps.append((frame, frame.f_lineno))
        frame = frame.f_back
    while len(steps) > 1 and steps[-1][0].f_code.co_filename.startswith(_LIBRARY):
        steps.pop()
    return iter(steps)


def install() -> None:
    names = vars(traceback)
    names["walk_stack"] = _walk_stack
    for name in ("walk_tb", "_walk_tb_with_full_positions"):
        names[name] = _without_ours(names[name])
