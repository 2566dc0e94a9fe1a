"""The values that the vault takes and returns."""

from dataclasses import dataclass
from datetime import datetime

from sandpool.vault.text import is_text


@dataclass(frozen=True, slots=True)
class Lineage:
    """Where a derived output came from. It holds only ids and hashes, so that no script's text can reach the vault.

    Attributes:
        source_ids: The ids of the outputs that the script read.
        code_sha256: The SHA-256 hash of the script in hex, with or without the prefix "sha256_".
        operation_sha256: The hash of the operation that ran the script, in the same form.
    """

    source_ids: tuple[str, ...]
    code_sha256: str
    operation_sha256: str


@dataclass(frozen=True, slots=True)
class Stored:
    """The receipt for one stored output.

    Attributes:
        output_id: The new record's id, by which it can be retrieved, searched or forgotten.
        recoverability: "exact" if the content was kept, or "metadata_only" if a hybrid policy dropped it.
        stream: The default stream: "value" if one was given, and otherwise "stdout".
        total_lines: The number of lines in the default stream.
        is_text: Whether every stream is UTF-8 text.
    """

    output_id: str
    recoverability: str
    stream: str
    total_lines: int
    is_text: bool


@dataclass(frozen=True, slots=True)
class Excerpt:
    """Whole lines of one stream. Lines are numbered from 1, and only LF ends one.

    Attributes:
        output_id: The id of the output that was read.
        stream: The stream that was read: "stdout", "stderr", "combined" or "value".
        first_line: The number of the first line in `data`.
        last_line: The number of the last line in `data`, or 0 if the stream is empty.
        total_lines: The number of lines in the whole stream.
        data: The exact bytes of those lines, with their line endings.
    """

    output_id: str
    stream: str
    first_line: int
    last_line: int
    total_lines: int
    data: bytes

    @property
    def text(self) -> str:
        """The data decoded as UTF-8, with U+FFFD in place of any invalid bytes."""
        return self.data.decode(errors="replace")

    @property
    def is_text(self) -> bool:
        """Whether `text` is faithful to the data. It is not for UTF-16, legacy encodings or binary data."""
        return is_text(self.data)


@dataclass(frozen=True, slots=True)
class Hit:
    """One line that matches a search.

    Attributes:
        output_id: The id of the output that holds the line.
        stream: The stream that holds the line.
        line: The line's number in that stream, counting from 1.
        text: The line without its ending. A long line is cut to the part around the match, and an ellipsis marks each
            cut.
    """

    output_id: str
    stream: str
    line: int
    text: str


@dataclass(frozen=True, slots=True)
class Matches:
    """The result of a search.

    Attributes:
        query: The phrase that was searched for.
        hits: The matching lines, with the best first.
        more: Whether more lines match than the limit allowed.
        warnings: Messages that name outputs in which the search could not see everything.
    """

    query: str
    hits: tuple[Hit, ...]
    more: bool
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Record:
    """Everything that the vault knows about an output, except its content.

    Attributes:
        output_id: The record's id.
        created: When it was stored, in UTC.
        producer: The label of whatever made the output.
        exit_code: The exit status that was stored with it, if any.
        recoverability: "exact" if the content was kept, or "metadata_only" if a hybrid policy dropped it.
        size: The total number of bytes in its streams, as they were given.
        lineage: Where it came from, or None if it was not derived.
    """

    output_id: str
    created: datetime
    producer: str
    exit_code: int | None
    recoverability: str
    size: int
    lineage: Lineage | None


@dataclass(frozen=True, slots=True)
class Stats:
    """Totals for a whole vault.

    Attributes:
        records: The number of records.
        metadata_only: How many of those were kept without their content.
        raw_bytes: The bytes that were given for those records.
        content_bytes: The bytes that are kept, before compression. Shared content counts once.
        disk_bytes: The bytes of the vault's file that are in use. This is the figure that the quota limits.
    """

    records: int
    metadata_only: int
    raw_bytes: int
    content_bytes: int
    disk_bytes: int
