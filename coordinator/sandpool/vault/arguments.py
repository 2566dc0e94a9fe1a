"""Checks what callers pass, before any of it reaches SQLite."""

import re
from collections.abc import Sequence

from sandpool.model.errors import invalid
from sandpool.vault.values import Lineage

_OUTPUT_ID = re.compile(r"ffout_[0-9a-f]{24}")
_SHA256 = re.compile(r"(?:sha256_)?[0-9a-f]{64}")
_LINES = re.compile(r"([0-9]{1,18})(-([0-9]{1,18})?)?")
LARGEST = (1 << 63) - 1  # of SQLite's integers


def whole(name: str, value: object, least: int = 0) -> int:
    if type(value) is not int or not least <= value <= LARGEST:
        raise invalid(f"{name} must be a whole number from {least} to {LARGEST}")
    return value


def encoded(name: str, text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise invalid(f"{name} is not valid Unicode (at character {error.start}); give it as UTF-8") from None


def output_ids(given: str | Sequence[str]) -> list[str]:
    ids = list(given) if isinstance(given, Sequence) and not isinstance(given, str | bytes) else [given]
    for one in ids:
        if not isinstance(one, str):
            raise invalid(f"an output id must be a string, not {type(one).__name__}")
    return list(dict.fromkeys(map(str, ids)))


def is_output_id(text: object) -> bool:
    return isinstance(text, str) and _OUTPUT_ID.fullmatch(text) is not None


def line_range(lines: str | None) -> tuple[int, int]:
    if lines is None:
        return 1, LARGEST
    if isinstance(lines, str) and (found := _LINES.fullmatch(lines.strip())):
        first, last = int(found[1]), int(found[3] or (LARGEST if found[2] else found[1]))
        if 1 <= first <= last:
            return first, last
    raise invalid(f'lines is {lines!r:.40}; it must be a range such as "10-20", "10" or "10-", counting from 1')


def lineage_columns(lineage: Lineage | None) -> tuple[str | None, str | None, str | None]:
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
