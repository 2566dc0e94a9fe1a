"""What is gathered for one language."""

import hashlib
from typing import NamedTuple

import msgspec


class Bundle(NamedTuple):
    """One language's packages.

    Attributes:
        files: Their contents, by the absolute path at which a script finds them. Scripts cannot change them.
        loading: The `args` of the job that loads them. Only the language's guest reads it.
        names: What a script can import, for a model's prompt.
    """

    files: dict[str, bytes]
    loading: dict[str, object]
    names: list[str]

    def sha256(self) -> str:
        """Hashes all that scripts can see of these packages."""
        hashes = [(path, hashlib.sha256(data).hexdigest()) for path, data in self.files.items()]
        return hashlib.sha256(msgspec.json.encode((self.loading, hashes), order="sorted")).hexdigest()
