"""Chooses how a language's packages are gathered."""

import importlib

from sandpool.model.errors import invalid
from sandpool.model.settings import Settings
from sandpool.packages.bundle import Bundle
from sandpool_workers.engines.base import NotInstalledError
from sandpool_workers.engines.numpy import NumPy


def gather(language: str, settings: Settings) -> Bundle:
    """Raises RejectedError, which names the package, if one cannot be used."""
    entries = settings.packages[language]
    if isinstance(engine := settings.engine(language), NumPy):
        from sandpool.packages import python

        try:
            return python.gather(entries, engine.libraries())
        except NotInstalledError as error:
            raise invalid(str(error), "package_unusable") from None
    bundle: Bundle = importlib.import_module(f"sandpool.packages.{language}").gather(entries)
    return bundle
