"""Seeds anew, for each job, those of NumPy's generators that were given no seed. See `_sandpool.generators`."""

import os
import weakref
from typing import Any

import numpy as np
from _sandpool import generators

_unseeded: weakref.WeakSet[Any] = vars(np.random.bit_generator)["_unseeded"]  # A patch to NumPy keeps this.
_random_states: weakref.WeakSet[Any] = vars(np.random.mtrand)["_random_states"]  # Another keeps this.
_shared = np.random.get_bit_generator()  # The functions of `numpy.random` draw from this one.


def _seed_all(is_fresh: bool) -> None:
    for generator in list(_unseeded):
        seed = np.frombuffer(os.urandom(32) if is_fresh else bytes(32), np.uint32)
        if generator is _shared and generator is np.random.get_bit_generator():
            np.random.seed(seed)  # This is far quicker.
        else:
            generator.__init__(seed)
        _unseeded.add(generator)
    for state in _random_states:
        if state._bit_generator in _unseeded:
            state._drop_held_normal()  # It makes normal values in pairs, and would give the second in every call.


def install() -> None:
    generators.on_reseed.append(lambda: _seed_all(True))
    generators.on_blank.append(lambda: _seed_all(False))
    generators.on_unseed_shared.append(lambda: _unseeded.add(np.random.get_bit_generator()))
