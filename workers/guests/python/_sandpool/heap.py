"""Keeps what is in the image out of the garbage collector's way."""

import gc


def _thaw(phase: str, details: object) -> None:
    gc.unfreeze()
    gc.callbacks.remove(_thaw)


def freeze() -> None:
    """Call this last, before the memory becomes the image that jobs start from.

    Frozen, the heap stays out of a small job's way. But CPython 3.14's collector takes quadratic time beside a frozen
    heap, so the first collection thaws it; and collecting less often makes jobs that build data up to twice as fast.
    """
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)
    gc.callbacks.append(_thaw)
