"""Reads and decodes text within a limit, with errors that name the cause."""

import codecs
import os
import select
from collections.abc import Callable
from typing import BinaryIO

from sandpool.model.errors import RejectedError, UnavailableError, invalid
from sandpool.model.failure import NO_SOURCE, Failure
from sandpool.model.settings import Settings

_STEP = 1 << 20
_CHECK_CANCEL_MS = 100
_MARKS = {codecs.BOM_UTF8: ("utf-8",), codecs.BOM_UTF16_LE: ("utf-16", "utf-32"), codecs.BOM_UTF16_BE: ("utf-16",)}
REPLACE_BAD_BYTES = 'read bad bytes as U+FFFD with --encoding-errors replace (encoding_errors="replace")'
ENCODING_ADVICE = f"if it is text, name its encoding with --encoding, such as utf-16 or cp1252; or {REPLACE_BAD_BYTES}"


class TooLargeError(Exception):
    """The caller knows which limit that was."""


def check_byte_order_mark(start: bytes | bytearray, name: str, encoding: str) -> None:
    """Refuses text that begins with another encoding's mark. It might decode without an error, but wrongly."""
    for mark, names in _MARKS.items():
        if start.startswith(mark) and not codecs.lookup(encoding).name.startswith(names):
            raise invalid(f"{name} is not {encoding.upper()}: it begins with the byte order mark of {names[0].upper()}")


def decode(data: bytes | bytearray, name: str, encoding: str, errors: str, advice: str = ENCODING_ADVICE) -> str:
    """The text without its byte order mark. `name` and `advice` go into the error, if it does not decode."""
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


def read_bytes(file: BinaryIO, most: int, cancelled: Callable[[], bool] = bool) -> bytearray:
    """Raises TooLargeError without reading on. Gives up waiting on a pipe once `cancelled`."""
    descriptor, data, readable = file.fileno(), bytearray(), select.poll()
    if os.fstat(descriptor).st_size > most:
        raise TooLargeError
    readable.register(descriptor, select.POLLIN)
    while not cancelled():
        if readable.poll(_CHECK_CANCEL_MS):
            if not (chunk := os.read(descriptor, _STEP)):
                return data
            data += chunk
            if len(data) > most:
                raise TooLargeError
    raise InterruptedError


def read_text(file: BinaryIO, name: str, settings: Settings, most: int, cancelled: Callable[[], bool] = bool) -> str:
    """`most` is in bytes of UTF-8, of which another encoding may take up to four times as many."""
    encoding = settings.encoding
    room = most + len(codecs.BOM_UTF8) if codecs.lookup(encoding).name.startswith("utf-8") else 4 * most + 4
    return decode(read_bytes(file, room, cancelled), name, encoding, settings.encoding_errors)


def unreadable(name: object, error: Exception) -> UnavailableError:
    why = "it is a folder, not a file" if isinstance(error, IsADirectoryError) else getattr(error, "strerror", error)
    return UnavailableError(Failure(NO_SOURCE, "unreadable_file", f"cannot read {name}: {why}"))


def over_input_limit(what: str, most: int) -> RejectedError:
    advice = "the pool's owner can raise that with --max-input-bytes"
    return invalid(f"{what} takes the job's input past maxInputBytes ({most}); {advice}", "input_limit")
