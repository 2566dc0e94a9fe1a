"""Gives the dateutil package its time zones.

dateutil reads a system's zone files, and there are none here. Its later versions then use the tzdata package, which
they depend on. But version 2 falls back on an archive of its own, which is old and which some systems leave out; and
without that, `tz.gettz` gives None for every zone. So it gets the engine's zones instead.
"""

import importlib
import io
import struct
import sys
import time
import zoneinfo
from collections.abc import Iterator
from typing import Any, NamedTuple

from _sandpool import library

_FIRST_SECOND, _LAST_YEAR = -(2**31), 2037  # The old format has 32-bit times.


class _LocalTime(NamedTuple):
    offset: int
    is_dst: bool
    name: str


def _by_rule(text: str, after: int) -> Iterator[tuple[int, _LocalTime]]:
    """Yields the transitions that a zone's closing rule makes after a given second."""
    rule = importlib.import_module("zoneinfo._zoneinfo")._parse_tz_str(text)
    if not hasattr(rule, "transitions"):  # The offset never changes again.
        return
    standard = _LocalTime(int(rule.std.utcoff.total_seconds()), False, rule.std.tzname)
    summer = _LocalTime(int(rule.dst.utcoff.total_seconds()), True, rule.dst.tzname)
    for year in range(time.gmtime(after).tm_year, _LAST_YEAR + 1):
        start, end = rule.transitions(year)
        both = sorted([(int(start) - standard.offset, summer), (int(end) - summer.offset, standard)])
        yield from (transition for transition in both if transition[0] > after)


def _in_old_format(zone: io.BytesIO) -> io.BytesIO:
    """Rewrites a zone as version 1 of RFC 8536. dateutil reads only that part of a file, and in ours it is empty."""
    indexes, seconds, offsets, is_dst, names, rule = importlib.import_module("zoneinfo._common").load_data(zone)
    kinds = list(map(_LocalTime, offsets, map(bool, is_dst), names))
    transitions = {max(second, _FIRST_SECOND): kinds[index] for second, index in zip(seconds, indexes, strict=True)}
    if rule and seconds:
        transitions.update(_by_rule(rule.decode(), seconds[-1]))
    transitions = {second: kind for second, kind in transitions.items() if second < -_FIRST_SECOND}
    numbers = {kind: number for number, kind in enumerate(dict.fromkeys([*kinds, *transitions.values()]))}
    text = "".join(f"{name}\0" for name in dict.fromkeys(kind.name for kind in numbers))
    head = struct.pack(">4s16x6l", b"TZif", 0, 0, 0, len(transitions), len(numbers), len(text))
    times = struct.pack(f">{len(transitions)}l", *transitions) + bytes(map(numbers.__getitem__, transitions.values()))
    details = b"".join(struct.pack(">lBB", offset, dst, text.index(f"{name}\0")) for offset, dst, name in numbers)
    return io.BytesIO(head + times + details + text.encode())


def _replace_archive(archive: Any) -> None:
    instance = archive.get_zonefile_instance._cached_instance = archive.ZoneInfoFile()
    parsed: dict[bytes, Any] = {}  # Many names are links to one zone, and can share its tables.
    for name in zoneinfo.available_timezones():
        file = library.open_zone(name)
        if (data := file.getvalue()) not in parsed:
            parsed[data] = archive.tzfile(_in_old_format(file))
        zone = instance.zones[name] = archive.tzfile.__new__(archive.tzfile)
        vars(zone).update(vars(parsed[data]), _filename=name)


def install() -> None:
    """Does nothing unless dateutil is among the packages. Reading a zone takes milliseconds, so all are read now."""
    try:
        gettz = importlib.import_module("dateutil.tz").gettz
    except (ImportError, AttributeError):
        return
    if str(getattr(sys.modules["dateutil"], "__version__", "")).startswith("2."):
        _replace_archive(importlib.import_module("dateutil.zoneinfo"))
    names = sorted(zoneinfo.available_timezones())
    gettz.set_cache_size(2 * len(names))
    for name in names:
        gettz(name)
