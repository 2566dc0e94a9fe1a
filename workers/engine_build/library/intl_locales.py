"""Takes from CLDR what the modules in guests/javascript/library/intl need for one locale."""

import json
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from engine_build.packages import Files

Data = dict[str, Any]

# The units that ECMA-402 allows.
_UNITS = """
    acre bit byte celsius centimeter day degree fahrenheit fluid-ounce foot gallon gigabit gigabyte gram hectare hour
    inch kilobit kilobyte kilogram kilometer liter megabit megabyte meter microsecond mile mile-scandinavian milliliter
    millimeter millisecond minute month nanosecond ounce percent petabyte pound second stone terabit terabyte week yard
    year
""".split()  # noqa: SIM905
_STYLES = ("full", "long", "medium", "short")
# For each field that a date pattern may lack: its letter, CLDR's name for the way to append it, and for its label.
_APPENDED = (
    ("G", "Era", "era"),
    ("y", "Year", "year"),
    ("M", "Month", "month"),
    ("E", "Day-Of-Week", "weekday"),
    ("d", "Day", "day"),
    ("H", "Hour", "hour"),
    ("m", "Minute", "minute"),
    ("s", "Second", "second"),
    ("v", "Timezone", "zone"),
)


class Cldr(NamedTuple):
    files: Files

    def supplemental(self, name: str) -> Any:
        return json.loads(self.files[f"supplemental/{name}.json"])["supplemental"]

    def main(self, locale: str, name: str) -> Any:
        return json.loads(self.files[f"main/{locale}/{name}.json"])["main"][locale]

    def ancestry(self, locale: str) -> list[str]:
        """The locale and those that it inherits from, such as en-GB, en-001, en and the root, which is und."""
        parents = self.supplemental("parentLocales")["parentLocales"]["parentLocale"]
        line = [locale]
        while line[-1] != "und":
            line.append(parents.get(line[-1]) or line[-1].rpartition("-")[0] or "und")
        return line


def _by_count(data: Data, prefix: str) -> dict[str, str]:
    """The forms of a pattern by plural category, without those that are the same as the one for "other"."""
    start = f"{prefix}-count-"
    forms = {key.removeprefix(start): it for key, it in data.items() if key.startswith(start) and "-alt-" not in key}
    return {count: form for count, form in forms.items() if count == "other" or form != forms.get("other")}


def _compact(patterns: Data) -> list[dict[str, str]]:
    """The patterns for each power of ten, from zero to the greatest that has any."""
    greatest = max(key.index("-") - 1 for key in patterns)
    return [_by_count(patterns, str(10**power)) or {"other": "0"} for power in range(greatest + 1)]


def _numbers(numbers: Data) -> Data:
    symbols, decimal, percent, currency = (
        numbers[f"{name}-numberSystem-latn"]
        for name in ("symbols", "decimalFormats", "percentFormats", "currencyFormats")
    )
    return {
        "symbols": symbols,
        "minimumGrouping": int(numbers["minimumGroupingDigits"]),
        "decimal": decimal["standard"],
        "percent": percent["standard"],
        "standard": currency["standard"],
        "accounting": currency["accounting"],
        "currencyName": _by_count(currency, "unitPattern"),
        "short": _compact(decimal["short"]["decimalFormat"]),
        "long": _compact(decimal["long"]["decimalFormat"]),
        "shortCurrency": _compact(currency["short"]["standard"]),
    }


def _currencies(currencies: Data) -> dict[str, Data]:
    symbols, names, titles = {}, {}, {}
    for code, currency in currencies.items():
        kept = {key: currency[key] for key in ("symbol", "pattern", "decimal", "group") if key in currency}
        kept["narrow"] = currency.get("symbol-alt-narrow", kept.get("symbol", code))
        if set(kept.values()) != {code}:
            symbols[code] = kept
        if "displayName" in currency:
            titles[code] = currency["displayName"]
        names[code] = {"other": currency.get("displayName", code)} | _by_count(currency, "displayName")
    return {"currency_symbols": symbols, "currency_names": names, "names_currency": titles}


def _units(units: Data) -> Data:
    kept = {"per": {"other": units["per"]["compoundUnitPattern"]}}
    for key, unit in units.items():
        name = key.partition("-")[2]
        if all(part in _UNITS for part in name.split("-per-")) and (forms := _by_count(unit, "unitPattern")):
            kept[name] = forms | ({"per": unit["perUnitPattern"]} if "perUnitPattern" in unit else {})
    return kept


def _calendar(cldr: Cldr, locale: str) -> Any:
    return cldr.main(locale, "ca-gregorian")["dates"]["calendars"]["gregorian"]


def _skeletons(cldr: Cldr, locale: str) -> dict[str, str]:
    """The date patterns by skeleton, in ICU's order, which breaks ties: a locale's own come before inherited ones."""
    levels = [_calendar(cldr, it)["dateTimeFormats"]["availableFormats"] for it in cldr.ancestry(locale)]
    levels.append({})  # The root inherits nothing.
    ordered: dict[str, str] = {}
    for own, inherited in pairwise(levels):
        for skeleton, pattern in sorted(own.items()):
            # Intl cannot ask for quarters or weeks.
            if pattern != inherited.get(skeleton) and not re.search("[-Q]", skeleton):
                ordered.setdefault(skeleton, pattern)
    return ordered


