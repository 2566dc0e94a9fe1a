"""A short, deterministic view of a result, for models: one row a line, within a byte budget."""

from sandpool.rows.builder import DEFAULT_MAX_BYTES
from sandpool.rows.views import derive_rows, failure_rows, retrieve_rows, search_rows, store_rows

__all__ = ["DEFAULT_MAX_BYTES", "derive_rows", "failure_rows", "retrieve_rows", "search_rows", "store_rows"]
