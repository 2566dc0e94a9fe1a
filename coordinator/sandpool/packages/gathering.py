"""Chooses how a language's packages are gathered."""

import importlib

from sandpool.model.settings import Settings
from sandpool.packages.bundle import Bundle


def gather(language: str, settings: Settings) -> Bundle:
    """Raises RejectedError, which names the package, if one cannot be used."""
    bundle: Bundle = importlib.import_module(f"sandpool.packages.{language}").gather(settings.packages[language])
    return bundle
