"""What the proofs need of a sandbox, and what they say of it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

SOURCE_FILE = "source.json"


class Limits(NamedTuple):
    timeout_ms: int
    max_output_bytes: int
    max_memory_bytes: int


def proof_limits(least_memory: int) -> Limits:
    """Returns the limits that proofs run under.

    They are small, whatever the owner allows, so that the proofs are quick and can do no harm if they fail.
    """
    return Limits(timeout_ms=250, max_output_bytes=4096, max_memory_bytes=max(8 << 20, least_memory))


class Observation(NamedTuple):
    reason: str | None  # Why the script failed, as in a result, or None if it succeeded.
    message: str
    stdout: bytes
    stderr: bytes
    seconds: float
    pid: int | None  # The id of the process that ran the script.
    files: Sequence[str] = ()  # The names of the files in its answer.

    def shows(self, text: str) -> bool:
        return text.encode() in self.stdout + self.stderr or text in self.message


class Subject(Protocol):
    @property
    def imports(self) -> Sequence[str]:
        """Everything that the loaded engine imports, as `module.name`."""

    @property
    def least_memory(self) -> int: ...

    @property
    def denied(self) -> Sequence[str] | None:
        """What the kernel refused a worker's own Python, or None if workers do not claim to be confined."""

    @property
    def isolates_tenants(self) -> bool:
        """Whether it claims that no process serves two tenants."""

    def run(
        self,
        code: str,
        source: Path,
        args: Mapping[str, Any],
        flags: Sequence[str],
        limits: Limits,
        session: str | None = None,
        tenant: str | None = None,
    ) -> Observation:
        """Runs a script, with `source` as its only source, under the alias "source", and as its only file, SOURCE_FILE.

        A job that is refused is observed as one that failed, with the refusal as its message. With `session`, the
        script is the next cell of the session of that name, which its first cell opens.
        """


class Verdict(NamedTuple):
    language: str
    proof: str
    required: bool
    passed: bool
    evidence: str
