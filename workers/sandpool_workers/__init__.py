"""The worker side of sandpool: the processes that host the engines. It is not a public interface.

The coordinator imports `buffer`, `frames`, `cache_folder` and `engines`, so those must not load wasmtime.
"""
