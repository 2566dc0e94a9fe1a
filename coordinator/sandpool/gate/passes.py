"""Remembers that a language passed its proofs, for as long as nothing that they depend on changes."""

import functools
import hashlib
import importlib.util
from contextlib import suppress
from pathlib import Path

from sandpool.model.settings import Settings
from sandpool_workers.process import cache_folder
from sandpool_workers.wire.messages import Facts

_passed: set[tuple[Path | None, str]] = set()


@functools.cache
def _own_code() -> str:
    """Returns a hash of sandpool's own source, which includes the proofs' limits and scripts."""
    digest = hashlib.sha256()
    for package in ("sandpool", "sandpool_workers", "sandpool_proofs"):
        spec = importlib.util.find_spec(package)
        assert spec is not None and spec.origin is not None
        for path in sorted(Path(spec.origin).parent.rglob("*.*")):
            if path.suffix in (".py", ".js", ".jq"):
                digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


class Passes:
    def __init__(self, language: str, settings: Settings, facts: Facts) -> None:
        depends_on = (
            settings.engine(language).record().sha256,
            _own_code(),
            facts,
            settings.network,
            settings.isolate_tenants,
            settings.require_confinement,
        )
        self._key = hashlib.sha256(repr(depends_on).encode()).hexdigest()
        folder = settings.cache_folder()
        self._path = folder / f"{language}-{self._key[:32]}.passed" if folder else None

    def known(self) -> bool:
        if (self._path, self._key) in _passed:
            return True
        return self._path is not None and cache_folder.read(self._path) == self._key.encode()

    def remember(self) -> None:
        _passed.add((self._path, self._key))
        if self._path:
            cache_folder.write(self._path, self._key.encode())

    def forget(self) -> None:
        _passed.discard((self._path, self._key))
        if self._path:
            with suppress(OSError):
                self._path.unlink()
