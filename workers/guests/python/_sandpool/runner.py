"""Runs the script as `__main__`, then reports its value or its error."""

import ast
import asyncio
import atexit
import builtins
import inspect
import linecache
import sys
from types import CodeType, ModuleType
from typing import Any

from wit_world import get, has_files, has_open_files, put

from _sandpool import api, cells, files, generators, imports, packages, returns, streams, unawaited, write_counts
from _sandpool.api import FILENAME
from _sandpool.errors import describe
from _sandpool.tools import ToolError, Tools, calls
from _sandpool.values import from_json, to_json, value_to_json

_main = ModuleType("__main__")
_reserve = [bytes(1 << 20)]  # given back before a MemoryError is described
_LAST = returns.VALUE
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
    vars(_main).update(__builtins__=builtins, __file__=FILENAME)
    sys.modules["__main__"] = _main
    atexit._clear()


def _compile_tree(tree: ast.Module, filename: str) -> CodeType:
    code: CodeType = compile(tree, filename, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    return code


def _compile(source: bytes, filename: str = FILENAME) -> CodeType:
    """A last expression becomes an assignment, to a name that no script can spell."""
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT | ast.PyCF_ONLY_AST
    tree: Any = compile(source.decode(), filename, "exec", flags, dont_inherit=True)
    if tree.body and isinstance(last := tree.body[-1], ast.Expr):
        if b"write" in source:
            write_counts.drop(last.value)
        place: dict[str, Any] = {"lineno": last.lineno, "col_offset": last.col_offset}
        place.update(end_lineno=last.end_lineno, end_col_offset=last.end_col_offset)
        tree.body[-1] = ast.Assign([ast.Name(_LAST, ast.Store(), **place)], last.value, **place)
    try:
        return _compile_tree(tree, filename)
    except SyntaxError as error:
        if error.msg != "'return' outside function":
            raise
    returns.rewrite(tree)
    return _compile_tree(tree, filename)


async def _finish(script: Any) -> Any:
    if script is not None:
        await script
    value = vars(_main).get(_LAST)
    return await value if inspect.isawaitable(value) else value


def _execute(code: CodeType) -> Any:
    script = eval(code, vars(_main))  # a coroutine, if it awaits at the top level
    value = vars(_main).get(_LAST)
    if script is not None or hasattr(type(value), "__await__"):
        return asyncio.run(_finish(script))
    return value


def _execute_with_tools(code: CodeType) -> Any:
    """Also checks that a script which ends well has left no tool call undone."""
    try:
        value = _execute(code)
    except SystemExit as error:
        if error.code not in (None, 0):
            raise
        value = None
    atexit._run_exitfuncs()
    unawaited.finish()
    return value


def rehearse() -> None:
    """CPython sets much up at first use, and specialises code that runs often. Done here, no job pays for it."""
    names = dict(vars(_main))
    for _ in range(20):
        for source in _REHEARSALS:
            try:
                generators.reseed()
                from_json(value_to_json([_execute(_compile(source)), {"a": 1.5}]))
            except (ArithmeticError, SyntaxError) as error:
                describe(error, source, True)
            streams.flush()
    vars(_main).clear()
    vars(_main).update(names)
    linecache.clearcache()


def _report(fields: dict[str, Any]) -> None:
    texts = {key: text.encode(errors="replace").decode() for key, text in fields.items() if isinstance(text, str)}
    put(api.REPORT, to_json(fields | texts))


def _load_packages(loading: dict[str, Any]) -> None:
    names = dict(vars(_main))
    if refusal := packages.load(loading):
        _report({"reason": "script_error", "message": refusal})
    vars(_main).clear()
    vars(_main).update(names)


def _why_unfit(error: Exception) -> str:
    return "it is nested too deeply" if isinstance(error, RecursionError) else f"{error!s:.2000}"


def _give(value: Any, source: bytes) -> None:
    try:
        put(api.VALUE, value_to_json(value))
    except MemoryError as error:
        _report(describe(error, source, True))
    except Exception as error:
        _report({"unfit": _why_unfit(error)})


def _execute_cell(code: CodeType) -> Any:
    names = vars(_main)
    try:
        script = cells.call(eval, code, names)
        value = names.get(_LAST)
        if script is not None or hasattr(type(value), "__await__"):
            value = cells.run_to_end(_finish(script))
    except SystemExit as error:
        if error.code not in (None, 0):
            raise
        value = None
    finally:
        names.pop(_LAST, None)
    if calls.watched:
        unawaited.finish()
    return value


def _give_or_show(value: Any) -> None:
    try:
        text = value_to_json(value)
    except MemoryError:
        raise
    except Exception as error:
        _report({"unfit": _why_unfit(error), "repr": cells.shown(value)})
        return
    put(api.VALUE, text)
    if len(text) > cells.MAX_REPR:  # Only the coordinator knows whether it was too large.
        _report({"repr": cells.cut(text[: 4 * cells.MAX_REPR].decode(errors="ignore"))})


def _run_cell(source: bytes, number: int, variables: dict[str, Any]) -> None:
    filename, started = cells.begin(number, source), False
    try:
        vars(_main).update(variables)
        code = _compile(source, filename)
        started, calls.watched = True, bool(calls.names)
        if get(api.FILE_LIST):
            imports.hide_shadowed_modules()
        try:
            value = _execute_cell(code)
        finally:
            cells.flush()
        if value is not None:
            _give_or_show(value)
    except BaseException as error:
        if isinstance(error, MemoryError):
            _reserve.clear()
        recursion_limit = sys.getrecursionlimit()
        with imports.library_only():
            _report(describe(error, source, started, filename))
        sys.setrecursionlimit(recursion_limit)
    cells.end()


def run() -> None:
    source, started, value = get(api.SCRIPT), False, None
    try:
        context = from_json(get(api.CONTEXT))
        if "--load-packages" in context.get("flags", ()):
            _load_packages(context["args"])
            return
        api.aliases[:], calls.names, calls.free = context["aliases"], context["tools"], context["maxConcurrentCalls"]
        vars(builtins).update(args=context["args"], sources=context["sources"])
        generators.reseed()
        if "cell" in context:
            _run_cell(source, context["cell"], context.get("variables", {}))
            return
        code = _compile(source)
        started = True
        calls.watched = bool(calls.names) and b"tools" in source
        if has_files():
            imports.hide_shadowed_modules()
        try:
            value = _execute_with_tools(code) if calls.watched else _execute(code)
        finally:
            _reserve.clear()
            atexit._run_exitfuncs()
            streams.flush()
    except BaseException as error:
        if not (isinstance(error, SystemExit) and error.code in (None, 0)):
            with imports.library_only():
                _report(describe(error, source, started))
            return
        value = None
    if value is not None:
        _give(value, source)
    if has_open_files():
        files.close_all()
