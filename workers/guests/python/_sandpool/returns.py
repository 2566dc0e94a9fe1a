"""Lets a script end with `return` at its top level.

The script becomes the body of a loop that runs once, and each `return` a `break` out of every loop around it. So its
names stay globals, as they would not in a function; and no handler sees an exception, as it would if one were raised.
"""

import ast
import builtins
import itertools
from typing import Any

from _sandpool import write_counts
from _sandpool.api import FILENAME

# No script can spell these names.
VALUE = "<value>"
_RETURNING = "<returning>"  # a built-in dict that tells, by a loop's number, whether a `return` ended that loop
_OUTERMOST = 0


def _flag(loop: int, context: ast.expr_context) -> ast.expr:
    return ast.Subscript(ast.Name(_RETURNING, ast.Load()), ast.Constant(loop), context)


def _set_flag(loop: int, is_returning: bool) -> ast.stmt:
    return ast.Assign([_flag(loop, ast.Store())], ast.Constant(is_returning))


def _set_value(value: ast.expr | None) -> ast.stmt:
    return ast.Assign([ast.Name(VALUE, ast.Store())], value or ast.Constant(None))


def _at(place: ast.stmt, *statements: ast.stmt) -> list[ast.stmt]:
    return [ast.fix_missing_locations(ast.copy_location(each, place)) for each in statements]


class _Rewriter:
    """Every way out of a loop sets its flag, since a `finally` may cancel a `return` that had set it."""

    def __init__(self) -> None:
        self._numbers = itertools.count(_OUTERMOST + 1)
        self._return_count = 0

    def block(self, statements: list[ast.stmt], loop: int) -> list[ast.stmt]:
        return [new for statement in statements for new in self._statement(statement, loop)]

    def _statement(self, node: Any, loop: int) -> list[ast.stmt]:
        if isinstance(node, ast.Return):
            self._return_count += 1
            if node.value:
                write_counts.drop(node.value)
            return _at(node, _set_value(node.value), _set_flag(loop, True), ast.Break())
        if isinstance(node, ast.Break | ast.Continue) and loop == _OUTERMOST:
            problem = "'break' outside loop" if isinstance(node, ast.Break) else "'continue' not properly in loop"
            raise SyntaxError(problem, (FILENAME, node.lineno, node.col_offset + 1, None))
        if isinstance(node, ast.Break):
            return _at(node, _set_flag(loop, False), node)
        if isinstance(node, ast.For | ast.AsyncFor | ast.While):
            return self._loop(node, loop)
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
                for field in ("body", "orelse", "finalbody"):
                    if hasattr(part, field):
                        setattr(part, field, self.block(getattr(part, field), loop))
        return [node]

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While, outer: int) -> list[ast.stmt]:
        loop, returns_before = next(self._numbers), self._return_count
        node.body = self.block(node.body, loop)
        may_return = self._return_count > returns_before
        node.orelse = self.block(node.orelse, outer)
        if not may_return:
            return [node]
        node.orelse[:0] = _at(node, _set_flag(loop, False))
        return [node, *_at(node, ast.If(_flag(loop, ast.Load()), [_set_flag(outer, True), ast.Break()], []))]


def _must_come_first(node: ast.stmt, index: int) -> bool:
    is_docstring = index == 0 and isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or (isinstance(node, ast.ImportFrom) and node.module == "__future__")


def rewrite(tree: ast.Module) -> None:
    """Changes the tree in place. Its last expression, if it had one, must already be an assignment to `VALUE`."""
    start = next(index for index, node in enumerate(tree.body) if not _must_come_first(node, index))
    last = tree.body[-1]
    has_value = isinstance(last, ast.Assign) and getattr(last.targets[0], "id", None) == VALUE
    # A `return` that was cancelled has left its value behind.
    ending = _at(last, ast.Break()) if has_value else _at(last, _set_value(None), ast.Break())
    body = _Rewriter().block(tree.body[start:], _OUTERMOST) + ending
    once = ast.While(ast.copy_location(ast.Constant(True), body[0]), body, [])
    tree.body[start:] = [ast.copy_location(once, body[0])]


def install() -> None:
    vars(builtins)[_RETURNING] = {}
