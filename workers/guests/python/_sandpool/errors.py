"""Turns an uncaught exception into the report that the host returns."""

import errno
import linecache
import os
import re
import sqlite3
import sys
import traceback
from typing import Any

from wit_world import missing_file_advice

from _sandpool import files, packages
from _sandpool.api import FILENAME, aliases, is_script
from _sandpool.tools import bare_names, calls

_MOST_FRAMES = 10
_MOST_TEXT = 2000
_WHERE_TO_WRITE = "a script can write only in its working folder, with a relative path, and in /tmp"
_HOW_TO_GET_NUMPY = (
    "; for NumPy and pandas, the pool's owner must install the wheel sandpool-numpy, which `make numpy` builds, and "
    "name the package pandas, as with --package python:pandas"
)
# What CPython says when a number does not fit a size or a C long, both of which have 64 bits on most hosts.
_PAST_32_BITS = re.compile(
    r"C (s?size_t|(unsigned )?long)$|index-sized integer|<= sys\.maxsize|^'[lLnN]' format requires"
)
# What `import`, `tarfile`, `zipfile` and `shutil` say when they need a compressor that is absent.
_NO_COMPRESSOR = re.compile(r"\b_?(bz2|lzma|zstd)\b('$|\)? module)|unknown archive format '(bz|xz|zstd)tar'")
_IPYTHON_COMMAND = re.compile(r"\s*(!|%%?)[a-z]")

# What to do about things that a native Python has, by the error that their absence causes.
_ABSENT = {
    r"(attribute|name) 'fwalk'|^(list|scan)dir: .*None, not int$": "a folder is listed only by its path: use os.walk",
    r"(attribute|name) '(statvfs|disk_usage)'": "there is no disk here: files take the job's memory",
    r"(attribute|name) 'C(Safe|Full|Base|Unsafe)?(Load|Dump)er'": "PyYAML has no C part here: drop the C",
    r"(`Import|accessor requires) (openpyxl|tabulate|[Jj]inja2)": "the pool's owner can add it as a package",
    r"`Import \w|matplotlib is required|a usable engine": "there is no SciPy, Matplotlib, PyArrow, lxml or pip here",
    r"features you requested: (lxml|xml)": "lxml is native code: use 'html.parser', or xml.etree for XML",
    r"wasi does not support processes": "no other program can run here: do that work in Python",
    r"^name '(display|get_ipython)' is not defined": "this is not IPython: use print, or end with an expression",
}
_ABSENT_PATTERNS = [(re.compile(pattern), advice) for pattern, advice in _ABSENT.items()]


def _is_own(filename: str) -> bool:
    """Whether this is the script, or a module among its files, whose path may be relative."""
    return files.is_writable(filename) if filename.startswith("/") else filename.endswith(".py") or is_script(filename)


def _script_place(error: BaseException) -> tuple[str | None, int | None]:
    """The file name and the line of the script, or of the cell, that was running last."""
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return next((place for place in reversed(places) if is_script(place[0])), (None, vars(error).get("script_line")))


def _keep_script_frames(summary: traceback.TracebackException, depth: int = 0) -> None:
    summary.stack[:] = [frame for frame in summary.stack if _is_own(frame.filename)][-_MOST_FRAMES:]
    if depth == _MOST_FRAMES:
        summary.__cause__ = summary.__context__ = None
    for inner in (summary.__cause__, summary.__context__, *(summary.exceptions or ())):
        if inner is not None:
            _keep_script_frames(inner, depth + 1)


def _file_advice(error: OSError) -> str:
    if error.errno == errno.EROFS:
        return f"; {_WHERE_TO_WRITE}"
    if error.errno == errno.EPERM and error.filename2 is not None:
        return "; there are no links here: copy the file with shutil.copy"
    if not isinstance(error, FileNotFoundError):
        return ""
    path = error.filename2 or error.filename
    is_outside = isinstance(path, str) and path.startswith("/") and not files.is_writable(os.path.normpath(path))
    sources = f"; read_text(alias) reads the sources, which are {', '.join(aliases):.300}" if aliases else ""
    return f"; {missing_file_advice()}{sources}" + (f"; {_WHERE_TO_WRITE}" if is_outside else "")


def _database_advice(text: str) -> str:
    if text.startswith("unable to open database"):
        return f"; {missing_file_advice()}; {_WHERE_TO_WRITE}"
    if text.startswith(("no such module: fts", "no such module: rtree")):
        return "; SQLite has no full-text search or R*Tree here: use an ordinary table, with LIKE or create_function"
    if text == "file is not a database":
        return (
            "; if it has a -wal file beside it, which cannot be read here, its owner must first merge the two with "
            "`pragma wal_checkpoint(truncate)`"
        )
    return ""


