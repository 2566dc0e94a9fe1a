"""The JSON forms of NumPy's and pandas' objects."""

import pytest

IMPORTS = "import numpy as np, pandas as pd\nf = pd.DataFrame({'k': ['a', 'b', 'a'], 'v': [1, 2, 3]})\n"
FORMS = [
    ("np.arange(4).reshape(2, 2)", [[0, 1], [2, 3]]),
    ("np.array([[1.5, np.nan]]), np.array(np.nan), np.array([np.nan], 'longdouble')", [[[1.5, None]], None, [None]]),
    ("np.int64(2**62), np.float32(0.5), np.bool_(1), np.str_('é'), np.float64('nan')", [2**62, 0.5, True, "é", None]),
    ("np.array(['2024-01-02T03', 'NaT'], 'M8[ns]')", ["2024-01-02T03:00:00.000000000", None]),
    ("np.array([90], 'm8[s]'), pd.Timedelta(days=1)", [["P0DT0H1M30S"], "P1DT0H0M0S"]),
    ("np.array([('a', np.nan)], [('k', 'U1'), ('v', float)])", [{"k": "a", "v": None}]),
    ("np.ma.masked_less([1, 2], 2), np.array([None, np.nan, [np.int8(1)]], object)", [[None, 2], [None, None, [1]]]),
    ("[pd.NaT], pd.NA, pd.Timestamp('2024-01-02', tz='UTC')", [[None], None, "2024-01-02T00:00:00+00:00"]),
    ("pd.NaT", None),
    ("f.v, f.columns, f.k.unique(), f.dtypes", [[1, 2, 3], ["k", "v"], ["a", "b"], {"k": "str", "v": "int64"}]),
    ("f.groupby('k').v.sum()", {"a": 4, "b": 2}),
    ("pd.Series([7, 7, 9]).value_counts()", {"7": 2, "9": 1}),
    ("f.set_index('k').v", [{"k": "a", "v": 1}, {"k": "b", "v": 2}, {"k": "a", "v": 3}]),
    ("f.head(1).groupby(['k', 'v']).size()", [{"k": "a", "v": 1, "value": 1}]),
    ("f.head(1), f[f.v == 3], f[:0]", [[{"k": "a", "v": 1}], [{"index": 2, "k": "a", "v": 3}], []]),
    ("f.groupby('k').agg(['min', 'max']).head(1)", [{"k": "a", "v.min": 1, "v.max": 3}]),
    ("pd.DataFrame({'i': [2**60 + 1], 'x': [np.nan], 's': [None]})", [{"i": 2**60 + 1, "x": None, "s": None}]),
    ("pd.Series(['a', None]), pd.array([1, None]), pd.cut([1], [0, 2])", [["a", None], [1, None], ["(0, 2]"]]),
    ("{np.int64(1): {np.int64(2)}, pd.Period('2024-03'): 3}", {"1": [2], "2024-03": 3}),
]


@pytest.mark.parametrize(("code", "form"), FORMS)
def test_a_value_has_its_documented_form(pool, code, form):
    assert pool.run("python", IMPORTS + code).check().value == form


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("np.array([np.inf])", "Out of range float"),
        ("[np.int64(1), float('nan')]", "Out of range float"),
        ("np.array([1j])", "complex has no JSON form"),
        ("pd.concat([f, f], axis=1)", "two columns or index levels called 'k'"),
        ("f.groupby('k')", "DataFrameGroupBy has no JSON form"),
    ],
)
def test_what_json_cannot_hold_is_refused(pool, code, why):
    assert why in pool.run("python", IMPORTS + code).failure.message


def test_a_tool_takes_the_same_forms(pool):
    code = IMPORTS + "await tools.echo(f.head(1), np.array([np.nan]), n=f.v.sum())"
    result = pool.run("python", code, tools={"echo": lambda *args, **kwargs: [args, kwargs]})
    assert result.check().value == [[[{"k": "a", "v": 1}], [None]], {"n": 6}]
