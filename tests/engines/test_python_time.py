"""Dates, clocks and locales in Python scripts."""

import time

import pytest


def value(pool, code, **options):
    return pool.run("python", code, **options).check().value


# What glibc gives for 07:04:09 on Thursday 5 March 2026.
FORMATS = {
    "%b %-d at %l:%M%P": "Mar 5 at  7:04am",
    "%k|%-k|%0k|%-l|%0e|%-e": " 7|7|07|7|05|5",
    "%^b %^A %#B %#p %^P": "MAR THURSDAY MARCH am am",
    "%_d|%_m|%-j|%_j|%5d|%_5d|%-5d": " 5| 3|64| 64|00005|    5|    5",
    "%10B|%010a|%12D|%^c": "     March|0000000Thu|    03/05/26|THU MAR  5 07:04:09 2026",
    "%Ey %EY %Od %OH %Ed": "26 2026 05 07 %Ed",
    "%s": "1772694249",
    "up 5%": "up 5%",
    "5% off, %q, %é, 100%%, %%l": "5% off, %q, %é, 100%, %l",
    "%Y年%-m月 +%H": "2026年3月 +07",
    "": "",
}


@pytest.mark.parametrize(
    "call", ["datetime(2026, 3, 5, 7, 4, 9).strftime(f)", "time.strftime(f, time.gmtime(1772694249))"]
)
def test_strftime_has_the_conversions_and_flags_of_glibc(pool, call):
    code = f"import time\nfrom datetime import datetime\n{{f: {call} for f in args['formats']}}"
    assert value(pool, code, args={"formats": list(FORMATS)}) == FORMATS


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("f'{dt.time(0, 5):%l%P} {dt.time(12):%l%P} {dt.date(2026, 3, 5):%^b}'", "12am 12pm MAR"),
        ("dt.datetime(2026, 3, 5, 7, 4, 9, 12, dt.UTC).strftime('%k.%f %z %:z %Z')", " 7.000012 +0000 +00:00 UTC"),
        ("time.strftime('%Z %z', (2026, 3, 5, 7, 4, 9, 3, 64, 0))", "UTC +0000"),
        ("time.strftime('%Z %z', time.struct_time((2026, 3, 5, 7, 4, 9, 3, 64, 0, 'NST', -12600)))", "NST -0330"),
        ("time.strftime('%Y %F', time.gmtime(1772694249000))", "58144 58144-06-11"),
    ],
)
def test_strftime_formats_every_kind_of_time(pool, code, text):
    assert value(pool, f"import datetime as dt, time\n{code}") == text


def test_strftime_still_refuses_what_is_not_a_time(pool):
    assert pool.run("python", "import time; time.strftime('5%', (2026, 13) + (1,) * 7)").failure.type == "ValueError"


@pytest.mark.parametrize(
    "code",
    [
        "locale.setlocale(locale.LC_TIME, 'es_ES.UTF-8')",
        "locale.setlocale(locale.LC_ALL, ('en_US', 'UTF-8'))",
        "calendar.LocaleTextCalendar(locale='de_DE').formatmonth(2026, 1)",
    ],
)
def test_a_locale_that_is_absent_is_refused(pool, code):
    failure = pool.run("python", f"import calendar, locale\n{code}").failure
    assert (failure.type, "only C and C.UTF-8" in failure.message) == ("Error", True)


def test_the_c_locale_can_be_set_saved_and_restored(pool):
    code = """
from locale import *
saved, pair = setlocale(LC_ALL), getlocale()
for name in ('', 'C', 'POSIX', 'C.UTF-8', pair, saved):
    setlocale(LC_ALL, name)
setlocale(LC_ALL) == saved"""
    assert value(pool, code) is True


@pytest.mark.parametrize(
    "clock",
    [
        "time.process_time()",
        "time.thread_time_ns() / 1e9",
        "time.clock_gettime(time.CLOCK_PROCESS_CPUTIME_ID)",
        "sum(os.times()[:4])",
    ],
)
def test_processor_time_counts_work_but_not_sleep_or_tools(pool, clock):
    code = f"""
import asyncio, os, time
time.sleep(0.05)
await asyncio.sleep(0.05)
await tools.pause()
idle = time.time() - args['sent'] - {clock}
before, start = {clock}, time.monotonic()
while time.monotonic() - start < 0.03: pass
before, idle, {clock} - before"""
    tools = {"pause": lambda: time.sleep(0.05)}
    used, idle, worked = value(pool, code, args={"sent": time.time()}, tools=tools)
    assert used >= 0
    assert idle >= 0.14
    assert worked >= 0.019


def test_the_clocks_have_the_numbers_that_linux_gives_them(pool):
    code = """
import os, time
[abs(a - b) < 10 for a, b in [
    (time.clock_gettime(0), time.time()),
    (time.clock_gettime(1), time.monotonic()),
    (time.clock_gettime_ns(time.CLOCK_BOOTTIME) / 1e9, time.monotonic()),
    (os.times().elapsed, time.monotonic()),
]], time.CLOCK_MONOTONIC, time.get_clock_info('thread_time').monotonic"""
    assert value(pool, code) == [[True] * 4, 1, True]
    assert pool.run("python", "import time; time.clock_gettime(99)").failure.type == "OSError"


def test_a_log_records_relative_time_counts_from_the_start_of_the_job(pool):
    sent = time.monotonic()
    milliseconds = value(pool, "import logging, time; time.sleep(0.01); logging.makeLogRecord({}).relativeCreated")
    assert 10 <= milliseconds <= (time.monotonic() - sent) * 1000


def test_tzset_takes_utc_and_says_what_to_use_for_another_zone(pool):
    code = "import os, time\nos.environ['TZ'] = args['zone']\ntime.tzset()\ntime.localtime(0).tm_hour"
    assert value(pool, code, args={"zone": "UTC"}) == 0
    assert "zoneinfo" in pool.run("python", code, args={"zone": "Asia/Seoul"}).failure.message