def _import_advice(error: ModuleNotFoundError) -> str:
    if (error.name or "").partition(".")[0] in sys.stdlib_module_names:
        return "; the standard library here lacks what needs threads, a network, a terminal or C libraries"
    how = _HOW_TO_GET_NUMPY if error.name in ("numpy", "pandas") else ""
    if packages.names:
        names = f"{', '.join(packages.names):.500}"
        return f"; only the standard library, the job's .py files and these are here: {names}{how}"
    return f"; only the standard library and the job's .py files are available here, and nothing can be installed{how}"


def _advice(error: BaseException, text: str) -> str:
    if "'coroutine' object" in text:
        return "; a tool or an async function was called without await"
    if bare_names and isinstance(error, TypeError) and text.endswith("object can't be awaited"):
        return f"; these are called without await: {', '.join(bare_names):.300}"
    if _PAST_32_BITS.search(text):
        return (
            "; this Python is 32-bit, so a length, index, count or C long must be below 2**31: use sys.maxsize for "
            "no limit, random.randrange to draw from a larger range, and the code 'q' in struct and array"
        )
    for pattern, advice in _ABSENT_PATTERNS:
        if pattern.search(text):
            return f"; {advice}"
    if isinstance(error, AttributeError | ImportError) and "hashlib" in text and "'scrypt'" in text:
        return "; scrypt needs OpenSSL, which is not here: use hashlib.pbkdf2_hmac"
    if isinstance(error, RuntimeError) and text.startswith(("can't start new thread", "This Python build lacks multi")):
        return "; there are no threads or processes here: call the function, or use ThreadPoolExecutor, which does"
    if isinstance(error, RuntimeError) and text == "Could not determine home directory.":
        return f"; there is none here: {_WHERE_TO_WRITE}"
    if _NO_COMPRESSOR.search(text) and not isinstance(error, OSError):
        return "; bz2, xz and zstd cannot be read or written here: use gzip, zlib, a deflated zip or a .tar.gz"
    if isinstance(error, SyntaxError) and _IPYTHON_COMMAND.match(error.text or ""):
        return "; this is not IPython, so there are no ! or % commands, and nothing can be installed: use plain Python"
    if isinstance(error, sqlite3.DatabaseError):
        return _database_advice(text)
    if isinstance(error, ModuleNotFoundError):
        return _import_advice(error)
    if isinstance(error, FileNotFoundError) and error.filename in aliases:
        return f"; that is a source, so read it with read_text({error.filename!r})"
    if isinstance(error, OSError):
        return _file_advice(error)
    if isinstance(error, LookupError) and text.startswith("there is no source called"):
        return f"; read a file with open(name): {missing_file_advice()}" if os.listdir(files.WORKING_FOLDER) else ""  # noqa: PTH208
    if isinstance(error, NameError) and error.name in calls.names:
        return f"; call it as await tools.{error.name}(...)"
    if isinstance(error, NameError) and error.name in ("data", "text", "stdin", "readText"):
        return "; read a source with read_text, read_lines or read_json"
    return ""


def remember_source(filename: str, source: bytes) -> None:
    """Lets tracebacks show this code's lines."""
    linecache.cache[filename] = (len(source), None, source.decode().splitlines(keepends=True), filename)


def describe(error: BaseException, source: bytes, started: bool, filename: str = FILENAME) -> dict[str, Any]:
    if isinstance(error, SystemExit):
        code = error.code if isinstance(error.code, int) else 1
        said = "" if isinstance(error.code, int) else f": {error.code!s:.{_MOST_TEXT}}"
        message = f"SystemExit: the script exited with status {code:d}{said}"
        return {"reason": "script_error", "type": "SystemExit", "message": message, "exitCode": int(code)}
    sys.setrecursionlimit(1000)
    remember_source(filename, source)
    # Only the innermost frames are read, however deep the script had gone.
    summary = traceback.TracebackException.from_exception(error, limit=-100, lookup_lines=False, max_group_width=3)
    _keep_script_frames(summary)
    failed_in, line = _script_place(error)
    reason = "script_error"
    if isinstance(error, RecursionError):
        reason = "stack_overflow"
    elif isinstance(error, MemoryError):
        reason = "stack_overflow" if "Parser stack" in str(error) else "memory_limit"
    elif not started:
        reason, line = "syntax_error", getattr(error, "lineno", None)
    name = type(error).__name__[:100]
    text = str(error.msg if isinstance(error, SyntaxError) else vars(summary)["_str"])[:_MOST_TEXT]
    cell = "" if filename == FILENAME else f"{(failed_in or filename).strip('<>')}, "
    headline = f"{name}{': ' if text else ''}{text}{f' ({cell}line {line})' if line else ''}{_advice(error, text)}"
    trace = "".join(part if len(part) < _MOST_TEXT else part[:_MOST_TEXT] + "...\n" for part in summary.format())
    message = f"{headline}\n{trace[-3 * _MOST_TEXT :].rstrip()}" if line else headline
    return {"reason": reason, "type": name, "line": line, "message": message}
