"""Intl and the methods that take a locale, mostly by running the same script in Node."""

import random
from datetime import UTC, datetime
from itertools import pairwise

import pytest

from tests.engines.test_javascript_platform import assert_agrees_with_node, assert_scripts_agree_with_node, in_node, js

LOCALES = """
    en-US en-AU en-CA en-GB en-IE en-IN en-NZ en-PH en-SG en-ZA cs da de de-AT de-CH es es-419 es-AR es-CL es-CO es-MX
    es-US fi fr fr-BE fr-CA fr-CH hi id it ja-JP ko nb nl nl-BE pl pt-BR pt-PT ru sv tr uk vi zh-CN zh-TW
""".split()  # noqa: SIM905
WIDTHS = ["long", "short", "narrow"]
DIGITS = ["numeric", "2-digit"]
STYLES = ["full", "long", "medium", "short"]
NUMBERS = [0, -0.0, 1, -1, 2, 5, 21, 0.5, 2.5, 1.005, 0.000123, 999.9999, 1234, -1234.567, 999999, 1.5e6, 1.2e15]
SIGNS_AND_GROUPS = {"signDisplay": ["always", "never", "exceptZero", "negative"], "useGrouping": [False, True, "min2"]}
COMPACT = {"notation": ["compact"], "compactDisplay": ["long"]}


def random_cases(always, sometimes, values, each=4):
    """Some cases for each locale. Each is the locale, options chosen from these tables, and a value to format."""
    chance = random.Random(1)

    def options():
        names = [*always, *(name for name in sometimes if chance.random() < 0.35)]
        return {name: chance.choice((always | sometimes)[name]) for name in names}

    return [[locale, options(), chance.choice(values)] for locale in LOCALES for _ in range(each)]


def assert_formats_as_node(pool, kind, cases):
    function = f"""([locale, options, value]) => {{
        const formatter = new Intl.{kind}(locale, {"{timeZone: 'UTC', ...options}" if "Date" in kind else "options"})
        const given = {"value" if kind == "RelativeTimeFormat" else "[value]"}
        return [formatter.format(...given), formatter.formatToParts(...given)]
    }}"""
    assert_agrees_with_node(pool, function, cases)


@pytest.mark.parametrize(
    ("always", "sometimes"),
    [
        ({}, {"style": ["percent"], "notation": ["scientific", "engineering"], **SIGNS_AND_GROUPS}),
        ({"notation": ["compact"]}, {"compactDisplay": ["long"], "maximumFractionDigits": [0, 1, 2]}),
        (
            {"roundingMode": ["ceil", "floor", "expand", "trunc", "halfCeil", "halfFloor", "halfTrunc", "halfEven"]},
            {
                "minimumIntegerDigits": [3],
                "minimumFractionDigits": [0, 2],
                "maximumFractionDigits": [2, 5],
                "maximumSignificantDigits": [1, 3],
                "roundingPriority": ["morePrecision", "lessPrecision"],
                "trailingZeroDisplay": ["stripIfInteger"],
            },
        ),
        (
            {"style": ["currency"], "currency": ["USD", "EUR", "JPY", "CHF", "KWD", "INR", "xyz"]},
            {"currencyDisplay": ["code", "name", "narrowSymbol"], "currencySign": ["accounting"], **COMPACT},
        ),
        (
            {"style": ["unit"], "unit": ["byte", "celsius", "mile-per-hour", "gram-per-day"], "unitDisplay": WIDTHS},
            COMPACT,
        ),
    ],
    ids=["plain", "compact", "rounding", "currencies", "units"],
)
def test_numbers_are_formatted_as_in_node(pool, always, sometimes):
    assert_formats_as_node(pool, "NumberFormat", random_cases(always, sometimes, NUMBERS))


