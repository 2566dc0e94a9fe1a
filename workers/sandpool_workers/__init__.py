"""The worker side of sandpool: the processes that host the engines. It is not a public interface.

The coordinator imports `wire`, `engines`, `memory.mappings` and `process.cache_folder`, so those must not load
wasmtime.
"""
