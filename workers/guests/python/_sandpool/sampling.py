"""Lets `random.sample` and `random.choices` draw from a range that is too long for `len` in a 32-bit build."""

import random
from collections.abc import Sized
from types import FunctionType


def _length(population: Sized) -> int:
    if isinstance(population, range) and population:
        return population.index(population[-1]) + 1
    return len(population)


def install() -> None:
    """The methods keep their code, so a seed gives what it gives elsewhere. Only their `len` is another."""
    names = vars(random) | {"len": _length}
    for name in ("sample", "choices"):
        usual = getattr(random.Random, name)
        method = FunctionType(usual.__code__, names, name, usual.__defaults__)
        method.__kwdefaults__ = usual.__kwdefaults__
        setattr(random.Random, name, method)
        setattr(random, name, getattr(vars(random)["_inst"], name))