@pytest.mark.parametrize(
    ("always", "sometimes"),
    [
        ({"dateStyle": STYLES}, {"timeStyle": STYLES, "hour12": [True, False]}),
        ({"month": [*WIDTHS, *DIGITS], "day": DIGITS}, {"year": DIGITS, "weekday": WIDTHS}),
        (
            {"hour": DIGITS, "minute": DIGITS},
            {"second": DIGITS, "weekday": WIDTHS, "hourCycle": ["h11", "h12", "h23", "h24"], "dayPeriod": WIDTHS},
        ),
        (
            {
                "timeZone": ["America/New_York", "Europe/Dublin", "Asia/Kolkata", "Australia/Sydney", "-03:30", "UTC"],
                "timeZoneName": ["short", "long", "shortOffset", "longOffset"],
            },
            {},
        ),
    ],
    ids=["styles", "dates", "times", "names of zones"],
)
def test_dates_are_formatted_as_in_node(pool, always, sometimes):
    times = [1709597049007, 1720094400000, 1735689599999, 946717445000]
    assert_formats_as_node(pool, "DateTimeFormat", random_cases(always, sometimes, times, each=3))


def test_a_regional_date_pattern_wins_a_tie_with_an_inherited_one(pool):
    cases = [
        [locale, {"month": month, "day": "2-digit"}, 0] for locale in ("es-MX", "en-ZA") for month in DIGITS + WIDTHS
    ]
    assert_formats_as_node(pool, "DateTimeFormat", cases)


def test_every_time_zone_has_the_offsets_that_python_finds_in_the_same_database(pool):
    """Node's database may be older than ours, and so Python, which has the same one, is the reference."""
    times = [int(datetime(year, month, 9, tzinfo=UTC).timestamp()) for year, month in ((1985, 7), (2024, 1), (2061, 7))]
    names = "import zoneinfo\nsorted(zoneinfo.available_timezones() - {'Factory'})"
    zones = pool.run("python", names).check().value
    assert len(zones) > 590
    in_python = f"""from datetime import datetime\nfrom zoneinfo import ZoneInfo
[[f'{{datetime.fromtimestamp(time, ZoneInfo(zone)):%F %T}}' for time in {times}] for zone in {zones}]"""
    ours = f"{zones}.map(timeZone => {times}.map(time => new Date(time * 1000).toLocaleString('sv', {{timeZone}})))"
    results = zip(zones, js(pool, ours).check().value, pool.run("python", in_python).check().value, strict=True)
    assert [result for result in results if result[1] != result[2]] == []


def test_clocks_change_at_the_same_second_as_in_node(pool):
    changes = {
        "America/New_York": ["1883-11-18T17:00Z", "2006-04-02T07:00Z", "2024-03-10T07:00Z", "2024-11-03T06:00Z"],
        "Europe/Dublin": ["1995-10-22T01:00Z", "2024-03-31T01:00Z", "2050-10-30T01:00Z"],
        "Australia/Lord_Howe": ["2024-04-06T15:00Z", "2024-10-05T15:30Z"],
        "America/Nuuk": ["2025-03-30T01:00Z"],
        "Pacific/Apia": ["2011-12-30T10:00Z"],
    }
    function = """([timeZone, time]) => [-1, 0].map(step =>
        new Date(Date.parse(time) + step).toLocaleString('en', {timeZone, timeZoneName: 'long'}))"""
    assert_agrees_with_node(pool, function, [[zone, time] for zone, times in changes.items() for time in times])


def test_lists_are_formatted_as_in_node(pool):
    lists = [[], ["a"], ["a", "Iris"], ["a", "", "ocho"], ["a", "b", "c", "hielo"]]
    cases = random_cases({"type": ["conjunction", "disjunction", "unit"], "style": WIDTHS}, {}, lists)
    assert_formats_as_node(pool, "ListFormat", cases)


def test_relative_times_are_formatted_as_in_node(pool):
    times = [[n, unit] for n in (-2, -1, -0.0, 0, 1, 1.5, 5, 12345) for unit in ("year", "weeks", "day", "second")]
    assert_formats_as_node(pool, "RelativeTimeFormat", random_cases({"style": WIDTHS}, {"numeric": ["auto"]}, times))


def test_plural_categories_are_those_of_node(pool):
    function = """([locale, options]) => [0, 1, 2, 3, 5, 8, 11, 12, 21, 22, 101, 1e6, 0.5, 1.5, -1].map(
        Intl.PluralRules.prototype.select, new Intl.PluralRules(locale, options))"""
    options = [{}, {"type": "ordinal"}, {"minimumFractionDigits": 1}]
    assert_agrees_with_node(pool, function, [[locale, it] for locale in LOCALES for it in options])


