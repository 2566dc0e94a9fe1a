"""Turns an uncaught exception into the report that the host returns."""

import linecache
import re
import sqlite3
import sys
import traceback
from typing import Any

from _sandpool.api import FILENAME
from _sandpool.tools import calls

_MOST_FRAMES = 10
_MOST_TEXT = 2000
# What CPython says when a number does not fit a size or a C long, both of which have 64 bits on most hosts.
_PAST_32_BITS = re.compile(
    r"C (s?size_t|(unsigned )?long)$|index-sized integer|<= sys\.maxsize|^'[lLnN]' format requires"
)


def _keep_script_frames(summary: traceback.TracebackException, depth: int = 0) -> None:
    summary.stack[:] = [frame for frame in summary.stack if frame.filename == FILENAME][-_MOST_FRAMES:]
    if depth == _MOST_FRAMES:
        summary.__cause__ = summary.__context__ = None
    for inner in (summary.__cause__, summary.__context__, *(summary.exceptions or ())):
        if inner is not None:
            _keep_script_frames(inner, depth + 1)


def _advice(error: BaseException, text: str) -> str:
    if "'coroutine' object" in text:
        return "; a tool or an async function was called without await"
    if _PAST_32_BITS.search(text):
        return (
            "; this Python is 32-bit, so a length, index, count or C long must be below 2**31: use sys.maxsize for "
            "no limit, random.randrange to draw from a larger range, and the code 'q' in struct and array"
        )
    if isinstance(error, AttributeError | ImportError) and "hashlib" in text and "'scrypt'" in text:
        return "; scrypt needs OpenSSL, which is not here: use hashlib.pbkdf2_hmac"
    if isinstance(error, RuntimeError) and text.startswith(("can't start new thread", "This Python build lacks multi")):
        return "; there are no threads or processes here: call the function, or use ThreadPoolExecutor, which does"
    if isinstance(error, sqlite3.OperationalError) and text in ("disk I/O error", "unable to open database file"):
        return "; there are no files here: connect to ':memory:', and leave temp_store as it is"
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
    line = summary.stack[-1].lineno if summary.stack else vars(error).get("script_line")
    reason = "script_error"
    if isinstance(error, RecursionError):
        reason = "stack_overflow"
    elif isinstance(error, MemoryError):
        reason = "stack_overflow" if "Parser stack" in str(error) else "memory_limit"
    elif not started:
        reason, line = "syntax_error", getattr(error, "lineno", None)
    name = type(error).__name__[:100]
    text = str(error.msg if isinstance(error, SyntaxError) else vars(summary)["_str"])[:_MOST_TEXT]
    headline = f"{name}{': ' if text else ''}{text}{f' (line {line})' if line else ''}{_advice(error, text)}"
    trace = "".join(part if len(part) < _MOST_TEXT else part[:_MOST_TEXT] + "...\n" for part in summary.format())
    message = f"{headline}\n{trace[-3 * _MOST_TEXT :].rstrip()}" if line else headline
    return {"reason": reason, "type": name, "line": line, "message": message}
