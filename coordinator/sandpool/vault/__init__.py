"""Keeps outputs exactly, so that any part can be recovered, searched or derived from."""

from sandpool.vault.values import Excerpt, Hit, Lineage, Matches, Record, Stats, Stored
from sandpool.vault.vault import Vault, default_directory

__all__ = ["Excerpt", "Hit", "Lineage", "Matches", "Record", "Stats", "Stored", "Vault", "default_directory"]
