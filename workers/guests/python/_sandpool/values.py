"""Values as JSON: faithfully, or not at all."""

import dataclasses
import datetime
import decimal
import enum
import json
import os
import uuid
from collections.abc import Callable, ItemsView, KeysView, ValuesView
from typing import Any

from wit_world import has_printed

# The engine with NumPy adds a function that replaces its objects, at any depth, with ones that have a JSON form.
simplifiers: list[Callable[[Any], Any]] = []


def convert(value: Any) -> Any:
    # pandas' NaT is a date that is not equal to itself.
    if isinstance(value, datetime.date | datetime.time) and value == value:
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


_decimal_mark: list[str] = []  # random text that comes before each Decimal's digits, made for the first
is_always_result = [False]  # Whether the value is what an entry returned, which is its answer whatever it printed.


def _convert_value(value: Any) -> Any:
    """A script that printed has given its answer, and a set or a Decimal at its end is more likely left over."""
    if not isinstance(value, set | frozenset | decimal.Decimal) or (not is_always_result[0] and has_printed()):
        return convert(value)
    if isinstance(value, decimal.Decimal):
        if not value.is_finite():
            raise ValueError(f"the Decimal {value} has no JSON form")
        if not _decimal_mark:
            _decimal_mark.append(os.urandom(16).hex())
        return _decimal_mark[0] + decimal.Decimal.__str__(value)
    try:
        return sorted(value)
    except (TypeError, ArithmeticError):
        return list(value)


def _encoder(default: Callable[[Any], Any]) -> Callable[[Any], str]:
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=default).encode

    def encode_or_simplify(value: Any) -> str:
        try:
            return encode(value)
        except (TypeError, ValueError):
            if not simplifiers:
                raise
        return encode(simplifiers[0](value))

    return encode_or_simplify


# Bound now, so that a script which replaces something in `json` still gets its answer out.
_encode = _encoder(convert)
_encode_value = _encoder(_convert_value)
_decode = json.JSONDecoder().raw_decode


def to_json(value: Any) -> bytes:
    return _encode(value).encode()


def value_to_json(value: Any) -> bytes:
    """Like `to_json`, but for the script's value, which may also hold sets and Decimals."""
    text = _encode_value(value)
    if _decimal_mark:  # The encoder cannot be given a number's text, so it has written marked strings.
        first, *others = text.split(f'"{_decimal_mark.pop()}')
        text = first + "".join(part.replace('"', "", 1) for part in others)
    return text.encode()


def from_json(data: bytes) -> Any:
    return _decode(data.decode())[0]