def _dates(cldr: Cldr, locale: str, region: str, fields: Data) -> Data:
    calendar = _calendar(cldr, locale)
    language = locale.partition("-")[0]
    formats, eras = calendar["dateTimeFormats"], calendar["eras"]
    hours = cldr.supplemental("timeData")["timeData"]
    periods = cldr.supplemental("dayPeriods")["dayPeriodRuleSet"]

    def names(widths: Data) -> list[list[str]]:
        return [list(widths[width].values()) for width in ("abbreviated", "wide", "narrow")]

    return {
        # The names that each letter of a pattern stands for: short, long and narrow.
        "M": names(calendar["months"]["format"]),
        "L": names(calendar["months"]["stand-alone"]),
        "E": names(calendar["days"]["format"]),
        "c": names(calendar["days"]["stand-alone"]),
        "G": [[eras[width]["0"], eras[width]["1"]] for width in ("eraAbbr", "eraNames", "eraNarrow")],
        "B": [calendar["dayPeriods"]["format"][width] for width in ("abbreviated", "wide", "narrow")],
        "periods": {
            name: [int(time[:2]) for time in (rule.get("_from") or rule["_at"], rule.get("_before") or rule["_at"])]
            for name, rule in (periods.get(locale) or periods[language]).items()
        },
        "hour": (hours.get(f"{language}-{region}") or hours[region])["_preferred"],
        "date": {style: calendar["dateFormats"][style] for style in _STYLES},
        "time": {style: calendar["timeFormats"][style] for style in _STYLES},
        "joined": calendar["dateTimeFormats-atTime"]["standard"],
        "skeletons": _skeletons(cldr, locale),
        "append": {
            letter: formats["appendItems"][item].replace("{2}", f"'{fields[label]['displayName']}'")
            for letter, item, label in _APPENDED
        },
        "decimal": cldr.main(locale, "numbers")["numbers"]["symbols-numberSystem-latn"]["decimal"],
    }


def _zone_names(names: Data) -> Data:
    """For each zone and metazone, the short names of its standard and its daylight time, and then the long ones."""
    kept = {"gmt": names["gmtFormat"], "hours": names["hourFormat"]}

    def visit(path: str, node: Data) -> None:
        found = [node.get(width, {}).get(kind) for width in ("short", "long") for kind in ("standard", "daylight")]
        if any(found):
            kept[path] = [name if name and name != "∅∅∅" else 0 for name in found]
        for key, child in node.items():
            if isinstance(child, dict):
                visit(f"{path}/{key}".lstrip("/"), child)

    visit("", names["zone"])
    visit("", names["metazone"])
    return kept


def _relative_times(fields: Data) -> Data:
    return {
        name: {key.removeprefix("relative-type-"): it for key, it in field.items() if key.startswith("relative-type-")}
        | {way: _by_count(field[f"relativeTime-type-{way}"], "relativeTimePattern") for way in ("future", "past")}
        for name, field in fields.items()
        if name.partition("-")[0] in ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
    }


def subjects(cldr: Cldr, locale: str, region: str) -> dict[str, Data]:
    """The locale's data, by the name of its file."""
    fields = cldr.main(locale, "dateFields")["dates"]["fields"]
    units = cldr.main(locale, "units")["units"]
    lists = cldr.main(locale, "listPatterns")["listPatterns"]
    return {
        "numbers": _numbers(cldr.main(locale, "numbers")["numbers"]),
        **_currencies(cldr.main(locale, "currencies")["numbers"]["currencies"]),
        **{f"units_{width}": _units(units[width]) for width in ("long", "short", "narrow")},
        "dates": _dates(cldr, locale, region, fields),
        "zone_names": _zone_names(cldr.main(locale, "timeZoneNames")["dates"]["timeZoneNames"]),
        "relative_times": _relative_times(fields),
        "names_region": cldr.main(locale, "territories")["localeDisplayNames"]["territories"],
        "names_language": cldr.main(locale, "languages")["localeDisplayNames"]["languages"],
        "lists": {key.removeprefix("listPattern-type-"): patterns for key, patterns in lists.items()},
    }


def _relation(found: re.Match[str]) -> str:
    """Translates one comparison of a plural rule, such as `i % 10 = 2..4,7`. A range holds only whole numbers."""
    operand, operator, values = found.groups()
    tests = []
    for value in values.split(","):
        low, _, high = value.partition("..")
        in_range = f"{operand} >= {low} && {operand} <= {high} && {operand} % 1 === 0"
        tests.append(in_range if high else f"{operand} === {low}")
    return f"{'!' if operator == '!=' else ''}({' || '.join(tests)})"


def plural_rules(cldr: Cldr, locales: Sequence[str]) -> str:
    """A module that has, for each type of rule and each locale, a test for each category but "other"."""
    lines = []
    for kind, file in (("cardinal", "plurals"), ("ordinal", "ordinals")):
        every = cldr.supplemental(file)[f"plurals-type-{kind}"]
        lines.append(f"exports.{kind} = {{")
        for locale in (it for it in locales if it in every or "-" not in it):
            lines.append(f'"{locale}": {{')
            for key, rule in every[locale].items():
                if condition := rule.partition("@")[0].strip():
                    test = re.sub(r"(\w(?: % \d+)?) (!?=) ([\d.,]+)", _relation, condition)
                    test = test.replace(" and ", " && ").replace(" or ", " || ")
                    lines.append(f"{key.rpartition('-')[2]}: (n, i, v, f, t, e) => {test},")
            lines.append("},")
        lines.append("};")
    return "\n".join(lines)