def assert_collates_as_node(pool, orders):
    """Each order is a locale, options and the pieces of words. It is Node's if they agree on all neighbours in that."""
    chance = random.Random(2)
    cases = [
        [locale, options, [*pieces, *("".join(chance.choices(pieces, k=chance.randint(1, 3))) for _ in range(400))]]
        for locale, options, pieces in orders
    ]
    ordered = in_node("([locale, options, words]) => words.sort(new Intl.Collator(locale, options).compare)", cases)
    pairs = [[*case[:2], *pair] for case, words in zip(cases, ordered, strict=True) for pair in pairwise(words)]
    assert_agrees_with_node(pool, "([locale, options, a, b]) => a.localeCompare(b, locale, options)", pairs)


def test_each_language_has_its_own_alphabet_as_in_node(pool):
    latin = "aåäæąáceęéčćçdđðghiıłlnñńoöøőóœôrřsšśşßtþuüűyzžźż"
    alphabets = dict.fromkeys(
        ["cs", "da", "de", "es", "fi", "fr", "id", "it", "nb", "nl", "pl", "pt", "sv", "tr"], latin
    )
    alphabets |= dict.fromkeys(["ru", "uk"], "az1гґдеєёиіїйя")
    pairs = ["aa", "Aa", "AA", "ch", "Ch", "CH", "th", "oe", "óe", "İ"]
    assert_collates_as_node(pool, [[locale, {}, [*it, *it.upper(), *pairs]] for locale, it in alphabets.items()])


def test_the_options_of_a_collator_work_as_in_node(pool):
    options = [
        {"numeric": True},
        {"numeric": True, "sensitivity": "base"},
        {"sensitivity": "accent"},
        {"sensitivity": "case"},
        {"caseFirst": "upper"},
        {"ignorePunctuation": True},
    ]
    pieces = [*"aAáÁbß -.$0129٢²", "10", "007", "ss", "12345678901234567890"]
    assert_collates_as_node(pool, [["en", it, pieces] for it in options])


