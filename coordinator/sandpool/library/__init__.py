"""The door through which a Python program runs scripts."""

from sandpool.library.pool import Pool
from sandpool.library.session import Session

__all__ = ["Pool", "Session"]
