"""Tells the worker how a script ended: with its value, or with an error."""

import sys
from typing import Any

from wit_world import put

from _sandpool import api, cells, imports
from _sandpool.errors import describe
from _sandpool.values import to_json, value_to_json

reserve = [bytes(1 << 20)]  # It is given back before a MemoryError is described.


def report(fields: dict[str, Any]) -> None:
    texts = {key: text.encode(errors="replace").decode() for key, text in fields.items() if isinstance(text, str)}
    put(api.REPORT, to_json(fields | texts))


def report_error(error: BaseException, has_started: bool, filename: str = api.FILENAME) -> None:
    if isinstance(error, MemoryError):
        reserve.clear()
    recursion_limit = sys.getrecursionlimit()
    with imports.library_only():
        report(describe(error, api.script[0], has_started, filename))
    sys.setrecursionlimit(recursion_limit)


def _why_unfit(error: Exception) -> str:
    return "it is nested too deeply" if isinstance(error, RecursionError) else f"{error!s:.2000}"


def give(value: Any) -> None:
    try:
        put(api.VALUE, value_to_json(value))
    except MemoryError as error:
        report_error(error, True)
    except Exception as error:
        report({"unfit": _why_unfit(error)})


def give_or_show(value: Any) -> None:
    """For a cell, whose value need not have a JSON form."""
    try:
        text = value_to_json(value)
    except MemoryError:
        raise
    except Exception as error:
        report({"unfit": _why_unfit(error), "repr": cells.shown(value)})
        return
    put(api.VALUE, text)
    if len(text) > cells.MAX_REPR:  # Only the coordinator knows whether it was too large.
        report({"repr": cells.cut(text[: 4 * cells.MAX_REPR].decode(errors="ignore"))})
