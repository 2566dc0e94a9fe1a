"""Keeps a job from writing to the pages of the image, since each page that it writes must be copied back after it.

The garbage collector writes to every object that it tracks, and so does the counting of references.
"""

import gc
import re
import sys
import types

from wit_world import make_immortal, start_afresh

# Nothing can tell when one of these is freed, but through a weak reference.
_LASTING = {
    *(str, bytes, int, float, tuple, frozenset, property, classmethod, staticmethod, re.Pattern),
    *(types.ModuleType, types.FunctionType, types.CodeType, types.BuiltinFunctionType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.GetSetDescriptorType, types.MemberDescriptorType),
}
_chosen: list[object] = []  # The objects that are to be immortal.
_is_immortal = vars(sys)["_is_immortal"]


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


def _mortal_objects() -> list[object]:
    """Finds all that are in use. This takes little memory, since whatever it takes stays in the image."""
    gc.collect()
    waiting, found, seen = gc.get_objects(), [], bytearray()
    while waiting:
        byte, bit = divmod(id(each := waiting.pop()) >> 3, 8)
        seen += bytes(max(0, byte + 1 - len(seen)))
        if seen[byte] >> bit & 1 or _is_immortal(each):
            continue
        seen[byte] |= 1 << bit
        found.append(each)
        waiting += gc.get_referents(each)
        # The collector is not told of these, since they cannot be part of a cycle.
        if type(each) is types.CodeType:
            waiting += (each.co_consts, each.co_names, each.co_name, each.co_qualname, each.co_filename)
        elif type(each) is dict:
            waiting += each
    return found


def choose_immortals(mortal: list[object]) -> None:
    """Chooses all the engine's objects but these. The build calls this, so that no start need search for them."""
    spared = {id(_chosen), id(mortal), *map(id, mortal)}
    _chosen.extend(each for each in _mortal_objects() if id(each) not in spared)


def settle() -> None:
    """Call this as the engine is set up, which is the first time that it can call its glue."""
    make_immortal(id(_chosen))
    _chosen.clear()
    start_afresh()


def make_code_immortal() -> None:
    """For code that is loaded later. Its other objects stay mortal, since a script could tell if one were not freed."""
    lasting = [each for each in _mortal_objects() if type(each) in _LASTING or issubclass(type(each), type)]
    lasting += [vars(each) for each in lasting if type(each) is types.ModuleType]
    make_immortal(id(lasting))
    lasting.clear()
    gc.collect()
    start_afresh()


def freeze_cell() -> None:
    """Call this last in a cell. The next then searches and collects only its own objects, however large the session.

    What a later cell lets go of is collected when one makes enough objects to thaw the heap.
    """
    if _thaw in gc.callbacks:
        gc.callbacks.remove(_thaw)
    gc.collect(0)
    gc.freeze()
    gc.callbacks.append(_thaw)
