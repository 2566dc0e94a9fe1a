"""The data for every analysis, and the form in which results are compared. Guest and host both run this."""

import io  # noqa: F401
import warnings

import numpy as np
import pandas as pd

_random = np.random.default_rng(0)
x = _random.normal(size=200)
grid = _random.normal(size=(6, 4))
square = grid.T @ grid
shops = pd.DataFrame({"shop": ["north", "south", "west"], "region": ["cold", "warm", "warm"]})
orders = pd.DataFrame(
    {
        "id": np.arange(300),
        "day": pd.date_range("2024-01-01", periods=300, freq="7h"),
        "shop": _random.choice(["north", "south", "east"], 300),
        "item": _random.choice(["tea", "café", "milk", "rice"], 300),
        "units": _random.integers(1, 10, 300),
        "price": np.where(_random.random(300) < 0.1, np.nan, _random.uniform(1, 50, 300).round(2)),
        "note": [f"batch-{n}" for n in _random.integers(0, 40, 300)],
    }
)


def attempt(function):
    try:
        return function()
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def warned(function):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function()
    return [str(warning.message) for warning in caught]


def described(value):
    """Returns JSON that holds every label and type. Finite floats stay numbers, to be compared loosely."""
    match value:
        case pd.DataFrame():
            return [described(value.index), described(value.columns), [described(c.array) for _, c in value.items()]]
        case pd.Series():
            return [repr(value.name), described(value.index), described(value.array)]
        case pd.Index():
            return [repr(value.names), str(value.dtype), described(value.tolist())]
        case np.ndarray() | np.generic() | pd.api.extensions.ExtensionArray():
            return [str(value.dtype), described(value.tolist())]
        case list() | tuple():
            return [described(item) for item in value]
        case complex():
            return described([value.real, value.imag])
        case float() if np.isfinite(value):
            return value
    return repr(value)
