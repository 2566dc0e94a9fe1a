"""Tells whether the owner's packages are the same as at another time, or on another machine."""

import hashlib

from sandpool.model.settings import Settings
from sandpool.packages.gathering import gather


def packages_digest(settings: Settings) -> str:
    """Hashes all that scripts can see of the packages. Raises RejectedError if one cannot be gathered."""
    each = [f"{language} {gather(language, settings).sha256()}" for language in sorted(settings.packages)]
    return "sha256_" + hashlib.sha256(" ".join(each).encode()).hexdigest()
