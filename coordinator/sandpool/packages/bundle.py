"""What is gathered for one language."""

from typing import NamedTuple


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
