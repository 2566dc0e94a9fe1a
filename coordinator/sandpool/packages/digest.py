"""Tells whether the owner's packages are the same as at another time, or on another machine."""

import hashlib

import msgspec

from sandpool.model.settings import Settings
from sandpool.packages.gathering import gather


def packages_digest(settings: Settings) -> str:
    """Hashes all that scripts can see of the packages. Raises RejectedError if one cannot be gathered."""
    digest = hashlib.sha256()
    for language in sorted(settings.packages):
        bundle = gather(language, settings)
        hashes = {path: hashlib.sha256(data).hexdigest() for path, data in bundle.files.items()}
        digest.update(msgspec.json.encode((language, bundle.loading, hashes), order="sorted"))
    return "sha256_" + digest.hexdigest()
