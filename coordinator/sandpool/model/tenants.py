"""A tenant's name, and how much of a pool's room one tenant may take."""

from sandpool.model.errors import invalid

MAX_TENANT_CHARACTERS = 256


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

    It may while it has less than is left free. So one tenant gets half of the room, two get a third each, and however
    many want all that they can get, some is left for the next.
    """
    return own < room - taken
