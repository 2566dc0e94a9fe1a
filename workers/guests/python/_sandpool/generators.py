"""Keeps random numbers fresh in memory that is used again: in the image, and from cell to cell of a session.

A generator that was given no seed is seeded anew for each job. One that was given a seed, or a state, is left alone.
"""

import os
import random
import weakref
from collections.abc import Callable
from typing import Any

_seed, _setstate = random.Random.seed, random.Random.setstate
_shared: random.Random = vars(random)["_inst"]  # The functions of the module `random` are this one's methods.
_unseeded: weakref.WeakValueDictionary[int, random.Random] = weakref.WeakValueDictionary()
_is_shared_unseeded = [True]
# The engine with NumPy adds a function to each, which does for its generators what the function of that name does.
on_reseed: list[Callable[[], None]] = []
on_blank: list[Callable[[], None]] = []
on_unseed_shared: list[Callable[[], None]] = []


def _note(generator: random.Random, is_unseeded: bool) -> None:
    if generator is _shared:
        _is_shared_unseeded[0] = is_unseeded
    elif is_unseeded:
        _unseeded[id(generator)] = generator
    else:
        _unseeded.pop(id(generator), None)


def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
    _seed(self, a, version)
    _note(self, a is None)


def setstate(self: random.Random, state: Any) -> None:
    _setstate(self, state)
    _note(self, False)


seed.__doc__, setstate.__doc__ = _seed.__doc__, _setstate.__doc__


def _all_unseeded() -> list[random.Random]:
    others = list(_unseeded.values()) if _unseeded.data else []  # type: ignore[attr-defined]
    return [_shared, *others] if _is_shared_unseeded[0] else others


def reseed() -> None:
    for generator in _all_unseeded():
        _seed(generator, int.from_bytes(os.urandom(32)))
    for other in on_reseed:
        other()


def blank() -> None:
    """Gives them all one fixed state, so that their states are no part of what a cell has changed."""
    for generator in _all_unseeded():
        _seed(generator, 0)
    for other in on_blank:
        other()


def unseed_shared() -> None:
    """A package that seeds the shared generator as it is imported must not decide every job's numbers."""
    _note(_shared, True)
    for other in on_unseed_shared:
        other()


def install() -> None:
    random.Random.seed, random.Random.setstate = seed, setstate  # type: ignore[method-assign]
    vars(random).update(seed=_shared.seed, setstate=_shared.setstate)
