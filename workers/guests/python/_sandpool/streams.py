"""Standard streams. Output is unbuffered, so the cap acts at once and a kill loses nothing."""

import codecs
import encodings.utf_8_sig
import gc
import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress


@contextmanager
def _skipping_bom() -> Iterator[None]:
    """Makes a UTF-8 stream that is set up meanwhile read past a leading BOM.

    Naming "utf-8-sig" would show in `sys.stdin.encoding`, and a script that encodes with that would write a BOM.
    """
    codec = vars(codecs.lookup("utf-8"))
    plain, codec["incrementaldecoder"] = codec["incrementaldecoder"], encodings.utf_8_sig.IncrementalDecoder
    try:
        yield
    finally:
        codec["incrementaldecoder"] = plain


def open_stdin() -> None:
    # Universal newlines, so that a source saved with CRLF reads as a clean one does.
    with _skipping_bom():
        stdin = io.TextIOWrapper(io.BufferedReader(io.FileIO(0, "r", closefd=False), 65536), encoding="utf-8")
    vars(stdin)["reconfigure"] = _skipping_bom()(stdin.reconfigure)  # which makes a new decoder
    vars(sys).update(stdin=stdin, __stdin__=stdin)


def install() -> None:
    open_stdin()
    for name, descriptor, errors in (("stdout", 1, "strict"), ("stderr", 2, "backslashreplace")):
        raw = io.FileIO(descriptor, "w", closefd=False)
        raw.name = f"<{name}>"
        stream = io.TextIOWrapper(raw, encoding="utf-8", errors=errors, newline="\n", write_through=True)
        vars(sys).update({name: stream, f"__{name}__": stream})


def made_by_script() -> list[io.IOBase]:
    """The streams with buffers that a script has made itself, as `open(1, "w")` does."""
    # An instance refers to its type, and this search skips the frozen objects that the engine was built with.
    kinds: list[type] = [io.TextIOWrapper, io.BufferedWriter]
    for kind in kinds:
        kinds += kind.__subclasses__()
    return [found for found in gc.get_referrers(*kinds) if isinstance(found, io.IOBase)]


def flush(made: Iterable[io.IOBase] | None = None) -> None:
    """Empties the script's buffers, since the interpreter never gets to exit."""
    made = made_by_script() if made is None else made
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__, *made):
        if stream is not None:
            with suppress(ValueError, AttributeError):  # closed, detached, or no real stream
                stream.flush()
