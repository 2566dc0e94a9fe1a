"""Turns an uncaught exception into the report that the host returns."""

import linecache
import sys
import traceback
from typing import Any

from _sandpool.tools import calls

FILENAME = "script.py"
_MOST_FRAMES = 10
_MOST_TEXT = 2000


def _keep_script_frames(summary: traceback.TracebackException, depth: int = 0) -> None:
    summary.stack[:] = [frame for frame in summary.stack if frame.filename == FILENAME][-_MOST_FRAMES:]
    if depth == _MOST_FRAMES:
        summary.__cause__ = summary.__context__ = None
    for inner in (summary.__cause__, summary.__context__, *(summary.exceptions or ())):
        if inner is not None:
            _keep_script_frames(inner, depth + 1)


def _advice(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError):
        return "; only the standard library is available here, less what needs files, threads, a network or C libraries"
    if isinstance(error, FileNotFoundError):
        return "; there are no files here: read data with read_text(alias)"
    if isinstance(error, NameError) and error.name in calls.names:
        return f"; call it as await tools.{error.name}(...)"
    if isinstance(error, NameError) and error.name in ("data", "text", "stdin", "readText"):
        return "; read a source with read_text, read_lines or read_json"
    if isinstance(error, SyntaxError) and error.msg == "'return' outside function":
        return "; end the script with the expression itself, which is then its value"
    return ""


def describe(error: BaseException, source: bytes, started: bool) -> dict[str, Any]:
    if isinstance(error, SystemExit):
        code = error.code if isinstance(error.code, int) else 1
        said = "" if isinstance(error.code, int) else f": {error.code!s:.{_MOST_TEXT}}"
        message = f"SystemExit: the script exited with status {code:d}{said}"
        return {"reason": "script_error", "type": "SystemExit", "message": message, "exitCode": int(code)}
    sys.setrecursionlimit(1000)
    linecache.cache[FILENAME] = (len(source), None, source.decode().splitlines(keepends=True), FILENAME)
    # Only the innermost frames are read, however deep the script had gone.
    summary = traceback.TracebackException.from_exception(error, limit=-100, lookup_lines=False, max_group_width=3)
    _keep_script_frames(summary)
    line = summary.stack[-1].lineno if summary.stack else None
    reason = "script_error"
    if isinstance(error, RecursionError):
        reason = "stack_overflow"
    elif isinstance(error, MemoryError):
        reason = "stack_overflow" if "Parser stack" in str(error) else "memory_limit"
    elif not started:
        reason, line = "syntax_error", getattr(error, "lineno", None)
    name = type(error).__name__[:100]
    text = str(error.msg if isinstance(error, SyntaxError) else vars(summary)["_str"])[:_MOST_TEXT]
    headline = f"{name}{': ' if text else ''}{text}{f' (line {line})' if line else ''}{_advice(error)}"
    trace = "".join(part if len(part) < _MOST_TEXT else part[:_MOST_TEXT] + "...\n" for part in summary.format())
    message = f"{headline}\n{trace[-3 * _MOST_TEXT :].rstrip()}" if line else headline
    return {"reason": reason, "type": name, "line": line, "message": message}
