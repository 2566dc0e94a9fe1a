"""`Result`, which tells a caller how a job ended."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec

from sandpool.model.errors import error_for, invalid
from sandpool.model.failure import Failure, Status
from sandpool.model.row_budget import DEFAULT_ROW_BYTES
from sandpool.model.suspension import PendingCall
from sandpool.model.tools import ToolCall
from sandpool.model.usage import NO_USAGE, Usage

_BETWEEN_VALUES = re.compile(r"[\s\x1e]*")  # jq's --seq puts a record separator before each value.


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """How a job ended. The properties `stdout`, `stderr`, `value` and `values` are views of its exact bytes.

    Attributes:
        id: The job's own.
        language: The full name of the job's language.
        status: "success", "failed", "timed_out", "cancelled" or "suspended"; or "rejected" or "unavailable" if it
            never started.
        stdout_bytes: What the script printed, even if it then failed or was killed.
        stderr_bytes: The same, for standard error.
        value_json: The script's last expression, as JSON, if it had one.
        value_omitted: Why the value was left out, if the script printed and its value could not be returned.
        files: What a script that succeeded made or changed in its working folder: the exact bytes, by relative name.
        files_omitted: The names of such files that did not fit in what was left of `max_output_bytes`.
        failure: What went wrong, if anything did. A job that succeeded has one if only storing its output failed.
        truncated: Whether the output met `max_output_bytes`.
        duration_ms: How long the job ran.
        queue_ms: How long it waited before that, and was paused for other tenants' jobs.
        tool_calls: Each call that the script made, in order.
        code_sha256: The hash of the script.
        output_id: Where the vault has the output: the streams and the value, but not `files`.
        recoverability: Whether the vault has it "exact", "metadata_only", or has "none" of it.
        value_repr: A cell's value as a REPL would show it, if it has no JSON form or is too large to return.
        rolled_back: Whether this is a cell that ran and was undone, so that its session is as it was before.
        recording: The bytes for `Pool.replay` and `Pool.resume`, if the job was told to record, or is suspended. They
            hold the script and its data. A cell has none, since its session keeps it.
        pending: The tool calls that a suspended job waits for.
        finished: Whether a tool ended the script by raising `Finish`, whose value this result has.
        usage: What the job used, even if it was killed.
        tenant: The job's own.
    """

    id: str | int | None = None
    language: str
    status: Status
    stdout_bytes: bytes = b""
    stderr_bytes: bytes = b""
    value_json: bytes | None = None
    value_omitted: str | None = None
    files: dict[str, bytes] = field(default_factory=dict, hash=False)
    files_omitted: tuple[str, ...] = ()
    failure: Failure | None = None
    truncated: bool = False
    duration_ms: float = 0.0
    queue_ms: float = 0.0
    tool_calls: tuple[ToolCall, ...] = ()
    code_sha256: str | None = field(default=None, repr=False)
    output_id: str | None = None
    recoverability: str = "none"
    value_repr: str | None = None
    rolled_back: bool = False
    recording: bytes | None = field(default=None, repr=False)
    pending: tuple[PendingCall, ...] = field(default=(), hash=False)
    finished: bool = False
    usage: Usage = NO_USAGE
    tenant: str | None = None

    @property
    def stdout(self) -> str:
        """`stdout_bytes` as text, with U+FFFD in place of any bytes that are not UTF-8."""
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        """`stderr_bytes` as text, with U+FFFD in place of any bytes that are not UTF-8."""
        return self.stderr_bytes.decode(errors="replace")

    @property
    def has_value(self) -> bool:
        """Whether the script returned a value, which may be null."""
        return self.value_json is not None

    @property
    def value(self) -> Any:
        """The script's last expression, or None if it had none. Use `has_value` to tell that from a JSON null."""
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

    def rows(self, max_bytes: int | None = None, *, max_row_bytes: int | None = None) -> str:
        """Returns a compact view of this result for a model. See docs/rows.md.

        Args:
            max_bytes: The older name of `max_row_bytes`.
            max_row_bytes: The budget for the view, in bytes of UTF-8. It is 4096 by default.
        """
        from sandpool.rows import derive_rows

        if max_bytes is not None and max_row_bytes is not None:
            raise invalid("max_bytes is the older name of max_row_bytes; give only one of them")
        budget = max_bytes if max_row_bytes is None else max_row_bytes
        return derive_rows(self, DEFAULT_ROW_BYTES if budget is None else budget)

    def check(self) -> Self:
        """Returns this result if nothing went wrong, and otherwise raises the SandpoolError that says what did."""
        if self.failure is not None:
            raise error_for(self.failure, self)
        return self
