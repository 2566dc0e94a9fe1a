"""Defines the policies, which say what is kept exactly and whether equal outputs share their content."""

import re
from typing import NamedTuple

from sandpool.model.errors import invalid

THRESHOLD = 8192  # A hybrid policy keeps every output of at least this many bytes.
# This pattern matches generously, because a false match costs under 8 KiB, while a miss loses a failure's output.
_TEST_OR_FAILURE = re.compile(
    rb"(?<![a-z])(?:test|pass|fail|verif|valid|check|assert|error|fatal|panic|exception|traceback|lint|ok\b)", re.I
)


class Policy(NamedTuple):
    """The rules by which outputs are stored.

    Attributes:
        dedupes: Whether equal content is kept only once.
        exact_from: The size in bytes from which every output is kept exactly.
        keeps_sensitive: Whether a smaller output is also kept exactly if it is sensitive.
    """

    dedupes: bool
    exact_from: int = 0
    keeps_sensitive: bool = True


POLICIES = {
    "store-everything": Policy(dedupes=False),
    "dedupe": Policy(dedupes=True),
    "hybrid": Policy(dedupes=False, exact_from=THRESHOLD),
    "hybrid-dedupe": Policy(dedupes=True, exact_from=THRESHOLD),
}


def policy_named(name: str) -> Policy:
    choices = ", ".join(POLICIES)
    if name == "threshold-exact":
        raise invalid(
            f"the vault policy threshold-exact loses failures and test results under {THRESHOLD} bytes, "
            f"so it exists only in the benchmark; choose one of {choices}"
        )
    if not isinstance(name, str) or name not in POLICIES:
        raise invalid(f"{name!r:.60} is not a vault policy; choose one of {choices}")
    return POLICIES[name]


def mentions_test_or_failure(output: bytes) -> bool:
    """Return whether an output mentions a failure, a test or a verification."""
    return _TEST_OR_FAILURE.search(output) is not None
