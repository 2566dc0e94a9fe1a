"""Runs the real `sandpool` command, through pipes or on a terminal."""

import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

COMMAND = [sys.executable, "-m", "sandpool"]


def environment(vault: Path) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SANDPOOL_")}
    return inherited | {"SANDPOOL_VAULT": str(vault), "LC_ALL": "C"}


def sandpool(vault: Path, *arguments: str | Path, **how: Any) -> subprocess.CompletedProcess[bytes]:
    how = {"env": environment(vault), "input": b""} | how
    return subprocess.run([*COMMAND, *arguments], capture_output=True, check=False, **how)


def on_a_terminal(vault: Path, *arguments: str) -> str:
    screen, terminal = pty.openpty()
    shown = b""
    with subprocess.Popen([*COMMAND, *arguments], env=environment(vault), stdout=terminal, stderr=terminal):
        os.close(terminal)
        with suppress(OSError):  # Linux reports a terminal's end as an error
            while block := os.read(screen, 4096):
                shown += block
    os.close(screen)
    return shown.decode().replace("\r\n", "\n")
