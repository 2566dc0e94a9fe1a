"""What the vault takes and gives back."""

from dataclasses import dataclass
from datetime import datetime

from sandpool.vault.text import is_text


@dataclass(frozen=True, slots=True)
class Lineage:
    """Where a derived output came from: ids and hashes only, so that no script's text can reach the vault."""

    source_ids: tuple[str, ...]
    code_sha256: str
    operation_sha256: str


@dataclass(frozen=True, slots=True)
class Stored:
    """The receipt for one output. `total_lines` counts its default stream; `is_text` speaks for all of them."""

    output_id: str
    recoverability: str
    stream: str
    total_lines: int
    is_text: bool


@dataclass(frozen=True, slots=True)
class Excerpt:
    """Whole lines of one stream, numbered from 1 and ended by LF. An empty stream has `last_line` 0."""

    output_id: str
    stream: str
    first_line: int
    last_line: int
    total_lines: int
    data: bytes

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")

    @property
    def is_text(self) -> bool:
        """False for UTF-16, legacy encodings and binary data, of which `text` is no faithful view."""
        return is_text(self.data)


@dataclass(frozen=True, slots=True)
class Hit:
    """A matching line without its ending; of a long line, the part around the match, marked with an ellipsis."""

    output_id: str
    stream: str
    line: int
    text: str


@dataclass(frozen=True, slots=True)
class Matches:
    """The best hits first. `warnings` names outputs in which the search could not see everything."""

    query: str
    hits: tuple[Hit, ...]
    more: bool
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Record:
    """All that is known of an output but its content. `size` is the bytes of its streams together."""

    output_id: str
    created: datetime
    producer: str
    exit_code: int | None
    recoverability: str
    size: int
    lineage: Lineage | None


@dataclass(frozen=True, slots=True)
class Stats:
    """`raw_bytes` were given, `content_bytes` are kept (before compression), and `disk_bytes` count to the quota."""

    records: int
    metadata_only: int
    raw_bytes: int
    content_bytes: int
    disk_bytes: int
