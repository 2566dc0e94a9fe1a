"""Standard streams. Output is unbuffered, so the cap acts at once and a kill loses nothing."""

import gc
import io
import sys
from contextlib import suppress


def install() -> None:
    # Universal newlines, so that a source saved with CRLF reads as a clean one does.
    stdin = io.TextIOWrapper(io.BufferedReader(io.FileIO(0, "r", closefd=False), 65536), encoding="utf-8")
    vars(sys).update(stdin=stdin, __stdin__=stdin)
    for name, descriptor, errors in (("stdout", 1, "strict"), ("stderr", 2, "backslashreplace")):
        raw = io.FileIO(descriptor, "w", closefd=False)
        raw.name = f"<{name}>"
        stream = io.TextIOWrapper(raw, encoding="utf-8", errors=errors, newline="\n", write_through=True)
        vars(sys).update({name: stream, f"__{name}__": stream})


def flush() -> None:
    """Empties the buffers that a script made itself, as `open(1, "w")` does. The interpreter never gets to exit."""
    # An instance refers to its type, and this search skips the frozen objects that the engine was built with.
    kinds: list[type] = [io.TextIOWrapper, io.BufferedWriter]
    for kind in kinds:
        kinds += kind.__subclasses__()
    made = [found for found in gc.get_referrers(*kinds) if isinstance(found, io.IOBase)]
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__, *made):
        if stream is not None:
            with suppress(ValueError, AttributeError):  # closed, detached, or no real stream
                stream.flush()
