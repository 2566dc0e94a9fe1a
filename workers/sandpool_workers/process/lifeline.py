"""Has the kernel kill a fork server's children when it dies, even those that are spinning in a script."""

import fcntl
import os
import signal

from sandpool_workers.process.confinement import prctl

_SET_PARENT_DEATH_SIGNAL = 1


def _pipe_that_kills_our_group() -> tuple[int, int]:
    """Make a pipe whose reading end sends SIGKILL to this process group when the last writing end closes.

    This is signal-driven I/O with SIGKILL as the signal (see F_SETSIG in fcntl(2)). Nothing is ever written.
    """
    reader, writer = os.pipe()
    fcntl.fcntl(reader, fcntl.F_SETOWN, -os.getpid())  # A fork server leads its own process group.
    fcntl.fcntl(reader, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
    return reader, writer


class Lifeline:
    """Made in the fork server, before it forks. Raises OSError if the host offers no way to end its children.

    It uses the parent-death signal. Where the host refuses `prctl`, as AWS Lambda does, it uses a pipe whose writing
    end only the fork server holds.
    """

    def __init__(self) -> None:
        self._parent = os.getpid()
        self._pipe: tuple[int, int] | None = None
        try:
            prctl(_SET_PARENT_DEATH_SIGNAL, 0)  # This changes nothing, and shows whether the call is allowed.
        except OSError as refusal:
            try:
                self._pipe = _pipe_that_kills_our_group()
            except OSError as error:
                raise OSError(
                    f"this host refuses both prctl ({refusal.strerror}) and signal-driven I/O ({error.strerror}), so a "
                    "script could outlive its pool; allow prctl(PR_SET_PDEATHSIG) in the host's seccomp policy"
                ) from error

    def attach(self) -> int | None:
        """Ties a new child's life to the fork server's. Returns a descriptor that the child must keep open, if any."""
        if self._pipe:
            reader, writer = self._pipe
            os.close(writer)  # If the parent has died already, this is the last copy, and closing it kills us.
            return reader
        prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        if os.getppid() != self._parent:  # The parent died before that call, so no signal will come.
            os._exit(1)
        return None
