"""What a script is given to read its sources and write its output."""

import codecs
import json
from typing import Any

from wit_world import get, put

SCRIPT, CONTEXT, REPLIES, STDIN, FILE_LIST, FIRST_SOURCE = range(6)
TOOL_CALL, STDOUT, STDERR, VALUE, FILES, REPORT = range(6)

FILENAME = "script.py"

aliases: list[str] = []
script = [b""]  # The text of the script or the cell.


def is_script(filename: str) -> bool:
    """Whether code of this file name is the job's script, or one of its session's cells."""
    return filename == FILENAME or filename.startswith("<cell ")


def read_bytes(alias: str) -> bytes:
    if alias not in aliases:
        known = f"the sources are {', '.join(aliases)}" if aliases else "this job has none"
        raise LookupError(f"there is no source called {alias!r}; {known}")
    data: bytes = get(FIRST_SOURCE + aliases.index(alias))
    return data


def read_text(alias: str = "input") -> str:
    return read_bytes(alias).decode()


def _read_past_bom(alias: str) -> str:
    return read_bytes(alias).removeprefix(codecs.BOM_UTF8).decode()


def read_lines(alias: str = "input") -> list[str]:
    """Split at LF and CRLF alone. `str.splitlines` would also split at a form feed or U+2028 inside a record."""
    text = _read_past_bom(alias)
    lines = (text.replace("\r\n", "\n") if "\r" in text else text).split("\n")
    if not lines[-1]:
        lines.pop()
    return lines


def read_json(alias: str = "input") -> Any:
    try:
        return json.loads(_read_past_bom(alias))
    except json.JSONDecodeError as error:
        advice = "; for JSON lines, parse each of read_lines(alias)" if error.msg == "Extra data" else ""
        error.args = (f"the source {alias!r} is not valid JSON: {error}{advice}",)
        raise


def write_text(text: object) -> None:
    put(STDOUT, str(text).encode())
