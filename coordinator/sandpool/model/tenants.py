"""A tenant's name, and how much of a pool's room one tenant may take."""

from sandpool.model.errors import invalid

MAX_TENANT_CHARACTERS = 256
RESERVE = 2  # With the tenants' first places, this many times a room may be taken.


def checked_tenant(tenant: object) -> str | None:
    """Raises RejectedError, with the cause."""
    if tenant is None:
        return None
    if not (isinstance(tenant, str) and 0 < len(tenant) <= MAX_TENANT_CHARACTERS and tenant.isprintable()):
        rule = f"it must be a str of 1 to {MAX_TENANT_CHARACTERS} printable characters"
        raise invalid(f"the tenant is {tenant!r:.80}; {rule}")
    return tenant


def is_within_share(own: int, taken: int, room: int) -> bool:
    """Whether a tenant that has `own` may take more of some room, of which all tenants together have `taken`.

    It may while it has less than is left free. So one tenant gets half of the room, and two get a third each. A few
    that come one after another can still fill it, with a half, a quarter and so on, until some of their requests end.
    So a tenant that has nothing gets its first place from a reserve.
    """
    return own < room - taken or (own == 0 and taken < RESERVE * room)
