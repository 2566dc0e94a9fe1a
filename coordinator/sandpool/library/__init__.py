"""The door through which a Python program runs scripts."""

from sandpool.library.pool import Pool
from sandpool.library.script import PreparedScript
from sandpool.library.session import Session

__all__ = ["Pool", "PreparedScript", "Session"]
