"""Writes values as JSON with every digit kept, and a script's value as text."""

import dataclasses
import json
from typing import Any

import msgspec
import orjson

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


def value_text(value_json: bytes | None, stdout: bytes) -> bytes | None:
    """A script's value as people and the vault see it, with a string as itself. None if the script printed instead."""
    if value_json is None or stdout:
        return None
    return str(msgspec.json.decode(value_json)).encode() if value_json.startswith(b'"') else value_json
