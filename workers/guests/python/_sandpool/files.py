"""Adds the calls for files that CPython lacks on WASI, and closes what a script leaves open."""

import errno
import gc
import io
import logging
import operator
import os
import posix
import sqlite3
import stat
import sys
from types import FunctionType, GeneratorType, ModuleType
from typing import Any

from wit_world import set_permissions, set_umask

WORKING_FOLDER = "/sandbox"
# What these would do as they are freed is to warn, or concerns no file.
_LEFT_ALONE = ("asyncio", "_asyncio", "subprocess", "socket", "_sandpool")
_MAX_ATTRIBUTES = 100


def is_writable(absolute_path: str) -> bool:
    return f"{absolute_path}/".startswith((f"{WORKING_FOLDER}/", "/tmp/"))


def chmod(path: Any, mode: int, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> None:
    permissions = stat.S_IMODE(operator.index(mode))
    facts = os.stat(path, dir_fd=dir_fd)
    if not isinstance(path, int) and not os.access(path, os.W_OK, dir_fd=dir_fd):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), os.fspath(path))
    set_permissions(facts.st_ino, permissions)


def fchmod(fd: int, mode: int) -> None:
    chmod(operator.index(fd), mode)


def umask(mask: int, /) -> int:
    before: int = set_umask(operator.index(mask) & 0o777)
    return before


def dup(fd: int, /) -> int:
    advice = "open the file again, or use open(fd, closefd=False) or contextlib.redirect_stdout"
    raise OSError(errno.ENOTSUP, f"a descriptor cannot be duplicated here; {advice}")


def dup2(fd: int, fd2: int, inheritable: bool = True) -> int:
    return dup(fd)


def get_terminal_size(fd: int = 1, /) -> os.terminal_size:
    os.fstat(fd)
    raise OSError(errno.ENOTTY, os.strerror(errno.ENOTTY))


def _is_finalized(kind: type) -> bool:
    if kind is GeneratorType or issubclass(kind, io.IOBase):
        return True
    has_finalizer = isinstance(getattr(kind, "__del__", None), FunctionType)
    return has_finalizer and str(kind.__module__).partition(".")[0] not in _LEFT_ALONE


def _attributes(holder: Any) -> list[Any]:
    """The objects that this one refers to. A container or a module is not searched, since it may hold anything."""
    if isinstance(holder, type | ModuleType | FunctionType | list | tuple | set | dict):
        return []
    found = gc.get_referents(holder)[:_MAX_ATTRIBUTES]
    small = [each for each in found if type(each) is dict and len(each) <= _MAX_ATTRIBUTES]
    return found + gc.get_referents(*small)


def _outermost_first(objects: list[Any]) -> list[Any]:
    """Puts each object before those that it holds, directly or through one other."""
    waiting = {id(each) for each in objects}
    ordered: list[Any] = []
    stack = [(each, False) for each in objects]
    while stack:
        holder, is_done = stack.pop()
        if is_done:
            ordered.append(holder)
        elif id(holder) in waiting:
            waiting.remove(id(holder))
            stack.append((holder, True))
            for near in _attributes(holder):
                stack += [(held, False) for held in (near, *_attributes(near)) if id(held) in waiting]
    return ordered[::-1]


def _is_standard(found: Any) -> bool:
    """Whether this belongs to the standard library, and so can use only the files that it holds."""
    module = str(type(found).__module__).partition(".")[0]
    return type(found) is not GeneratorType and module in sys.stdlib_module_names


def _finalize(found: Any) -> None:
    if isinstance(found, sqlite3.Connection):
        # Closing alone would leave the journal for as long as a cursor is unfinished.
        if found.in_transaction:
            found.execute("rollback")
        found.close()
    elif isinstance(found, io.IOBase | GeneratorType):
        found.close()
    else:
        found.__del__()


def close_all() -> None:
    """Does to files what CPython does as it exits, which this interpreter never gets to do.

    A wrapper is closed before the file that it writes to, so that an archive gets its end.
    """
    logging.shutdown()
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if _is_finalized(kind)}
    found = _outermost_first([each for each in objects if type(each) in kinds])
    found.sort(key=_is_standard)
    standard_streams = (sys.__stdout__, sys.__stderr__)
    kept = {id(part) for stream in standard_streams for part in (stream, getattr(stream, "buffer", None))}
    for each in (*found, *filter(sqlite3.Connection.__instancecheck__, objects)):
        try:
            if id(each) not in kept:
                _finalize(each)
        except (ValueError, sqlite3.ProgrammingError):  # It is closed already, or detached.
            pass
        except Exception as error:
            os.write(2, f"Exception ignored while finalizing a {type(each).__name__}: {error!r}\n".encode())


def install() -> None:
    added: tuple[Any, ...] = (chmod, fchmod, umask, dup, dup2, get_terminal_size)
    for function in added:
        for module in (os, posix):
            # Like a built-in function, it must not become a method when a class holds it.
            setattr(module, function.__name__, staticmethod(function))
    for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        able.add(os.chmod)
