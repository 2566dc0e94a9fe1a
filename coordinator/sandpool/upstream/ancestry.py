"""Tells a sandpool whether another sandpool started it, as happens when a file of servers lists sandpool itself."""

from contextlib import suppress
from pathlib import Path

import psutil

from sandpool.upstream.keeper import MARK

# The inner sandpool exits with this on its stderr, and the outer one then leaves that server out without complaint.
ALREADY_SERVED = "a sandpool that serves this file of MCP servers started this one, which would start another"


def files_above() -> list[Path]:
    """Returns the files of servers through which this process was started.

    They are read from the keepers among its ancestors. A variable would be lost by any launcher that cleans the
    environment, as the SDK's own client does.
    """
    files = []
    with suppress(psutil.Error):
        for ancestor in psutil.Process().parents():
            with suppress(psutil.Error):
                if MARK in (words := ancestor.cmdline())[:-1]:
                    at = words.index(MARK)
                    files += [Path(words[at + 1])] * words[at - 1].endswith("keeper.py")
    return files
