"""Values as JSON: faithfully, or not at all."""

import dataclasses
import datetime
import enum
import json
import uuid
from collections.abc import ItemsView, KeysView, ValuesView
from typing import Any


def _convert(value: Any) -> Any:
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, KeysView | ValuesView | ItemsView):
        return list(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, uuid.UUID):
        return str(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"a {type(value).__name__} has no JSON form; convert it to a list, dict, str or number")


# Bound now, so that a script which replaces something in `json` still gets its answer out.
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_convert).encode
_decode = json.JSONDecoder().raw_decode


def to_json(value: Any) -> bytes:
    return _encode(value).encode()


def from_json(data: bytes) -> Any:
    return _decode(data.decode())[0]
