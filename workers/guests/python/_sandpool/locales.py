"""Makes `setlocale` refuse the locales that the engine lacks. Its C library accepts any name and changes nothing."""

import _locale
import locale

_native = _locale.setlocale
_AVAILABLE = ("", "C", "POSIX", "C.UTF-8", "C.UTF8")


def setlocale(category: int, name: str | None = None, /) -> str:
    # A query of LC_ALL gives the name for each category, joined by semicolons, and may be passed back.
    if isinstance(name, str) and any(part.upper() not in _AVAILABLE for part in name.split(";")):
        raise locale.Error(
            f"unsupported locale setting {name!r}: only C and C.UTF-8 are available here; "
            "group digits with a format such as f'{n:,.2f}', and spell out other languages' names in the script"
        )
    return _native(category, name)


def install() -> None:
    vars(_locale)["setlocale"] = vars(locale)["_setlocale"] = setlocale
