"""Compiles a script so that running it leaves the value of its last expression."""

import ast
from types import CodeType
from typing import Any, NamedTuple

from _sandpool import returns, write_counts
from _sandpool.api import FILENAME
from _sandpool.returns import VALUE

# Only a syntax tree can deal with a script that has any of these.
_NEEDS_TREE = (b"await", b"async", b"write", b"\r")


class Script(NamedTuple):
    body: CodeType
    last: CodeType | None = None  # Its last expression, if that was compiled by itself.

    def start(self, names: dict[str, Any]) -> Any:
        """Runs it, or returns a coroutine that does if it awaits at its top level. Its value goes in `names[VALUE]`."""
        coroutine = eval(self.body, names)
        if self.last is not None:
            names[VALUE] = eval(self.last, names)
        return coroutine


def _in_two_parts(source: bytes, filename: str) -> Script | None:
    """Compiles the last line apart from the rest, which takes half as long as going through a syntax tree.

    If the rest is a whole module and the line is an unindented expression, that is just how the two parse together.
    """
    rest, newline, line = source.rstrip(b" \t\n").rpartition(b"\n")
    if not line or line[:1].isspace() or any(map(source.__contains__, _NEEDS_TREE)):
        return None
    rest += newline
    try:
        last = compile("\n" * rest.count(b"\n") + line.decode(), filename, "eval", dont_inherit=True)
        return Script(compile(rest.decode(), filename, "exec", dont_inherit=True), last)
    except SyntaxError:
        return None


def _from_tree(tree: ast.Module, filename: str) -> Script:
    return Script(compile(tree, filename, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True))


def compile_script(source: bytes, filename: str = FILENAME) -> Script:
    if script := _in_two_parts(source, filename):
        return script
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT | ast.PyCF_ONLY_AST
    tree: Any = compile(source.decode(), filename, "exec", flags, dont_inherit=True)
    if tree.body and isinstance(last := tree.body[-1], ast.Expr):
        if b"write" in source:
            write_counts.drop(last.value)
        place: dict[str, Any] = {"lineno": last.lineno, "col_offset": last.col_offset}
        place.update(end_lineno=last.end_lineno, end_col_offset=last.end_col_offset)
        tree.body[-1] = ast.Assign([ast.Name(VALUE, ast.Store(), **place)], last.value, **place)
    try:
        return _from_tree(tree, filename)
    except SyntaxError as error:
        if error.msg != "'return' outside function":
            raise
    returns.rewrite(tree)
    return _from_tree(tree, filename)
