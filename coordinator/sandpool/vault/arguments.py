"""Checks what callers pass, before any of it reaches SQLite."""

import re
from collections.abc import Sequence

from sandpool.model.errors import invalid
from sandpool.vault.values import Lineage

_OUTPUT_ID = re.compile(r"ffout_[0-9a-f]{24}")
_SHA256 = re.compile(r"(?:sha256_)?[0-9a-f]{64}")
_LINES = re.compile(r"([0-9]{1,18})(-([0-9]{1,18})?)?")
MAX_INTEGER = (1 << 63) - 1  # This is the largest integer that SQLite can store.


def check_integer(name: str, value: object, minimum: int = 0) -> int:
    """Return `value` if it is an integer of at least `minimum` that SQLite can store, and raise otherwise."""
    if type(value) is not int or not minimum <= value <= MAX_INTEGER:
        raise invalid(f"{name} must be a whole number from {minimum} to {MAX_INTEGER}")
    return value


def encode_utf8(name: str, text: str) -> bytes:
    """Return `text` as UTF-8. If it holds a lone surrogate, raise an error that calls it `name`."""
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise invalid(f"{name} is not valid Unicode (at character {error.start}); give it as UTF-8") from None


def output_ids(given: str | Sequence[str]) -> list[str]:
    """Return one id or several as a list without repeats. Whether they exist is not checked here."""
    ids = list(given) if isinstance(given, Sequence) and not isinstance(given, str | bytes) else [given]
    for one in ids:
        if not isinstance(one, str):
            raise invalid(f"an output id must be a string, not {type(one).__name__}")
    return list(dict.fromkeys(map(str, ids)))


def is_output_id(text: object) -> bool:
    return isinstance(text, str) and _OUTPUT_ID.fullmatch(text) is not None


def line_range(lines: str | None) -> tuple[int, int]:
    """Parse a range such as "10-20" into its first and last line. An open end becomes `MAX_INTEGER`."""
    if lines is None:
        return 1, MAX_INTEGER
    if isinstance(lines, str) and (found := _LINES.fullmatch(lines.strip())):
        first, last = int(found[1]), int(found[3] or (MAX_INTEGER if found[2] else found[1]))
        if 1 <= first <= last:
            return first, last
    raise invalid(f'lines is {lines!r:.40}; it must be a range such as "10-20", "10" or "10-", counting from 1')


def lineage_columns(lineage: Lineage | None) -> tuple[str | None, str | None, str | None]:
    """Check a lineage, and return the values of its three columns in `records`."""
    if lineage is None:
        return None, None, None
    if not (
        isinstance(lineage, Lineage)
        and isinstance(lineage.source_ids, tuple | list)
        and all(map(is_output_id, lineage.source_ids))
        and all(isinstance(h, str) and _SHA256.fullmatch(h) for h in (lineage.code_sha256, lineage.operation_sha256))
    ):
        raise invalid("lineage must be a Lineage of output ids and two SHA-256 hashes in hex")
    return " ".join(lineage.source_ids), lineage.code_sha256, lineage.operation_sha256
