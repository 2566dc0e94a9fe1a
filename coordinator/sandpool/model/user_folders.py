"""Where the cache and the vault are when the owner names no folder. A user with no home has neither."""

from collections.abc import Callable
from pathlib import Path


def _if_home_is_known(find: Callable[[str], Path]) -> Path | None:
    # Without a home, newer releases of platformdirs raise, and older ones return a path that starts with "~".
    try:
        folder = find("sandpool")
    except RuntimeError:
        return None
    return folder if folder.is_absolute() else None


def default_cache() -> Path | None:
    from platformdirs import user_cache_path

    return _if_home_is_known(user_cache_path)


def default_vault() -> Path | None:
    from platformdirs import user_data_path

    folder = _if_home_is_known(user_data_path)
    return folder / "vault" if folder else None
