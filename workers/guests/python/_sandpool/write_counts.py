"""Keeps the count that a write to stdout or stderr returns from becoming the script's value."""

import _csv
import ast
import builtins
import csv
import gc
import io
import os
from typing import Any

_WRAPPER = "<without count>"  # a built-in whose name no script can spell
_METHODS = ("write", "writerow", "writeheader")
_STANDARD_DESCRIPTORS = (1, 2)


def _writes_to_standard_stream(function: Any) -> bool:
    if getattr(function, "__name__", None) not in _METHODS:
        return False
    owner = getattr(function, "__self__", None)
    if isinstance(owner, csv.DictWriter):
        owner = owner.writer
    if isinstance(owner, _csv.Writer):  # It returns what its file's `write` does, and holds that method.
        return any(map(_writes_to_standard_stream, gc.get_referents(owner)))
    try:
        return isinstance(owner, io.IOBase) and owner.fileno() in _STANDARD_DESCRIPTORS
    except (OSError, ValueError):  # It is in memory, or closed.
        return False


def _without_count(function: Any) -> Any:
    """Gives the function itself, or for a write to a standard stream one that returns None."""
    if function is not os.write and not _writes_to_standard_stream(function):
        return function

    def write(*args: Any, **kwargs: Any) -> Any:
        count = function(*args, **kwargs)
        if function is os.write and args[0] not in _STANDARD_DESCRIPTORS:
            return count
        return None if isinstance(count, int) else count

    return write


def drop(last: ast.expr) -> None:
    """Rewrites each call that may be a write and whose result would be the value of `last`."""
    if isinstance(last, ast.IfExp):
        drop(last.body)
        drop(last.orelse)
    elif isinstance(last, ast.BoolOp):
        drop(last.values[-1])
    elif isinstance(last, ast.Call):
        callee = last.func
        if isinstance(callee, ast.Name) or (isinstance(callee, ast.Attribute) and callee.attr in _METHODS):
            wrapper = ast.copy_location(ast.Name(_WRAPPER, ast.Load()), callee)
            last.func = ast.copy_location(ast.Call(wrapper, [callee], []), callee)


def install() -> None:
    vars(builtins)[_WRAPPER] = _without_count
