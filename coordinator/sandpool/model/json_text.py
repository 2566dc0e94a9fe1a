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
    """Encodes a value as JSON, using orjson where that is faithful.

    orjson refuses integers past 64 bits, so those go through the standard library. It would also write NaN as null, so
    that is refused here.
    """
    try:
        data = orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS)
    except TypeError:
        return _any_integer(value).encode()
    if b"null" in data:
        _refuse_nan(value)
    return data


def value_text(value_json: bytes | None, stdout: bytes) -> bytes | None:
    """Returns a script's value as it is shown and stored: a string without its quotes, and anything else as JSON.

    It returns None if there is no value, or if the script printed.
    """
    if value_json is None or stdout:
        return None
    return str(msgspec.json.decode(value_json)).encode() if value_json.startswith(b'"') else value_json
