"""What a caller gets back."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec

from sandpool.errors import error_for, invalid
from sandpool.failure import Failure, Status

_BETWEEN_VALUES = re.compile(r"[\s\x1e]*")  # jq's --seq puts a record separator before each value


@dataclass(frozen=True, slots=True)
class ToolCall:
    """One call that a script made. `status` is `ok`, `error`, or `dropped` if the job ended first."""

    name: str
    status: str
    duration_ms: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """How a job ended. `stdout_bytes`, `stderr_bytes` and `value_json` are exact; the rest are views of them."""

    id: str | int | None = None
    language: str
    status: Status
    stdout_bytes: bytes = b""
    stderr_bytes: bytes = b""
    value_json: bytes | None = None
    value_omitted: str | None = None
    failure: Failure | None = None
    truncated: bool = False
    duration_ms: float = 0.0
    queue_ms: float = 0.0
    tool_calls: tuple[ToolCall, ...] = ()
    code_sha256: str | None = field(default=None, repr=False)
    output_id: str | None = None
    recoverability: str = "none"

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")

    @property
    def has_value(self) -> bool:
        return self.value_json is not None

    @property
    def value(self) -> Any:
        """The script's last expression, or None if it had none: `has_value` tells that from a null."""
        return None if self.value_json is None else msgspec.json.decode(self.value_json)

    @property
    def values(self) -> list[Any]:
        """The JSON values on stdout, which is how jq answers; or the script's value alone, if it has one."""
        if self.has_value:
            return [self.value]
        text, decoder, values, at = self.stdout, json.JSONDecoder(), [], 0
        while (gap := _BETWEEN_VALUES.match(text, at)) and gap.end() < len(text):
            try:
                value, at = decoder.raw_decode(text, gap.end())
            except (ValueError, RecursionError) as error:
                raise invalid(f"stdout is not a series of JSON values ({error}); read .stdout instead") from None
            values.append(value)
        return values

    def rows(self, max_bytes: int | None = None) -> str:
        """A compact view for a model, within a byte budget. See docs/rows.md."""
        from sandpool.rows import DEFAULT_MAX_BYTES, derive_rows

        return derive_rows(self, DEFAULT_MAX_BYTES if max_bytes is None else max_bytes)

    def check(self) -> Self:
        """This result if nothing went wrong; otherwise the SandpoolError that says what did."""
        if self.failure is not None:
            raise error_for(self.failure, self)
        return self


def value_text(result: Result) -> bytes | None:
    """The value as people and the vault see it, a string as itself; None if stdout speaks for the job."""
    if result.value_json is None or result.stdout_bytes:
        return None
    return str(result.value).encode() if result.value_json.startswith(b'"') else result.value_json
