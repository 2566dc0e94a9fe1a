"""The second Python engine, which holds NumPy and pandas, and its wheel. `make numpy` runs this package."""
