"""Escapes untrusted text, so that it cannot control a terminal."""

import re
import sys
from typing import TextIO

# This matches control characters, except for tab, LF and the CR of a CRLF. It also matches the marks that reorder text,
# and lone surrogates.
_ACTIVE = re.compile("\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text)


def show(data: bytes, stream: TextIO) -> None:
    """Writes `data` exactly to a file or pipe. For a terminal, it escapes the text and ends it with a newline."""
    if data and stream.isatty():
        data = printable(data.decode(errors="replace")).removesuffix("\n").encode() + b"\n"
    stream.flush()
    stream.buffer.write(data)
    stream.buffer.flush()


def remark(message: str) -> None:
    """Tells the user of a command something, on standard error."""
    print(f"sandpool: {printable(message)}", file=sys.stderr)
