"""The rows of each kind of result."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import Protocol

from sandpool.model.failure import Failure
from sandpool.model.json_text import value_text
from sandpool.model.row_budget import DEFAULT_ROW_BYTES, check_budget
from sandpool.model.suspension import PendingCall
from sandpool.rows.builder import DEFAULT_SHARE, Rows
from sandpool.rows.escaping import size
from sandpool.rows.files import add_files
from sandpool.rows.lines import head, head_and_tail
from sandpool.rows.sessions import add_pending
from sandpool.vault.text import NOT_TEXT, count_lines, is_text
from sandpool.vault.values import Excerpt, Hit, Matches, Stored


class Derived(Protocol):
    """What rows need of a `Result`. They do not import it, because `Result.rows` imports them."""

    @property
    def language(self) -> str: ...
    @property
    def status(self) -> str: ...
    @property
    def stdout_bytes(self) -> bytes: ...
    @property
    def stderr_bytes(self) -> bytes: ...
    @property
    def value_json(self) -> bytes | None: ...
    @property
    def value_omitted(self) -> str | None: ...
    @property
    def files(self) -> Mapping[str, bytes]: ...
    @property
    def files_omitted(self) -> Sequence[str]: ...
    @property
    def failure(self) -> Failure | None: ...
    @property
    def truncated(self) -> bool: ...
    @property
    def output_id(self) -> str | None: ...
    @property
    def recoverability(self) -> str: ...
    @property
    def value_repr(self) -> str | None: ...
    @property
    def rolled_back(self) -> bool: ...
    @property
    def finished(self) -> bool: ...
    @property
    def pending(self) -> Sequence[PendingCall]: ...


def add_failure(rows: Rows, failure: Failure | None) -> None:
    if failure is not None:
        rows.note("f", failure.reason, failure.message)


def warn_not_text(rows: Rows, stream: str) -> None:
    rows.note("w", f"{stream} {NOT_TEXT}")


def add_recovery(rows: Rows, output_id: str, recoverability: str, lines: dict[str, int]) -> None:
    """Adds the recovery row for the stream that holds the whole output. `lines` gives each stream's number of lines."""
    filled = [name for name, count in lines.items() if count]
    stream = "value" if "value" in filled else "combined" if len(filled) > 1 else filled[0] if filled else "stdout"
    rows.recover(output_id, recoverability, stream, 1, lines.get(stream, sum(lines.values())))


def add_derive(rows: Rows, result: Derived, *labels: str, sharing: int = 1) -> None:
    """Adds one derive, with `labels` such as `id=7` in its first row. It is one of `sharing` that share the budget."""
    flags = ["truncated"] * result.truncated + ["rolled_back"] * result.rolled_back + ["finished"] * result.finished
    flags += [f"raw={result.output_id}"] * bool(result.output_id)
    rows.keep("derive", result.status, *labels, f"lang={result.language[:40]}", *flags)
    add_failure(rows, result.failure)
    add_pending(rows, result.pending)
    if result.value_omitted:
        rows.note("w", f"value omitted: {result.value_omitted}")
    elif result.value_json is not None and result.stdout_bytes:
        rows.keep("omit", "value", "not shown, since the script printed; print it too")
    streams = {
        "stdout": result.stdout_bytes,
        "value": value_text(result.value_json, result.stdout_bytes) or b"",
        "stderr": result.stderr_bytes,
    }
    lines = {name: count_lines(data) for name, data in streams.items()}
    for name, data in streams.items():
        if not is_text(data):
            warn_not_text(rows, name)
        rows.quote(name, head_and_tail(data, rows.max_bytes), lines[name])
    if result.value_repr:
        shown = result.value_repr.encode(errors="replace")
        rows.quote("repr", head_and_tail(shown, rows.max_bytes), count_lines(shown))
    # Files get a third of the budget, or more if the script printed little. A quarter is left for the other rows.
    room = max(rows.max_bytes // 3, rows.max_bytes * 3 // 4 - sum(map(len, streams.values())))
    add_files(rows, result.files, result.files_omitted, room // sharing)
    if result.output_id:
        add_recovery(rows, result.output_id, result.recoverability, lines)


def derive_rows(result: Derived, max_bytes: int = DEFAULT_ROW_BYTES) -> str:
    rows = Rows(max_bytes)
    add_derive(rows, result)
    return rows.render()


def add_excerpt(rows: Rows, excerpt: Excerpt, share: int = DEFAULT_SHARE) -> None:
    """Offers the lines from the first and without gaps, so that a reader can go on from where they stop."""
    first, last = excerpt.first_line, excerpt.last_line
    if not excerpt.is_text:
        warn_not_text(rows, excerpt.stream)
    rows.quote(excerpt.stream, head(excerpt.data, rows.max_bytes, first), last - first + 1, share=share)
    rows.recover(excerpt.output_id, "exact", excerpt.stream, first, last)


def retrieve_rows(excerpt: Excerpt, max_bytes: int = DEFAULT_ROW_BYTES) -> str:
    rows = Rows(max_bytes)
    rows.keep("retrieve", "success", f"lines={excerpt.total_lines}", f"raw={excerpt.output_id}")
    add_excerpt(rows, excerpt, share=1)
    return rows.render()


def _search_rows(matches: Matches, hits: Sequence[Hit], max_bytes: int) -> str:
    rows = Rows(max_bytes)
    rows.keep("search", "success", f"hits={len(matches.hits)}", *["more"] * matches.more)
    add = rows.keep if len(hits) > 1 else rows.note  # Cut the text of a hit only when there are no more hits to drop.
    for warning in matches.warnings:
        add("w", warning)
    by_output: dict[str, list[Hit]] = {}
    for hit in hits:
        by_output.setdefault(hit.output_id, []).append(hit)
    for output_id, found in by_output.items():
        rows.keep("in", output_id)
        for hit in found:
            add("h", f"{hit.stream}:{hit.line}", hit.text)
        numbers = [hit.line for hit in found if hit.stream == found[0].stream]
        rows.recover(output_id, "exact", found[0].stream, min(numbers), max(numbers))
    if left_out := len(matches.hits) - len(hits):
        rows.keep("omit", "hits", f"{left_out} of {len(matches.hits)}")
    return rows.render()


def search_rows(matches: Matches, max_bytes: int = DEFAULT_ROW_BYTES) -> str:
    """Shows as many of the best hits as fit, and at least one, under the outputs that hold them."""
    hits = matches.hits[: check_budget(max_bytes)]  # Each hit takes more than a byte, so no more than this can fit.
    if size(everything := _search_rows(matches, hits, max_bytes)) <= max_bytes:
        return everything
    counts = range(2, len(hits))
    fitting = bisect_right(counts, max_bytes, key=lambda n: size(_search_rows(matches, hits[:n], max_bytes)))
    return _search_rows(matches, hits[: 1 + fitting], max_bytes)


def store_rows(stored: Stored) -> str:
    rows = Rows()
    rows.keep("store", "success", f"raw={stored.output_id}")
    if not stored.is_text:
        warn_not_text(rows, "this output")
    rows.recover(stored.output_id, stored.recoverability, stored.stream, 1, stored.total_lines)
    return rows.render()


def failure_rows(op: str, failure: Failure, max_bytes: int = DEFAULT_ROW_BYTES) -> str:
    """The rows of a request that has no result."""
    rows = Rows(max_bytes)
    # A storage failure has the status "success", which suits a derive that ran. Here nothing succeeded.
    rows.keep(op[:40], "failed" if failure.status == "success" else failure.status)
    add_failure(rows, failure)
    return rows.render()
