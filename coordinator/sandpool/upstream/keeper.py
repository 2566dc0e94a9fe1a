"""Runs one MCP server, and ends it and its helpers when sandpool has gone, even if sandpool was killed.

    python keeper.py sandpool-keeper FILE OWNER_PID COMMAND...

The SDK starts this as the leader of a new process group. The parent-death signal would not do in its place: it reaches
only one process, and a server is often the grandchild of a launcher such as npx. FILE is here for `ancestry` to read.
This runs without site-packages, so it imports only the standard library.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

MARK = "sandpool-keeper"
_CHECK_SECONDS, _GRACE_SECONDS = 0.2, 0.5


def _end_group(why: str) -> NoReturn:
    """Says why the server ended, after the mark on its stderr, and kills the group, which includes this process."""
    with suppress(OSError):
        os.write(2, f"\n{MARK}: {why}\n".encode(errors="replace"))
    os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def _watch(owner: int) -> None:
    while os.getppid() == owner:
        time.sleep(_CHECK_SECONDS)
    time.sleep(_GRACE_SECONDS)  # The server's input has just ended, which is how MCP asks it to exit.
    os.killpg(os.getpid(), signal.SIGTERM)
    time.sleep(2 * _GRACE_SECONDS)
    os.close(2)  # Nobody reads it now, and a write to a full pipe would wait.
    _end_group("sandpool has gone")


def main(owner: int, command: list[str]) -> NoReturn:
    terminations = []
    signal.signal(signal.SIGTERM, lambda number, _: terminations.append(number))
    try:
        server = subprocess.Popen(command)
    except OSError as error:
        advice = "; its arguments go in args" if " " in command[0] else ""
        _end_group(f"its command cannot be run ({error.strerror}){advice}")
    os.close(0)
    os.close(1)
    threading.Thread(target=_watch, args=(owner,), daemon=True).start()
    status = server.wait()
    if terminations:  # A launcher may die at once of a signal that the real server is still handling.
        time.sleep(_GRACE_SECONDS)
    _end_group(f"it exited with status {status}" if status >= 0 else f"it was killed by signal {-status}")


if __name__ == "__main__":
    main(int(sys.argv[3]), sys.argv[4:])
