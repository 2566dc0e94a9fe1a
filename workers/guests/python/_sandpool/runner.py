"""Runs the script as `__main__`: as a job, as a cell of a session, or to be prepared and then called."""

import asyncio
import atexit
import builtins
import gc
import inspect
import linecache
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from wit_world import get, has_files, has_open_files

from _sandpool import api, cells, files, finishing, generators, imports, packages, reporting, streams, unawaited, values
from _sandpool.api import FILENAME
from _sandpool.compiling import Script, compile_script
from _sandpool.errors import describe
from _sandpool.returns import VALUE
from _sandpool.tools import ToolError, Tools, calls, offer_functions
from _sandpool.values import from_json, value_to_json

_main = ModuleType("__main__")
_names = vars(_main)
_IMPORTED_NAME = (
    "script"  # A script with an entry has this name, so that its `if __name__ == "__main__"` is passed over.
)
_prepared: list[Callable[[], None]] = []  # Once a script has been prepared, each job is a call of this.
_REHEARSALS = (
    b"import json\nsorted((w.upper() for w in 'a b'.split() if 'a' in w), key=len), json.loads('{}'), json.dumps([1])",
    b"import io\nprint(f'{1:>3}', 2.5, sep=',', file=io.TextIOWrapper(io.BytesIO(), 'utf-8', write_through=True))",
    b"import asyncio\nawait asyncio.gather(asyncio.sleep(0))",
    b"1 / 0",
    b"= 1",
)


def install() -> None:
    # Built-ins, so that a script's own names take precedence and `globals()` holds only those.
    vars(builtins).update(
        read_text=api.read_text,
        read_lines=api.read_lines,
        read_json=api.read_json,
        write_text=api.write_text,
        tools=Tools(),
        ToolError=ToolError,
    )
    _names.update(__builtins__=builtins, __file__=FILENAME)
    sys.modules["__main__"] = _main
    atexit._clear()


def mortal_objects() -> list[object]:
    """The reserve must be freed, and the collector finds a script's live data most quickly through its globals."""
    return [*reporting.reserve, _names]


def rehearse() -> None:
    """CPython sets much up at first use, and specialises code that runs often. Done here, no job pays for it."""
    names = dict(_names)
    for _ in range(20):
        for source in _REHEARSALS:
            try:
                generators.reseed()
                from_json(value_to_json([_execute(compile_script(source)), {"a": 1.5}]))
            except (ArithmeticError, SyntaxError) as error:
                describe(error, source, True)
            streams.flush()
    _names.clear()
    _names.update(names)
    linecache.clearcache()


def _load_packages(loading: dict[str, Any]) -> None:
    names = dict(_names)
    if refusal := packages.load(loading):
        reporting.report({"reason": "script_error", "message": refusal})
    _names.clear()
    _names.update(names)


def _is_awaitable(value: Any) -> bool:
    return hasattr(type(value), "__await__")


async def _finish(coroutine: Any) -> Any:
    if coroutine is not None:
        await coroutine
    value = _names.get(VALUE)
    return await value if inspect.isawaitable(value) else value


def _execute(script: Script) -> Any:
    coroutine = script.start(_names)
    value = _names.get(VALUE)
    return asyncio.run(_finish(coroutine)) if coroutine is not None or _is_awaitable(value) else value


def _execute_lasting(script: Script) -> Any:
    """As `_execute`, but its event loop and its context variables last, for later cells or calls."""
    try:
        coroutine = cells.call(script.start, _names)
        value = _names.get(VALUE)
        return cells.run_to_end(_finish(coroutine)) if coroutine is not None or _is_awaitable(value) else value
    finally:
        _names.pop(VALUE, None)


def _call_entry(entry: Callable[..., Any]) -> Any:
    _names[VALUE] = value = cells.call(entry, *from_json(get(api.SCRIPT)))
    return cells.run_to_end(_finish(None)) if _is_awaitable(value) else value


def _unless_it_exits(execute: Callable[[Any], Any], what: Any) -> Any:
    """Returns the value, or None if the script exits with the status of success."""
    try:
        return execute(what)
    except SystemExit as error:
        if error.code not in (None, 0):
            raise
        return None


def _run_to_its_end(execute: Callable[[Any], Any], what: Any, flush: Callable[[], None]) -> None:
    """Runs a job or a call, and does all that CPython would as it exits."""
    try:
        try:
            value = _unless_it_exits(execute, what)
            if calls.watched and not finishing.has_finished[0]:
                atexit._run_exitfuncs()
                unawaited.finish()
        finally:
            reporting.reserve.clear()
            atexit._run_exitfuncs()
            flush()
    except BaseException as error:
        reporting.report_error(error, True)
        return
    if value is not None:
        reporting.give(value)
    if has_open_files():
        gc.unfreeze()  # A prepared script's top level may have opened them.
        files.close_all()


def _run_job(script: Script) -> None:
    if has_files():
        imports.hide_shadowed_modules()
    _run_to_its_end(_execute, script, streams.flush)


def _run_lasting(script: Script) -> Any:
    """Runs a cell, or the top level of a script that has an entry."""
    if has_files():
        imports.hide_shadowed_modules()
    try:
        value = _unless_it_exits(_execute_lasting, script)
        if calls.watched and not finishing.has_finished[0]:
            unawaited.finish()
    finally:
        cells.flush()
    return value


def _run_cell(number: int, variables: dict[str, Any]) -> None:
    filename, has_started = cells.begin(number, api.script[0]), False
    try:
        _names.update(variables)
        script = compile_script(api.script[0], filename)
        has_started, calls.watched = True, bool(calls.names)
        if (value := _run_lasting(script)) is not None:
            reporting.give_or_show(value)
    except BaseException as error:
        reporting.report_error(error, has_started, filename)
    cells.end()


def _find_entry(name: str) -> Callable[..., Any]:
    if name not in _names:
        known = ", ".join(key for key, value in _names.items() if inspect.isfunction(value))
        raise NameError(f"the script has no top-level function called {name}{f'; it has {known}' if known else ''}")
    if not callable(entry := _names[name]):
        raise TypeError(f"the entry {name} is not a function")
    return entry  # type: ignore[no-any-return]


def _prepare(script: Script, entry: str | None) -> None:
    if entry is None:
        _prepared.append(partial(_run_job, script))
        return
    free_calls = calls.free
    _names["__name__"], sys.modules[_IMPORTED_NAME] = _IMPORTED_NAME, _main
    cells.keep_context()
    _run_lasting(script)
    _prepared.append(partial(_run_to_its_end, _call_entry, _find_entry(entry), cells.flush))
    values.is_always_result[0], calls.free = True, free_calls
    cells.end()


def run() -> None:
    if _prepared:
        generators.reseed()
        _prepared[0]()
        return
    api.script[0] = source = get(api.SCRIPT)
    has_started = False
    try:
        context = from_json(get(api.CONTEXT))
        if "--load-packages" in context["flags"]:
            _load_packages(context["args"])
            return
        api.aliases[:], calls.names, calls.free = context["aliases"], context["tools"], context["maxConcurrentCalls"]
        vars(builtins).update(args=context["args"], sources=context["sources"])
        if "functions" in context or "cell" in context:
            offer_functions(context.get("functions", []), _names)
        generators.reseed()
        if "cell" in context:
            _run_cell(context["cell"], context.get("variables", {}))
            return
        script = compile_script(source)
        has_started, calls.watched = True, bool(calls.names) and b"tools" in source
        if "goal" not in context:
            _run_job(script)
        elif context["goal"] == "prepare":
            _prepare(script, context.get("entry"))
    except BaseException as error:
        reporting.report_error(error, has_started)
