"""Writes what a tool returned as JSON. It takes more kinds of value than `json_text` does."""

import dataclasses
import decimal
import math
from collections.abc import Mapping
from typing import Any

import orjson

from sandpool.model import json_text


def _plain(value: Any) -> Any:
    """Returns the value with all that orjson cannot write replaced by what it can."""
    if (isinstance(value, float) and not math.isfinite(value)) or (
        isinstance(value, decimal.Decimal) and not value.is_finite()
    ):
        raise ValueError(f"{value} is not a finite number")
    if isinstance(value, decimal.Decimal) or (type(value) is int and value.bit_length() > 63):
        return orjson.Fragment(str(value))
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        try:
            value = sorted(value)
        except (TypeError, ArithmeticError):
            value = list(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        # As in orjson, a field whose name starts with an underscore is left out.
        names = (field.name for field in dataclasses.fields(value) if not field.name.startswith("_"))
        return {name: _plain(getattr(value, name)) for name in names}
    if hasattr(type(value), "__pydantic_serializer__"):  # This knows a pydantic model without importing pydantic.
        return _plain(value.model_dump(mode="json", by_alias=True))
    return value


def reply_json(value: Any) -> bytes:
    """Raises TypeError, ValueError or RecursionError if the value has no JSON form."""
    try:
        return json_text.dumps(value)
    except TypeError:
        return orjson.dumps(_plain(value), option=orjson.OPT_NON_STR_KEYS)


def why_unfit(error: Exception) -> str:
    """Says why `reply_json` failed. It names no more than a type, since the value may hold the owner's secrets."""
    if isinstance(error, RecursionError) or "ircular" in str(error) or "ecursion" in str(error):
        return "it holds itself, or is nested too deeply"
    if type(error) is ValueError and ("finite" in str(error) or "Out of range float" in str(error)):
        return "it holds NaN or an infinity"
    if str(error).startswith("Type is not JSON serializable: "):
        return f"it holds a value of the type {str(error).rpartition(' ')[2]:.100}"
    return "it holds a key, a text or an object that JSON cannot"
