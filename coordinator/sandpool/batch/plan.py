"""What a batch is to do, whichever way it was asked for."""

import hashlib
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sandpool.model.settings import Settings
from sandpool.service.requests import Request
from sandpool.service.responses import Response
from sandpool.wire.answers import Answer


class Item(NamedTuple):
    """One line of the results file, before it has been run."""

    id: str | int | None
    request: Request
    answer: Callable[[Response], Answer]  # Makes what is written from the request's response.
    size: int = 0  # About how many bytes the request holds.


class Plan(NamedTuple):
    """`fingerprints` are hashes, by the name of what they cover; a resume must bring the same ones."""

    total: int
    fingerprints: dict[str, str]
    items: Callable[[], Iterator[Item]]


def fingerprint(data: bytes) -> str:
    return "sha256_" + hashlib.sha256(data).hexdigest()


def decoding_of(settings: Settings) -> str:
    """How inputs are decoded, for a fingerprint. Strict decoding adds nothing, as format 1 has always had it."""
    return settings.encoding if settings.encoding_errors == "strict" else f"{settings.encoding}:replace"


class InputStamps:
    """One fingerprint for many files, from their names, sizes and times: reading them all would double the work."""

    def __init__(self, settings: Settings) -> None:
        self._hash = hashlib.sha256(decoding_of(settings).encode() + b"\0")

    def add(self, name: str, status: os.stat_result | None) -> None:
        size, time = (status.st_size, status.st_mtime_ns) if status else (-1, -1)
        self._hash.update(b"%b\0%d %d\0" % (os.fsencode(name), size, time))

    def fingerprint(self) -> str:
        return "sha256_" + self._hash.hexdigest()


def status_of(path: str | os.PathLike[str]) -> os.stat_result | None:
    """None for a file that cannot be reached, which its job will report."""
    try:
        return os.stat(path)  # noqa: PTH116 - a Path for each of a million names costs more than the call
    except (OSError, ValueError):
        return None
