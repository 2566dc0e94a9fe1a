"""Reads and decodes text within a limit, with errors that name the cause."""

import codecs
import os
import select
from collections.abc import Callable
from typing import BinaryIO

from sandpool.model.errors import RejectedError, UnavailableError, invalid
from sandpool.model.failure import NO_SOURCE, Failure
from sandpool.model.settings import Settings

_READ_BYTES = 1 << 20
_CHECK_CANCEL_MS = 100
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: ("utf-8",),
    codecs.BOM_UTF16_LE: ("utf-16", "utf-32"),
    codecs.BOM_UTF16_BE: ("utf-16",),
}
# Each of these beginnings, with what such a file is and how to get text from it.
_PACKED_FILES = {
    b"\x1f\x8b": "compressed with gzip; pipe it through `gzip -dc`",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard; pipe it through `zstd -dc`",
    b"\xfd7zXZ\x00": "compressed with xz; pipe it through `xz -dc`",
    b"PK\x03\x04": "a zip archive, as .xlsx and .docx files are; unpack it, or export it as text",
}
REPLACE_BAD_BYTES = 'read bad bytes as U+FFFD with --encoding-errors replace (encoding_errors="replace")'
ENCODING_ADVICE = f"if it is text, name its encoding with --encoding, such as utf-16 or cp1252; or {REPLACE_BAD_BYTES}"


class TooLargeError(Exception):
    """The input is over its limit. The caller catches this, and raises an error that names the limit."""


def check_byte_order_mark(start: bytes | bytearray, name: str, encoding: str) -> None:
    """Refuses text that begins with another encoding's mark. It might decode without an error, but wrongly."""
    for mark, names in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark) and not codecs.lookup(encoding).name.startswith(names):
            raise invalid(f"{name} is not {encoding.upper()}: it begins with the byte order mark of {names[0].upper()}")


def packing_advice(start: bytes | bytearray) -> str | None:
    """Says what to do with a compressed file or an archive, which no choice of encoding would make readable."""
    return next((f"it is {advice}" for mark, advice in _PACKED_FILES.items() if start.startswith(mark)), None)


def decode(data: bytes | bytearray, name: str, encoding: str, errors: str, advice: str = ENCODING_ADVICE) -> str:
    """Decodes text, and drops its byte order mark. If it does not decode, the error includes `name` and `advice`."""
    try:
        text = data.decode(encoding, errors)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        place = f"byte 0x{data[error.start]:02x} at offset {error.start}, line {line}"
        raise invalid(f"{name} is not {encoding.upper()} ({place}); {advice}") from None
    except UnicodeError as error:
        raise invalid(f"{name} is not {encoding.upper()} ({error}); {advice}") from None
    check_byte_order_mark(data, name, encoding)
    return text.removeprefix("\ufeff")


def read_bytes(file: BinaryIO, max_bytes: int, cancelled: Callable[[], bool] = bool) -> bytearray:
    """Reads a file to its end.

    It raises TooLargeError as soon as `max_bytes` is passed, and InterruptedError once `cancelled` returns True, even
    while it waits on a pipe.
    """
    descriptor, data, readable = file.fileno(), bytearray(), select.poll()
    if os.fstat(descriptor).st_size > max_bytes:
        raise TooLargeError
    readable.register(descriptor, select.POLLIN)
    while not cancelled():
        if readable.poll(_CHECK_CANCEL_MS):
            if not (chunk := os.read(descriptor, _READ_BYTES)):
                return data
            data += chunk
            if len(data) > max_bytes:
                raise TooLargeError
    raise InterruptedError


def read_text(
    file: BinaryIO, name: str, settings: Settings, max_bytes: int, cancelled: Callable[[], bool] = bool
) -> str:
    """Reads and decodes a file. `max_bytes` counts UTF-8, so a file in another encoding may be four times as large."""
    encoding = settings.encoding
    room = max_bytes + len(codecs.BOM_UTF8) if codecs.lookup(encoding).name.startswith("utf-8") else 4 * max_bytes + 4
    data = read_bytes(file, room, cancelled)
    advice = f"{packing_advice(data) or ENCODING_ADVICE}; or give it in `files` (--with-file), for the script to decode"
    return decode(data, name, encoding, settings.encoding_errors, advice)


def unreadable(name: object, error: Exception) -> UnavailableError:
    why = "it is a folder, not a file" if isinstance(error, IsADirectoryError) else getattr(error, "strerror", error)
    return UnavailableError(Failure(NO_SOURCE, "unreadable_file", f"cannot read {name}: {why}"))


def over_input_limit(what: str, max_bytes: int, other_way: str = "") -> RejectedError:
    advice = f"the pool's owner can raise that with --max-input-bytes{other_way}"
    return invalid(f"{what} takes the job's input past maxInputBytes ({max_bytes}); {advice}", "input_limit")
