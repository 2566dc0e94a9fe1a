"""The rows of the ops that make, save and end sessions, and of the calls that a suspended job or cell waits for."""

from collections.abc import Sequence

import msgspec

from sandpool.model.suspension import PendingCall
from sandpool.rows.builder import Rows

_BYTES_PER_CALL = 256  # A call is listed for each this many bytes of the budget. Its row can be cut to about half that.


def add_pending(rows: Rows, pending: Sequence[PendingCall]) -> None:
    """Adds a row for each pending call. Its payload is left out, since that is for a person and not the model."""
    listed = pending[: max(1, rows.max_bytes // _BYTES_PER_CALL)]
    for call in listed:
        keywords = (f"{name}={_json(value)}" for name, value in call.kwargs.items())
        rows.note("pending", call.id, call.name, ", ".join([*map(_json, call.args), *keywords]))
    if len(listed) < len(pending):
        rows.keep("omit", "pending", f"{len(pending) - len(listed)} of {len(pending)}")


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def opened_rows(op: str, label: str, language: str, pending: Sequence[PendingCall], max_bytes: int) -> str:
    """`label` names what was made, as in `session=ID`."""
    rows = Rows(max_bytes)
    rows.keep(op, "success", label, f"lang={language}")
    add_pending(rows, pending)
    return rows.render()


def dump_rows(size: int) -> str:
    rows = Rows()
    rows.keep("dump", "success", f"bytes={size}")
    return rows.render()


def release_rows(was_open: bool) -> str:
    rows = Rows()
    rows.keep("release", "success")
    if not was_open:
        rows.note("w", "nothing with that id was open")
    return rows.render()
