"""JSON that crosses into or out of a script, with every digit kept."""

import dataclasses
import itertools
import json
import re
from typing import Any

import msgspec
import orjson

MOST_DEPTH = 200
_WHOLE_PAIR_OR_BACKSLASH = re.compile(rb"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..")
_HALF_A_PAIR = re.compile(rb"(?i)\\ud[89a-f]")
_AS_SQUARE = bytes.maketrans(b"{}", b"[]")
_AS_STEPS = bytes.maketrans(b"[]", b"\x01\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_any_integer = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=lambda value: orjson.loads(orjson.dumps(value))
).encode


def _fields(value: Any) -> list[Any]:
    return (
        [getattr(value, field.name) for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
    )


_refuse_nan = json.JSONEncoder(allow_nan=False, skipkeys=True, default=_fields).encode


def dumps(value: Any) -> bytes:
    """As orjson writes it; but orjson refuses integers past 64 bits, and would write a NaN as null."""
    try:
        data = orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS)
    except TypeError:
        return _any_integer(value).encode()
    if b"null" in data:
        _refuse_nan(value)
    return data


def too_deep(data: bytes) -> bool:
    """For valid JSON. It works on the brackets alone, as walking the values in Python would take ten times as long."""
    if len(data) <= 2 * MOST_DEPTH:
        return False
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_AS_SQUARE, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = b"".join(marks.split(b'"')[::2])
    # Most of them are the innermost pairs, which can be dropped far faster than they can be counted.
    outer = brackets.replace(b"[]", b"").replace(b"[]", b"").translate(_AS_STEPS)
    return 2 + max(itertools.accumulate(memoryview(outer).cast("b")), default=0) > MOST_DEPTH


def complaint(data: bytes, error: Exception) -> str:
    """What is wrong with JSON that msgspec refused. It takes half of a surrogate pair for the end of the input."""
    if _HALF_A_PAIR.search(_WHOLE_PAIR_OR_BACKSLASH.sub(b"", data)):
        return "a string holds half of a surrogate pair, as when an emoji is cut; in JavaScript, use toWellFormed()"
    return str(error).removeprefix("JSON is malformed: ")


def unfaithful(data: bytes) -> str | None:
    """Why these bytes cannot be handed on as one value on one line, if they cannot."""
    try:
        value = msgspec.json.decode(data)
        if too_deep(data):
            raise RecursionError
    except RecursionError:
        return f"it is nested more than {MOST_DEPTH} deep"
    except ValueError as error:
        return f"it has no JSON form ({complaint(data, error)})"
    if b"\n" in data or b"\r" in data:
        return "it is not compact JSON"
    if (members := data.count(b":")) > 1 and members > msgspec.json.encode(value).count(b":"):
        return "two of its keys are the same in JSON"
    return None
