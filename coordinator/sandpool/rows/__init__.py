"""A short, deterministic view of a result, for models: one row a line, within a byte budget."""

from sandpool.model.row_budget import DEFAULT_ROW_BYTES as DEFAULT_MAX_BYTES
from sandpool.rows.views import derive_rows, failure_rows, retrieve_rows, search_rows, store_rows

__all__ = ["DEFAULT_MAX_BYTES", "derive_rows", "failure_rows", "retrieve_rows", "search_rows", "store_rows"]
