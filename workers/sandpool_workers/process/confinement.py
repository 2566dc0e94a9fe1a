"""Limits a worker's system calls with seccomp. This is the second wall, in case code escapes from wasmtime."""

import ctypes
import ctypes.util
import errno
import mmap
import os
import resource
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

# These are a worker's only descriptors. It has LIFELINE only where the host refuses prctl.
PIPE, PAGEMAP, LIFELINE = 3, 4, 5
_SET_DUMPABLE = 4
_ANY_ARGUMENTS = (
    "brk clock_gettime clock_nanosleep exit exit_group futex getrandom getrusage gettimeofday mremap munmap "
    "nanosleep restart_syscall rt_sigprocmask rt_sigreturn sigaltstack"
)


def prctl(option: int, value: int) -> None:
    if sys.platform == "linux" and ctypes.CDLL(None, use_errno=True).prctl(option, ctypes.c_ulong(value), 0, 0, 0):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def forbid_core_dumps() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        prctl(_SET_DUMPABLE, 0)  # The limit alone is ignored when core_pattern pipes dumps to a program.
    except OSError:
        # The host refuses prctl. If it also pipes core dumps to a program, this keeps our memory out of them.
        with suppress(OSError):
            Path("/proc/self/coredump_filter").write_text("0")


def _import_pyseccomp() -> Any:
    """Import pyseccomp, and have it load libseccomp by its soname.

    It would ask `find_library`, which runs ldconfig or a compiler, and so finds nothing on Alpine or in a distroless
    image. It asks for the C library too, and None there makes ctypes use the one that is already loaded.
    """

    def soname(name: str) -> str | None:
        return "libseccomp.so.2" if name == "seccomp" else None

    find_library, ctypes.util.find_library = ctypes.util.find_library, soname
    try:
        import pyseccomp
    finally:
        ctypes.util.find_library = find_library
    return pyseccomp


def _allow_list(scan_request: int) -> Any:
    seccomp = _import_pyseccomp()
    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
    rules.set_attr(seccomp.Attr.CTL_TSYNC, 1)

    def allow(call: str, *conditions: tuple[int, ...]) -> None:
        rules.add_rule(seccomp.ALLOW, call, *(seccomp.Arg(*condition) for condition in conditions))

    for call in _ANY_ARGUMENTS.split():
        allow(call)
    allow("read", (0, seccomp.EQ, PIPE))
    allow("write", (0, seccomp.EQ, PIPE))
    allow("ioctl", (0, seccomp.EQ, PAGEMAP), (1, seccomp.EQ, scan_request))
    not_executable = (2, seccomp.MASKED_EQ, mmap.PROT_EXEC, 0)
    allow("mprotect", not_executable)
    allow("mmap", not_executable, (3, seccomp.MASKED_EQ, mmap.MAP_ANON | mmap.MAP_SHARED, mmap.MAP_ANON))
    for advice in (mmap.MADV_DONTNEED, mmap.MADV_HUGEPAGE):
        allow("madvise", (2, seccomp.EQ, advice))
    return rules


def prepare(scan_request: int) -> tuple[Callable[[], None] | None, str]:
    """Returns a function that confines the calling process, or else None and the reason why there is none.

    The filter is first tried in a child process, to learn whether the kernel accepts it.
    """
    if sys.platform != "linux":
        return None, f"seccomp is Linux's, and this is {sys.platform}"
    try:
        rules = _allow_list(scan_request)
    except (ImportError, OSError, RuntimeError, AttributeError) as error:
        return None, f"libseccomp cannot be used ({error}); install libseccomp2 (on Alpine or Fedora, libseccomp)"
    if (child := os.fork()) == 0:
        try:
            rules.load()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    # SIGSYS is one way for the host's own filter to refuse. Any other signal came from outside, and says nothing about
    # whether seccomp works.
    if status < 0 and status != -signal.SIGSYS:
        raise ChildProcessError("the trial of seccomp was killed")
    return (None, "the kernel refused a seccomp filter") if status else (rules.load, "")


def _start_process() -> None:
    if os.fork() == 0:
        os._exit(0)


def denied() -> list[str]:
    """Tries, harmlessly, what an escaped script would try, and returns the attempts that the kernel refused."""
    attempts: dict[str, Callable[[], object]] = {
        "open a file": lambda: os.close(os.open(os.devnull, os.O_RDONLY)),
        "make a socket": lambda: socket.socket().close(),
        "start a process": _start_process,
        "signal a process": lambda: os.kill(0, 0),
    }
    refused = []
    for name, attempt in attempts.items():
        with suppress(OSError):
            try:
                attempt()
            except PermissionError:
                refused.append(name)
    return refused
