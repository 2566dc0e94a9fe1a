"""Runs common work a few times in the image, so that no job pays for what is set up, or specialised, at first use."""

import io

import numpy as np
import pandas as pd
from _sandpool.values import value_to_json

_TIMES = 12
_CSV = "day,shop,units,price\n2024-01-31,a,1,2.5\n2024-02-01,b,3,\n2024-02-02,a,5,4.0\n"


def _analyse() -> None:
    sales = pd.read_csv(io.StringIO(_CSV), parse_dates=["day"])
    shops = pd.DataFrame({"shop": ["a", "b"], "size": [1, 2]})
    sales["total"] = sales.units * sales["price"].fillna(0)
    results = [
        sales.groupby("shop").units.sum(),
        sales.groupby("shop")["total"].mean().round(2).to_dict(),
        sales.groupby(["shop", "day"]).agg(n=("units", "count"), most=("price", "max")).reset_index(),
        sales[sales.units > 1].sort_values("total", ascending=False).head().to_dict("list")["units"],
        sales.merge(shops, on="shop").pivot_table(index="shop", columns="size", values="units", aggfunc="sum"),
        sales.set_index("day").resample("MS").units.sum(),
        sales.shop.str.upper().value_counts(),
        pd.DataFrame([{"a": 1, "b": "c"}]).to_dict("records"),
        [sales[["units", "price"]].describe(), sales.to_csv(), sales.to_json(date_format="iso"), str(sales)],
        [np.arange(6).reshape(2, 3).mean(axis=0), np.percentile([1, 2, 3], 50), np.unique([1, 2]), str(np.eye(2))],
    ]
    value_to_json(results)


def run() -> None:
    for _ in range(_TIMES):
        _analyse()
