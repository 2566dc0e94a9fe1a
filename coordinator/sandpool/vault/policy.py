"""Which outputs are kept exactly, and whether equal ones share their content."""

import re
from typing import NamedTuple

from sandpool.model.errors import invalid

THRESHOLD = 8192
# Errs towards keeping: a false match costs under 8 KiB, and a miss loses evidence.
_EVIDENCE = re.compile(
    rb"(?<![a-z])(?:test|pass|fail|verif|valid|check|assert|error|fatal|panic|exception|traceback|lint|ok\b)", re.I
)


class Policy(NamedTuple):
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


def reads_as_evidence(output: bytes) -> bool:
    """Whether an output speaks of a failure, a test or a verification."""
    return _EVIDENCE.search(output) is not None
