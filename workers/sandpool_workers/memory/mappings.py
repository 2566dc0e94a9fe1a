"""The memory calls that Python's mmap module cannot make at a given address."""

import ctypes
import mmap
import os
import sys
import tempfile

READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
_FIXED, _CLOSE_ON_EXEC, _MAY_MOVE_TO_FIXED = 0x10, 1, 3
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = (ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64)
_libc.mprotect.argtypes = _libc.madvise.argtypes = (ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int)


def _checked(result: int) -> int:
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def map_at(address: int, size: int, flags: int, descriptor: int = -1, protection: int = READ_WRITE) -> int:
    """Maps memory over whatever is at `address`, or anywhere if that is 0, and returns the address."""
    return _checked(_libc.mmap(address, size, protection, flags | (_FIXED if address else 0), descriptor, 0))


def protect(address: int, size: int, protection: int) -> None:
    _checked(_libc.mprotect(address, size, protection))


def discard(address: int, size: int) -> None:
    """Drops private pages, so that they read as the file's content or as zeros again. This works only on Linux."""
    _checked(_libc.madvise(address, size, mmap.MADV_DONTNEED))


def zero(address: int, size: int) -> None:
    """Makes private pages that no file backs read as zeros again, and gives them back to the system."""
    if sys.platform == "linux":
        discard(address, size)
    elif size:
        map_at(address, size, mmap.MAP_PRIVATE | mmap.MAP_ANON)


def move(address: int, size: int, to: int) -> None:
    """Moves a mapping over whatever is at another address. This works only on Linux."""
    _libc.mremap.restype = ctypes.c_ssize_t
    _libc.mremap.argtypes = (ctypes.c_size_t, ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int, ctypes.c_size_t)
    _checked(_libc.mremap(address, size, size, _MAY_MOVE_TO_FIXED, to))


def prefer_huge_pages(address: int, size: int) -> None:
    if hasattr(mmap, "MADV_HUGEPAGE"):
        _libc.madvise(address, size, mmap.MADV_HUGEPAGE)  # This is only advice, so a refusal is ignored.


def unnamed_file(size: int) -> int:
    """Returns the descriptor of a new file of `size` zero bytes, which has no path."""
    if hasattr(_libc, "memfd_create"):  # Call libc directly, since some builds of Python have no os.memfd_create.
        descriptor = _checked(_libc.memfd_create(b"sandpool", _CLOSE_ON_EXEC))
    else:
        descriptor, name = tempfile.mkstemp()
        os.unlink(name)  # noqa: PTH108
    try:
        os.ftruncate(descriptor, size)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
