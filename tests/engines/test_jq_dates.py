"""jq's calendar, which is our own C in guests/jq. Native jq's is the host's C library, which it is compared with."""

import json
import platform
import random
import time

import jq as native
import pytest

needs_glibc = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="native jq is the reference only on glibc")


@pytest.fixture
def in_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


def assert_agrees(pool, code, cases):
    code = f"[., try ({code}) catch .]"
    text = "\n".join(map(json.dumps, cases))
    assert pool.run("jq", code, input=text).check().values == native.all(code, text=text)


@needs_glibc
def test_timestamps_and_dates_convert_as_in_native_jq(pool, in_utc):
    rng = random.Random(0)
    timestamps = [rng.randint(-(1 << bits), 1 << bits) for bits in range(1, 54) for _ in range(20)]
    assert_agrees(pool, "gmtime, localtime, (gmtime | mktime)", [*timestamps, -1, 0.25, -0.25, 951782400, 4107542400])
    assert_agrees(pool, "mktime", [[rng.randint(-3000, 3000) for _ in range(rng.randrange(9))] for _ in range(500)])


@needs_glibc
def test_every_conversion_flag_and_width_formats_as_in_native_jq(pool, in_utc):
    rng = random.Random(0)
    styles = ["", "-", "_", "0", "^", "#", "1", "12", "-5", "_5", "012", "^_9", "0-", "E", "O"]
    formats = [f"<%{style}{letter}>" for letter in "aAbBcCdDeFgGhHIjklmMnpPrRsStTuUVwWxXyY%Qf:" for style in styles]
    cases = [(rng.randrange(1 << 32), format) for format in [*formats, "", "%", "é%z", "%999d"] for _ in range(4)]
    new_years = [round(year * 365.2425 + day) * 86400 for year in range(30) for day in range(-5, 8)]
    cases += [(timestamp, "%G %g %V %U %W %j %u %w %I %l %p") for timestamp in new_years]
    assert_agrees(pool, ". as [$time, $format] | $time | strftime($format), strflocaltime($format)", cases)


@needs_glibc
def test_whole_and_damaged_dates_parse_as_in_native_jq(pool, in_utc):
    rng = random.Random(0)
    formats = [f"%{letter}" for letter in "aAbBcdDeFgGhHIjklmMnprRsStTuUVwWxXyzZ%Q"]
    formats += ["%FT%T%z", "%a, %d %b %Y %T %Z", "%Y%m%d%H%M%S", "%Y %j", "%y %j %a", "%Y %U %w", "%Y-%W-%u", "%C%y"]
    formats += ["%I:%M %p", "%p %l", "%-d/%_m/%4Y", "%B %e, %Y", "%b %Y", "%EY %Od", "%s %H", "%d/%b/%Y:%T %z"]
    cases = []
    for format in formats * 30:
        moment = time.gmtime(rng.randrange(1 << 31))
        text = time.strftime(format, moment)
        at = rng.randint(0, len(text))
        damaged = text[:at] + rng.choice(["", " ", "\t", "x", ":", "1"]) + text[at + rng.randrange(2) :]
        # Damage could name a day outside its year, where glibc is wrong. The test below has those.
        is_fragile = format.startswith("%Y") and any(letter in format for letter in "jUW")
        cases.append((rng.choice([text, text.swapcase(), text if is_fragile else damaged]), format))
    offsets = ["Z", "z", "+01", "-0130", "+01:30", "+1", "+013", "+01:", "+01:3", "+0160", "+9959", " -00:00", "UTC"]
    cases += [(offset, "%z") for offset in offsets]
    assert_agrees(pool, ". as [$text, $format] | $text | strptime($format)", cases)


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ('1772370000 | strftime("%k|%l|%P|%-d|%^a|%e|%s")', "13| 1|pm|1|SUN| 1|1772370000"),
        ('0 | strftime("%Z %#Z %z")', "UTC utc +0000"),
        ('"0001-01-01T00:00:00Z" | fromdate | todate', "0001-01-01T00:00:00Z"),
        ("253402300800 | todate", "10000-01-01T00:00:00Z"),
        ('0 | strftime("%+4Y %+6Y %+12F")', "1970 +01970 +01970-01-01"),
        ('"10:30" | strptime("%H:%M")', [1900, 0, 0, 10, 30, 0, 8, 367]),
        ('"2026-03-01 12:00 +02:00 rest" | strptime("%F %R %z")', [2026, 2, 1, 12, 0, 0, 0, 59, " rest"]),
        ('"2026 00 1" | strptime("%Y %W %u") | mktime | todate', "2025-12-29T00:00:00Z"),
        ('"2026 366" | strptime("%Y %j") | mktime | todate', "2027-01-01T00:00:00Z"),
        ('[2026, 13, 32, 25, 0, 0] | strftime("%c")', "Fri Mar  5 01:00:00 2027"),
    ],
)
def test_dates_have_these_values_on_any_host(pool, code, value):
    assert pool.run("jq", code).check().values == [value]


@pytest.mark.parametrize(
    "code",
    [
        "1e18 | gmtime",
        "-1e18 | localtime",
        "1e300 | todate",
        "-infinite | todate",
        "[1e10, 1e10, 1] | mktime",
        "[1e10, 1e10, 1] | todate",
        '"9" * 30 | strptime("%s")',
        '0 | strftime("%99999999999999999999d")',
    ],
)
def test_a_date_beyond_the_calendar_is_an_error_that_can_be_caught(pool, code):
    assert pool.run("jq", f'try ({code}) catch "caught"').check().values == ["caught"]


@pytest.mark.parametrize("function", ["gmtime", "localtime", "todate", 'strftime("%Y")'])
def test_nan_is_no_time(pool, function):
    assert "error converting number of seconds" in pool.run("jq", f"try (nan | {function}) catch .").check().stdout
