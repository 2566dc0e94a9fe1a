"""Reads the input of `sandpool map` as blocks of whole UTF-8 lines. It does no work for each line."""

import codecs
import re
import select
from collections.abc import Iterable, Iterator
from io import FileIO

from sandpool.model.errors import invalid
from sandpool.model.failure import Failure
from sandpool.model.json_check import record_problem
from sandpool.model.settings import Settings
from sandpool.service.records import BLOCK_BYTES
from sandpool.sources.text import ENCODING_ADVICE, check_byte_order_mark, over_input_limit, packing_advice, unreadable

_BOM = codecs.BOM_UTF8
# This error handler puts half a surrogate pair in place of bytes that do not decode. That is no valid UTF-8 either, so
# their line fails, and the others go on.
_SPOIL_THE_LINE = "sandpool-spoil-the-line"
codecs.register_error(_SPOIL_THE_LINE, lambda error: ("\udcff", error.end))
# This matches the first line of a JSON document that is laid out over many lines.
_OPENS_A_DOCUMENT = re.compile(rb"\{|\[[\s\[{]*|\[\s*\{.*[,\[{]")
_ONE_A_LINE = "map takes one JSON record a line, which `jq -c '{}'` makes of it"


def _chunks(file: FileIO, name: str) -> Iterator[bytes]:
    """Yields bytes as soon as they have come."""
    readable = select.poll()
    readable.register(file, select.POLLIN)  # The file may have been left non-blocking by another process.
    try:
        while readable.poll() and (chunk := file.read(BLOCK_BYTES)) != b"":
            yield chunk or b""
    except OSError as error:
        raise unreadable(name, error) from None


def _as_utf8(chunks: Iterable[bytes], name: str, settings: Settings) -> Iterator[bytes]:
    encoding, is_strict = settings.encoding, settings.encoding_errors == "strict"
    is_utf8_already = is_strict and codecs.lookup(encoding).name == "utf-8"
    decoder, start = codecs.getincrementaldecoder(encoding)(_SPOIL_THE_LINE if is_strict else "replace"), b""
    try:
        for chunk in chunks:
            if not start and is_utf8_already and (advice := packing_advice(chunk)):
                raise invalid(f"{name} is not text: {advice}")
            if len(start) < len(_BOM):
                check_byte_order_mark(start := start + chunk[: len(_BOM)], name, encoding)
            yield chunk if is_utf8_already else decoder.decode(chunk).encode(errors="surrogatepass")
        yield decoder.decode(b"", final=True).encode(errors="surrogatepass")
    except UnicodeError as error:
        raise invalid(f"{name} is not {encoding.upper()} ({error}); {ENCODING_ADVICE}") from None


def _without_marks(block: bytes) -> bytes:
    """Removes a byte order mark from the start of each line, since files get concatenated."""
    return block.removeprefix(_BOM).replace(b"\n" + _BOM, b"\n") if _BOM[:1] in block else block


class RecordReader:
    """Cuts the input into blocks of whole lines. It holds at most one block, and one line within the limit on input.

    Args:
        is_json: False if the lines are plain text, as for jq's -R.
    """

    def __init__(self, file: FileIO, name: str, settings: Settings, is_json: bool) -> None:
        self._name, self._chunks = name, _as_utf8(_chunks(file, name), name, settings)
        self._max_bytes = settings.allowance().defaults.max_input_bytes
        self._awaits_first_line = is_json
        self._begins_with_array = self._begins_with_record = False

    def blocks(self) -> Iterator[bytes | Failure]:
        """Yields what `map_records` takes. Raises a SandpoolError if the rest of the input cannot be read."""
        pending, is_skipping = bytearray(), False
        for chunk in self._chunks:
            if is_skipping:
                _, newline, chunk = chunk.partition(b"\n")
                is_skipping = not newline
            if end := chunk.rfind(b"\n") + 1:
                yield self._block(b"".join((pending, chunk[:end])))
                pending.clear()
            pending += chunk[end:]
            if len(pending) > self._max_bytes + len(_BOM + b"\r"):
                if self._awaits_first_line:
                    self._awaits_first_line = False
                    self._begins_with_array = pending.removeprefix(_BOM).lstrip().startswith(b"[")
                pending, is_skipping = bytearray(), True
                yield over_input_limit("the record", self._max_bytes).failure
        if pending:
            yield self._block(b"".join((pending, b"\n")))

    def _block(self, lines: bytes) -> bytes:
        lines = _without_marks(lines)
        if self._awaits_first_line and (first := lines.lstrip().partition(b"\n")[0].rstrip()):
            self._awaits_first_line, self._begins_with_array = False, first.startswith(b"[")
            # Some lines of such a document are JSON by themselves, and would be taken for records.
            if _OPENS_A_DOCUMENT.fullmatch(first):
                kind, cure = ("array", ".[]") if self._begins_with_array else ("object", ".")
                raise invalid(f"{self._name} begins with a JSON {kind} over many lines; {_ONE_A_LINE.format(cure)}")
            self._begins_with_record = self._begins_with_array and record_problem(first) is None
        return lines

    def hint(self, records: int) -> str | None:
        """Returns advice if the input, which had this many records, may have been meant as one array of them."""
        if self._begins_with_array and (records == 1 or not self._begins_with_record):
            return f"{self._name} looks like one JSON array; {_ONE_A_LINE.format('.[]')}"
        return None
