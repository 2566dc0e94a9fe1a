"""Checks a caller's choice of a job's random numbers and of its clock."""

import hashlib

from sandpool.model.errors import invalid

_LAST_YEAR = 2200  # A guest's clock is a signed count of nanoseconds since 1970, and needs room to go on.


def checked_seed(seed: object) -> bytes | None:
    if seed is None:
        return None
    if type(seed) is not int:
        raise invalid(f"seed must be a whole number, not {seed!r:.40}")
    return hashlib.sha256(b"%x" % seed).digest()


def checked_now(now: object) -> int | None:
    """Returns the time in nanoseconds since 1970."""
    if now is None:
        return None
    from datetime import UTC, datetime, timedelta

    if not isinstance(now, datetime):
        raise invalid(f"now must be a datetime, not {type(now).__name__}")
    since = (now.replace(tzinfo=UTC) if now.utcoffset() is None else now) - datetime(1970, 1, 1, tzinfo=UTC)
    if since < timedelta() or now.year > _LAST_YEAR:
        raise invalid(f"now is {now.isoformat()}, but a script's clock can start only from 1970 to {_LAST_YEAR}")
    return since // timedelta(microseconds=1) * 1000
