"""`time.strftime` with glibc's conversions and flags. `datetime` formats through it too.

The engine's own C library answers with an empty string when a format has anything that it does not know.
"""

import re
import time
from typing import Any

_native = time.strftime
_DIRECTIVE = re.compile(r"%([-_0^#]*)([0-9]*)([EO]?)(.?)", re.DOTALL)
_NATIVE_FORMAT = re.compile(r"(?:[^%]|%[aAbBcCdDeFgGhHIjmMnprRStTuUVwWxXyY%]|%-[dHIjmMS])*+")
_MAX_REMEMBERED_FORMATS = 256
_native_formats: set[str] = set()

# The digits that each number is padded to.
_DIGITS = dict.fromkeys("CdegHIklmMSUVWy", 2) | {"j": 3, "u": 1, "w": 1, "G": 4, "Y": 4}
_TEXTS = frozenset("aAbBcDFhnpPrRstTxXZ%")
# The conversions that may not follow each modifier. After any other, a modifier changes nothing in the C locale.
_NOT_AFTER = {"": "", "E": "aAbBdDeFgGhHIjklmMSUVwW", "O": "aAcDFxXY"}
_NATIVE_NAMES = {"k": "H", "l": "I", "P": "p"}


def _value(conversion: str, moment: Any) -> str:
    if conversion == "s":
        return str(int(time.mktime(moment)))
    if conversion == "Z":
        return getattr(moment, "tm_zone", None) or ("UTC" if moment[8] >= 0 else "")
    # The C library puts a plus sign before a year of five digits.
    return _native(f"%{_NATIVE_NAMES.get(conversion, conversion)}", moment).replace("+", "")


def _number(number: int, digits: int, padding: str, width: int) -> str:
    if padding == "-":
        return str(number).rjust(width)
    return str(number).rjust(max(digits, width), " ") if padding == "_" else str(number).zfill(max(digits, width))


def _expand(directive: re.Match[str], moment: Any) -> str:
    flags, digits, modifier, conversion = directive.groups()
    width = int(digits or 0)
    padding = flags.replace("^", "").replace("#", "")[-1:]
    allowed = conversion not in _NOT_AFTER[modifier]
    if allowed and conversion in _DIGITS:
        padding = padding or ("_" if conversion in "ekl" else "0")
        return _number(int(_value(conversion, moment)), _DIGITS[conversion], padding, width)
    if conversion == "z":
        if moment[8] < 0:
            return ""
        offset = getattr(moment, "tm_gmtoff", None) or 0
        hours, minutes = divmod(abs(offset) // 60, 60)
        return ("-" if offset < 0 else "+") + _number(100 * hours + minutes, 4, padding, width - 1)
    known = allowed and conversion in _TEXTS
    text = _value(conversion, moment) if known else directive[0]  # glibc copies what it does not know
    if known and (conversion == "P" or ("#" in flags and conversion in "pZ")):
        text = text.lower()
    elif "^" in flags or (known and "#" in flags and conversion in "aAbBh"):
        text = text.upper()
    return text.rjust(width, "0" if padding == "0" else " ")


def strftime(format: str, /, *moment: Any) -> str:
    """Formats a time tuple, or else the present. The usual formats are left to the C library, which is faster."""
    if not isinstance(format, str) or format in _native_formats or _NATIVE_FORMAT.fullmatch(format):
        text = _native(format, *moment)
        if len(_native_formats) < _MAX_REMEMBERED_FORMATS:
            _native_formats.add(format)
        if "+" not in text or text.count("+") == format.count("+"):
            return text
    _native("", *moment)  # This raises if the tuple is not a time.
    when = moment[0] if moment else time.localtime()
    return _DIRECTIVE.sub(lambda directive: _expand(directive, when), format)


def install() -> None:
    # A static method, like the built-in that it replaces, does not bind when it is stored in a class.
    vars(time)["strftime"] = staticmethod(strftime)
