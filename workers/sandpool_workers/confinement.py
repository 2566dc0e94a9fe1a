"""The second wall: what a worker process may still ask of the kernel, should code escape from wasmtime."""

import ctypes
import errno
import mmap
import os
import resource
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

PIPE, PAGEMAP = 3, 4  # a worker's only descriptors
_SET_PARENT_DEATH_SIGNAL, _SET_DUMPABLE = 1, 4
_ANY_ARGUMENTS = (
    "brk clock_gettime clock_nanosleep exit exit_group futex getrandom gettimeofday mremap munmap nanosleep "
    "restart_syscall rt_sigprocmask rt_sigreturn sigaltstack"
)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux" and ctypes.CDLL(None, use_errno=True).prctl(option, ctypes.c_ulong(value), 0, 0, 0):
        raise OSError(ctypes.get_errno(), "prctl failed")


def die_with_parent(parent: int) -> None:
    _prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    if os.getppid() != parent:  # it died before that call
        os._exit(1)


def forbid_core_dumps() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _prctl(_SET_DUMPABLE, 0)  # the limit alone does not bind a core_pattern that is a pipe


def _allow_list(scan_request: int) -> Any:
    import pyseccomp as seccomp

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
    """The call that confines a process, or None and why there is none. A child process has tried it."""
    if sys.platform != "linux":
        return None, f"seccomp is Linux's, and this is {sys.platform}"
    try:
        rules = _allow_list(scan_request)
    except (ImportError, OSError, RuntimeError, AttributeError) as error:
        return None, f"libseccomp cannot be used ({error}); install libseccomp2"
    if (child := os.fork()) == 0:
        try:
            rules.load()
            os._exit(0)
        finally:
            os._exit(1)
    if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) < 0:
        raise ChildProcessError("the trial of seccomp was killed")  # which says nothing of the kernel
    return (None, "the kernel refused a seccomp filter") if status else (rules.load, "")


def _start_process() -> None:
    if os.fork() == 0:
        os._exit(0)


def denied() -> list[str]:
    """Tries, harmlessly, what an escaped script would. Gives the attempts that the kernel refused."""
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
