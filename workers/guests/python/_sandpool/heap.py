"""Keeps what is in the image out of the garbage collector's way."""

import gc
import re
import types

from wit_world import make_immortal

# Nothing can tell when one of these is freed, but through a weak reference.
_LASTING = {
    *(str, bytes, int, float, tuple, frozenset, property, classmethod, staticmethod, re.Pattern),
    *(types.ModuleType, types.FunctionType, types.CodeType, types.BuiltinFunctionType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.GetSetDescriptorType, types.MemberDescriptorType),
}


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


def make_code_immortal() -> None:
    """Stops the counting of references to the classes, functions and constants that are loaded.

    A count is a write, and every page that a job writes must be copied back after it. Running a package's code would
    otherwise write to most of its pages.
    """
    gc.collect()
    waiting, seen = gc.get_objects(), set()
    while waiting:
        if id(found := waiting.pop()) in seen:
            continue
        seen.add(id(found))
        waiting += gc.get_referents(found)
        if type(found) is types.CodeType:
            waiting += (found.co_consts, found.co_names)
        elif type(found) is types.ModuleType:
            make_immortal(id(vars(found)))
        if type(found) in _LASTING or issubclass(type(found), type):
            make_immortal(id(found))


def freeze_cell() -> None:
    """Call this last in a cell. The next then searches and collects only its own objects, however large the session.

    What a later cell lets go of is collected when one makes enough objects to thaw the heap.
    """
    if _thaw in gc.callbacks:
        gc.callbacks.remove(_thaw)
    gc.collect(0)
    gc.freeze()
    gc.callbacks.append(_thaw)
