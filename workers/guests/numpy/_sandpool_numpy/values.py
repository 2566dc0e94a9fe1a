"""The JSON forms of NumPy's and pandas' objects. None of them drops a label, and whatever is missing in one is null."""

import json
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from _sandpool import values

_PLAIN = {str, int, float, bool, type(None)}


def _scalar(value: Any) -> Any:
    if isinstance(value, np.void) and value.dtype.names:
        return {name: _element(value[name]) for name in value.dtype.names}
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value)
    if isinstance(value, np.timedelta64):
        return None if np.isnat(value) else pd.Timedelta(value).isoformat()
    return _element(float(value) if isinstance(value, np.floating) else value.item())


def _element(value: Any) -> Any:
    """For something that is inside an array, a Series or a DataFrame."""
    if isinstance(value, float) and value != value:
        return None
    return [_element(item) for item in value] if type(value) is list else simplify(value)


def _array(array: Any) -> Any:
    if array.dtype.kind in "biuU" or (array.dtype.char in "efd" and not np.isnan(array).any()):
        return array.tolist()
    if array.dtype.kind in "mMV":  # `tolist` would give some times as bare numbers, and drop the names of fields.
        return [_element(item) for item in array] if array.ndim else _scalar(np.asarray(array)[()])
    return _element(array.tolist())


def _column(column: Any) -> Any:
    """For a Series, an Index or one of pandas' arrays."""
    return _array(np.asarray(column)) if str(column.dtype) in ("int64", "float64") else _element(column.tolist())


def _key(label: Any) -> str:
    """A label with several levels is joined with dots."""
    if isinstance(label, tuple):
        return ".".join(filter(None, map(_key, label)))
    return plain if isinstance(plain := _element(label), str) else json.dumps(plain, allow_nan=False)


def _has_no_labels(index: Any) -> bool:
    return index.name is None and isinstance(index, pd.RangeIndex) and index.start == 0 and index.step == 1


def _rows(frame: Any) -> list[dict[str, Any]]:
    """The levels of the index come first, under the names that `reset_index` gives them."""
    if not _has_no_labels(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    keys = [_key(label) for label in frame.columns]
    if twice := [key for key, count in Counter(keys).items() if count > 1]:
        raise ValueError(f"the DataFrame has two columns or index levels called {twice[0]!r}; rename or drop one")
    columns = [_column(column) for _, column in frame.items()]
    return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]


def _series(series: Any) -> Any:
    if _has_no_labels(series.index):
        return _column(series)
    keys = [_key(label) for label in series.index] if series.index.nlevels == 1 else []
    if len(set(keys)) == len(series):
        return dict(zip(keys, _column(series), strict=True))
    is_named = series.name is not None and series.name not in series.index.names
    return _rows(series.to_frame(series.name if is_named else "value"))


def _dict(items: dict[Any, Any]) -> dict[Any, Any]:
    keys = [_key(key) if type(key).__module__.startswith(("numpy", "pandas")) else key for key in items]
    if len(set(keys)) < len(keys):
        raise ValueError("two keys of a dict have the same text")
    return dict(zip(keys, map(simplify, items.values()), strict=True))


def simplify(value: Any) -> Any:
    """Returns a copy without NumPy's and pandas' objects. What has no JSON form is left for the encoder to refuse."""
    if type(value) in _PLAIN:
        return value
    if value is pd.NaT or value is pd.NA or value is np.ma.masked:
        return None
    match value:
        case np.generic():
            return _scalar(value)
        case np.ndarray():
            return _array(value)
        case pd.DataFrame():
            return _rows(value)
        case pd.Series():
            return _series(value)
        case pd.Index() | pd.api.extensions.ExtensionArray():
            return _column(value)
        case pd.Timedelta():
            return value.isoformat()
        case pd.Period() | pd.Interval() | np.dtype() | pd.api.extensions.ExtensionDtype():
            return str(value)
        case dict():
            return _dict(value)
        case list() | tuple():
            return tuple(map(simplify, value))
        case set() | frozenset():
            return set(map(simplify, value))
    try:
        converted = values.convert(value)
    except TypeError:
        return value
    return simplify(converted)


def install() -> None:
    values.simplifiers.append(simplify)