def test_everyday_uses_and_mistakes_end_as_in_node(pool):
    scripts = [
        "[1653592.5, 12345678901234567890n, NaN, -Infinity, [1234, null, [5678]]].map(it => it.toLocaleString())",
        "[[1234.5, 2n].toLocaleString('de'), new Float64Array([0.5]).toLocaleString('fr', {style: 'percent'})]",
        "['12345678901234567890.125', ' 1e3 ', '0x10', '', 'x', null, new Number(2)].map(Intl.NumberFormat().format)",
        "(1.23).toLocaleString('de-CH', {style: 'currency', currency: 'CHF', roundingIncrement: 5, "
        "maximumFractionDigits: 2})",
        "(-5).toLocaleString('nb', {style: 'currency', currency: 'USD', currencySign: 'accounting', "
        "signDisplay: 'never'})",
        "['String', 'DateString', 'TimeString'].map(it => date[`toLocale${it}`](undefined, {timeZone: 'Asia/Tokyo'}))",
        "date.toLocaleString('default', {month: 'long'})",
        "date.toLocaleTimeString([], {timeZone: 'utc', second: '2-digit', fractionalSecondDigits: 2})",
        "date.toLocaleTimeString('en-US-u-hc-h23', {timeZone: 'UTC'})",
        "new Date(-1e14).toLocaleDateString('en', {era: 'short', timeZone: 'UTC'})",
        "new Date(NaN).toLocaleDateString()",
        # Libraries such as dayjs find a zone's offset by parsing this text again.
        "[0, 12, 15].map(h => new Date(new Date(h * 36e5).toLocaleString('en-US', {timeZone: 'UTC'})).getHours())",
        "['Iİıi'.toLocaleLowerCase('tr'), 'Iİıi'.toLocaleUpperCase('tr-TR'), 'Iiß'.toLocaleUpperCase()]",
        "['a10', 'a9'].sort(Intl.Collator('en-u-kn').compare)",
        "const o = {}; [1, 2].map(n => (o.minimumFractionDigits = n, (1).toLocaleString('en', o)))",
        "class Mine extends Intl.NumberFormat {}; [new Mine('de').format(1.5), `${new Mine}`]",
        "Intl.getCanonicalLocales(['EN-us', 'en-US', 'zh-hant-tw', 'en-UK'])",
        "['Collator', 'NumberFormat', 'PluralRules', 'ListFormat'].map(it => new Intl[it]('de-DE').resolvedOptions())",
        "Intl.DateTimeFormat('en-GB', {timeZone: 'us/pacific', hour: 'numeric'}).resolvedOptions()",
        "(1).toLocaleString('en_US')",
        "(1).toLocaleString(null)",
        "(1).toLocaleString('en', {style: 'currency'})",
        "(1).toLocaleString('en', {style: 'unit', unit: 'constructor'})",
        "(1).toLocaleString('en', {minimumFractionDigits: 3, maximumFractionDigits: 1})",
        "Number.prototype.toLocaleString.call('1')",
        "date.toLocaleString('en', {timeZone: 'Mars/Olympus'})",
        "date.toLocaleString('en', {timeZone: '../locales'})",
        "date.toLocaleString('en', {dateStyle: 'long', hour: 'numeric'})",
        "date.toLocaleDateString('en', {timeStyle: 'long'})",
        "Intl.DateTimeFormat().format('2024-01-01')",
        "new Intl.ListFormat().format([1])",
        "new Intl.RelativeTimeFormat().format(1, 'decade')",
    ]
    assert_scripts_agree_with_node(pool, [f"const date = new Date(1721059200123); {script}" for script in scripts])


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ("(1).toLocaleString('ar-EG')", "ar-EG"),
        ("(1).toLocaleString(['en-DK', 'en'])", "en-DK"),
        ("(1).toLocaleString('en-u-nu-arab')", "nu-arab"),
        ("(1).toLocaleString('en', {numberingSystem: 'arab'})", "numberingSystem"),
        ("new Date().toLocaleString('ja', {calendar: 'japanese'})", "calendar"),
        ("new Date().toLocaleString('en', {timeZoneName: 'longGeneric'})", "longGeneric"),
        ("'a'.localeCompare('b', 'zh')", "zh"),
        ("new Intl.Collator('de', {collation: 'phonebk'})", "phonebk"),
        ("'I'.toLocaleLowerCase('lt')", "lt"),
        ("new Intl.DateTimeFormat().formatRange(0, 1)", "formatRange"),
        ("new Intl.DurationFormat()", "DurationFormat"),
        ("new Intl.Segmenter('en', {granularity: 'sentence'})", "sentence"),
        ("[...new Intl.Segmenter('ja', {granularity: 'word'}).segment('a 猫')]", "猫"),
        ("new Intl.DisplayNames('en', {type: 'language'}).of('de-BE')", "de-BE"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(pool, code, named):
    message = js(pool, code).failure.message
    assert named in message
    assert " here" in message


def test_a_script_can_probe_for_what_is_supported(pool):
    code = """[typeof Intl.DurationFormat, Intl.NumberFormat.supportedLocalesOf(['ar', 'ja']),
        Intl.Collator.supportedLocalesOf(['ja', 'sv']), Intl.DateTimeFormat().resolvedOptions().timeZone]"""
    assert js(pool, code).check().value == ["undefined", ["ja"], ["sv"], "UTC"]


@pytest.mark.parametrize("granularity", ["grapheme", "word"])
def test_text_is_segmented_as_in_node(pool, granularity):
    chance = random.Random(1)
    pieces = [*"aaaéЖλبक1122٣  ..,,;:'\u2019\"_-@$%\n\r\t\u00a0\u0301\u093f\u00ad\u200b½·", "👨‍👩‍👧", "👍🏽", "🇩🇪", "❤️"]
    texts = ["".join(chance.choices(pieces, k=12)) for _ in range(300)]
    function = f"""(text) => {{
        const segments = new Intl.Segmenter("en", {{granularity: "{granularity}"}}).segment(text)
        return [...segments, segments.containing(5)]
    }}"""
    assert_agrees_with_node(pool, function, texts)


def test_regions_languages_and_currencies_are_named_as_in_node(pool):
    codes = {"region": "DE US CI HK 419 QQ de", "language": "de ZH haw qqq", "currency": "USD eur JPY QQQ"}
    cases = [[locale, kind, some.split()] for locale in LOCALES for kind, some in codes.items()]
    cases.append(["en", "language", ["en-US", "pt-BR", "zh-Hant"]])
    function = "([locale, type, codes]) => codes.map((code) => new Intl.DisplayNames(locale, {type}).of(code))"
    assert_agrees_with_node(pool, function, cases)
