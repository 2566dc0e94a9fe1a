"""The budget for rows. It is apart from `sandpool.rows` so that a door can check one without loading that."""

from sandpool.model.errors import invalid

DEFAULT_ROW_BYTES = 4096
MAX_ROW_BYTES = 1 << 20  # A client's request may ask for no more, which bounds the work that it gives a server.


def check_budget(max_bytes: int) -> int:
    if type(max_bytes) is not int or max_bytes < 1:
        raise invalid(f"the budget for rows is {max_bytes!r:.40}; it must be a whole number of bytes, at least 1")
    return max_bytes
