// Converts between timestamps and dates, in place of the C library. The local time zone is always UTC.
#include "calendar.h"

#include <limits.h>

enum { DAY_SECONDS = 86400, DAYS_IN_400_YEARS = 146097, EPOCH_YEAR = 1970, EPOCH_WEEKDAY = 4 };

const char *const WEEKDAY_NAMES[7] = {"Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"};
const char *const MONTH_NAMES[12] = {"January", "February", "March",     "April",   "May",      "June",
                                     "July",    "August",   "September", "October", "November", "December"};

int days_before_month(int64_t year, int month) {
  static const short IN_COMMON_YEAR[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
  return IN_COMMON_YEAR[month] + (month > 1 && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
}

static int64_t leap_years_up_to(int64_t year) {
  return floor_div(year, 4) - floor_div(year, 100) + floor_div(year, 400);
}

int64_t days_before_year(int64_t year) {
  return (year - EPOCH_YEAR) * 365 + leap_years_up_to(year - 1) - leap_years_up_to(EPOCH_YEAR - 1);
}

int month_of(int64_t year, int year_day) {
  int month = 0;
  while (month < 11 && days_before_month(year, month + 1) <= year_day) month++;
  return month;
}

int weekday_of(int64_t year, int year_day) { return floor_mod(days_before_year(year) + year_day + EPOCH_WEEKDAY, 7); }

const char *expansion_of(char conversion) {
  switch (conversion) {
    case 'c': return "%a %b %e %H:%M:%S %Y";
    case 'D': case 'x': return "%m/%d/%y";
    case 'F': return "%Y-%m-%d";
    case 'r': return "%I:%M:%S %p";
    case 'R': return "%H:%M";
    case 'T': case 'X': return "%H:%M:%S";
    default: return NULL;
  }
}

// Returns NULL, and leaves the date as it was, if the year does not fit in an int.
struct tm *gmtime_r(const time_t *restrict timestamp, struct tm *restrict date) {
  int64_t days = floor_div(*timestamp, DAY_SECONDS);
  int64_t year = EPOCH_YEAR + floor_div(days * 400, DAYS_IN_400_YEARS); // This can be one year off, either way.
  if (days_before_year(year) > days) year--;
  else if (days_before_year(year + 1) <= days) year++;
  if (year > INT_MAX || year - BASE_YEAR < INT_MIN) return NULL;
  int seconds = floor_mod(*timestamp, DAY_SECONDS), year_day = days - days_before_year(year);
  int month = month_of(year, year_day);
  *date = (struct tm){
      .tm_year = year - BASE_YEAR,
      .tm_mon = month,
      .tm_mday = year_day - days_before_month(year, month) + 1,
      .tm_hour = seconds / 3600,
      .tm_min = seconds / 60 % 60,
      .tm_sec = seconds % 60,
      .tm_wday = weekday_of(year, year_day),
      .tm_yday = year_day,
      .tm_zone = "UTC",
  };
  return date;
}

// A field may be outside its range, as in the 32nd of January, and the date is rewritten with each inside it.
// Beyond the calendar this returns -1, and clears `tm_zone` so that strftime refuses the date too.
time_t timegm(struct tm *date) {
  int64_t year = (int64_t)date->tm_year + BASE_YEAR + floor_div(date->tm_mon, 12);
  int64_t days = days_before_year(year) + days_before_month(year, floor_mod(date->tm_mon, 12)) + date->tm_mday - 1;
  time_t timestamp = ((days * 24 + date->tm_hour) * 60 + date->tm_min) * 60 + date->tm_sec;
  if (gmtime_r(&timestamp, date)) return timestamp;
  date->tm_zone = NULL;
  return -1;
}

struct tm *localtime_r(const time_t *restrict timestamp, struct tm *restrict date) { return gmtime_r(timestamp, date); }
time_t mktime(struct tm *date) { return timegm(date); }
