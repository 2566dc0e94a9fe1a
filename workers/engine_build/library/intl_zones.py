"""Turns the time zone database into the entries that guests/javascript/library/intl/time_zone.js reads."""

import importlib.resources
import json
import re
import struct
from datetime import UTC, datetime
from typing import Any

from engine_build.library.intl_locales import Cldr

_HEADER = struct.Struct(">20x6I")
_NAME = r"(?:<[^>]*>|[A-Za-z]+)"
_CHANGE = r",M(\d+)\.(\d)\.(\d)(?:/([-\d:]+))?"
_YEARLY_RULE = re.compile(rf"{_NAME}([-\d:]+){_NAME}([-\d:]+)?{_CHANGE}{_CHANGE}")


def _seconds(time: str) -> int:
    total = sum(int(part) * unit for part, unit in zip(time.lstrip("-").split(":"), (3600, 60, 1), strict=False))
    return -total if time.startswith("-") else total


def _yearly_changes(footer: str) -> list[list[int]]:
    """The two changes that a zone makes each year after its listed ones, the one to daylight time first, or else none.

    Each is a month, a week of it, a weekday, the time in seconds after that day's midnight in UTC, and the new offset.
    """
    if "," not in footer:
        return []
    if not (rule := _YEARLY_RULE.fullmatch(footer)):
        raise ValueError(f"the time zone rule {footer} is not understood")
    standard = -_seconds(rule[1])
    daylight = -_seconds(rule[2]) if rule[2] else standard + 3600
    changes = [
        [*map(int, rule.group(at, at + 1, at + 2)), _seconds(rule[at + 3] or "2") - before, after]
        for at, before, after in ((3, standard, daylight), (7, daylight, standard))
    ]
    return sorted(changes, key=lambda change: -change[-1])


def _read_zone(tzif: bytes) -> dict[str, Any]:
    """Reads the second part of a TZif file (RFC 8536). There is one more offset than there are times of change."""
    universal, standard, leaps, count, kinds, letters = _HEADER.unpack_from(tzif)
    at = _HEADER.size + 5 * count + 6 * kinds + letters + 8 * leaps + standard + universal
    *_, count, kinds, _ = _HEADER.unpack_from(tzif, at)
    at += _HEADER.size
    times = struct.unpack_from(f">{count}q", tzif, at)
    types = list(struct.iter_unpack(">i?x", tzif[at + 9 * count : at + 9 * count + 6 * kinds]))
    periods = [types[index] for index in (0, *tzif[at + 8 * count : at + 9 * count])]
    offsets, daylight = [offset for offset, _ in periods], [is_daylight for _, is_daylight in periods]
    # The database counts Ireland's winter, and a few more, as negative daylight time. CLDR's names assume the reverse.
    winters = [
        index
        for index in range(1, len(periods))
        if periods[index][1] and not periods[index - 1][1] and offsets[index] < offsets[index - 1]
        if index + 1 == len(periods) or offsets[index] < offsets[index + 1]
    ]
    for index in winters:
        daylight[index] = False
        if index + 2 in winters or index + 2 == len(periods):
            daylight[index + 1] = True
    return {
        "times": times,
        "offsets": offsets,
        "daylight": "".join(str(int(flag)) for flag in daylight),
        "yearly": _yearly_changes(tzif.split(b"\n")[-2].decode()),
    }


def _metazones(node: Any, zone: str) -> list[list[Any]]:
    """The groups whose names the zone has used, such as America_Eastern, each with its start and its end, or None."""
    for part in zone.split("/"):
        node = node.get(part, {})

    def seconds(time: str | None) -> int | None:
        return int(datetime.fromisoformat(time).replace(tzinfo=UTC).timestamp()) if time else None

    uses = (use["usesMetazone"] for use in node)
    return [[use["_mzone"], seconds(use.get("_from")) or 0, seconds(use.get("_to"))] for use in uses]


def entries(cldr: Cldr) -> dict[str, Any]:
    """An entry for each zone, by its name in small letters. That of an alias is just the name that CLDR prefers."""
    tzdata = importlib.resources.files("tzdata")
    known = set(tzdata.joinpath("zones").read_text().split()) - {"Factory"}
    preferred: dict[str, str] = {}
    for zone in json.loads(cldr.files["bcp47/timezone.json"])["keyword"]["u"]["tz"].values():
        names = zone.get("_alias", "").split() if isinstance(zone, dict) else []
        preferred |= dict.fromkeys(names, names[0]) if names else {}
    metazones = cldr.supplemental("metaZones")["metaZones"]["metazoneInfo"]["timezone"]
    made: dict[str, Any] = {}
    for name in sorted(known):
        if preferred.get(name, name) != name:
            made[f"zones/{name.lower()}.json"] = preferred[name]
        else:
            history = _read_zone(tzdata.joinpath("zoneinfo", *name.split("/")).read_bytes())
            made[f"zones/{name.lower()}.json"] = {"name": name, **history, "metazones": _metazones(metazones, name)}
    return made
