"""What a batch is to do, whichever way it was asked for."""

import hashlib
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sandpool.model.settings import Settings
from sandpool.packages.digest import packages_digest
from sandpool.service.coordinator import Coordinator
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
    """The work of one batch.

    Attributes:
        total: How many items there are.
        fingerprints: Hashes of the batch's script and inputs, by the name of what each covers. A batch can be resumed
            only if they are unchanged.
        items: Returns the items, in order.
        prepare: Makes the items that are taken afterwards quicker to run. It yields several times a second.
    """

    total: int
    fingerprints: dict[str, str]
    items: Callable[[], Iterator[Item]]
    prepare: Callable[[Coordinator], Iterator[None]] | None = None


def fingerprint(data: bytes) -> str:
    return "sha256_" + hashlib.sha256(data).hexdigest()


def packages_fingerprint(settings: Settings) -> dict[str, str]:
    """Returns the packages' fingerprint. Without packages there is none, so a batch of the first release resumes."""
    return {"packages": packages_digest(settings)} if settings.packages else {}


def decoding_of(settings: Settings) -> str:
    """Describes how inputs are decoded, for a fingerprint.

    Strict decoding adds nothing to the encoding's name, so that the fingerprints already stored in format 1 still
    match.
    """
    return settings.encoding if settings.encoding_errors == "strict" else f"{settings.encoding}:replace"


class InputStamps:
    """Makes one fingerprint for many files, from their names, sizes and modification times.

    Hashing their contents would mean reading every file twice.
    """

    def __init__(self, settings: Settings) -> None:
        self._hash = hashlib.sha256(decoding_of(settings).encode() + b"\0")

    def add(self, name: str, status: os.stat_result | None) -> None:
        size, time = (status.st_size, status.st_mtime_ns) if status else (-1, -1)
        self._hash.update(b"%b\0%d %d\0" % (os.fsencode(name), size, time))

    def fingerprint(self) -> str:
        return "sha256_" + self._hash.hexdigest()


def status_of(path: str | os.PathLike[str]) -> os.stat_result | None:
    """Returns a file's status, or None if it cannot be reached. The job that reads the file reports that error."""
    try:
        return os.stat(path)  # noqa: PTH116 - a Path for each of a million names costs more than the call
    except (OSError, ValueError):
        return None
