"""Benchmarks. `python -m bench` measures speed and writes docs/performance.md, which gives the method."""
