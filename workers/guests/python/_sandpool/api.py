"""What a script is given to read its sources and write its output."""

import json
from typing import Any

from wit_world import get, put

SCRIPT, CONTEXT, REPLIES, FIRST_SOURCE = range(4)
TOOL_CALL, STDOUT, STDERR, VALUE, REPORT = range(5)

aliases: list[str] = []


def read_text(alias: str = "input") -> str:
    if alias not in aliases:
        known = f"the sources are {', '.join(aliases)}" if aliases else "this job has none"
        raise LookupError(f"there is no source called {alias!r}; {known}")
    data: bytes = get(FIRST_SOURCE + aliases.index(alias))
    return data.decode()


def read_lines(alias: str = "input") -> list[str]:
    """Split at LF and CRLF alone. `str.splitlines` would also split at a form feed or U+2028 inside a record."""
    text = read_text(alias)
    lines = (text.replace("\r\n", "\n") if "\r" in text else text).split("\n")
    if not lines[-1]:
        lines.pop()
    return lines


def read_json(alias: str = "input") -> Any:
    return json.loads(read_text(alias))


def write_text(text: object) -> None:
    put(STDOUT, str(text).encode())
