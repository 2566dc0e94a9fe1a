"""Where jobs run: on this machine's workers, or on a Dask cluster. `runner.py` is all that the coordinator knows."""
