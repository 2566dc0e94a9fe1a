"""Holds a stream on disk until it is complete, so that memory stays small and no part is stored as the whole."""

import tempfile
from contextlib import suppress
from typing import IO

from sandpool.model.errors import StorageError
from sandpool.vault.faults import from_system, over_quota, translated
from sandpool.vault.vault import Vault

BLOCK_BYTES = 1 << 16


class Spool:
    """An unnamed private file in the vault's folder. Once a write fails, it discards everything and keeps the error."""

    def __init__(self, vault: Vault) -> None:
        self._vault, self._size = vault, 0
        self.error: StorageError | None = None
        with translated(vault.directory):
            self._file: IO[bytes] = tempfile.TemporaryFile(dir=vault.directory)  # noqa: SIM115

    def write(self, block: bytes) -> None:
        """Append a block. A failure is kept in `error` and not raised, so that the caller can go on reading."""
        if self.error:
            return
        self._size += len(block)
        try:
            if self._size > self._vault.max_bytes:
                self.error = over_quota("the output is too large for the vault, given", self._vault.max_bytes)
            else:
                self._file.write(block)
                self._file.flush()
        except OSError as error:
            self.error = from_system(error, self._vault.directory)
        if self.error:
            self.close()

    def whole(self) -> IO[bytes]:
        """Return the file that holds the whole stream, or raise the error that a write met."""
        if self.error:
            raise self.error
        return self._file

    def close(self) -> None:
        with suppress(OSError):  # Closing tries again to write what a full disk refused.
            self._file.close()
