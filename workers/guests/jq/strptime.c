// Parses a date as glibc does in the C locale. musl's strptime accepts less, and fills in fewer fields.
//
// A field that the text neither gives nor implies is left as it was, which is how jq tells that it is missing.
// A day that falls outside its year becomes a day of January or December past that month's ends, which `mktime` then
// reads correctly. glibc gives a wrong month there.
#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include "calendar.h"

typedef struct {
  const char *at; // The text that is left.
  struct tm *date;
  // What has been read. The fields depend on each other, so they are settled only once the whole format is matched.
  bool has_year, has_month, has_day, has_weekday, has_year_day, has_century, has_week;
  bool year_is_short, hour_is_of_twelve, is_afternoon, weeks_start_on_sunday;
  int century, week;
} parser;

static bool at_digit(const parser *p) { return isdigit((unsigned char)*p->at); }

static void skip_spaces(parser *p) {
  while (isspace((unsigned char)*p->at)) p->at++;
}

static bool skip_word(parser *p, const char *word, size_t length) {
  if (strncasecmp(p->at, word, length)) return false;
  p->at += length;
  return true;
}

// Reads a number of no more digits than `max` has. It stops early if any further digit would take it past `max`.
static bool read_number(parser *p, int min, int max, int *number) {
  skip_spaces(p);
  if (!at_digit(p)) return false;
  *number = 0;
  for (int places = max; places && at_digit(p) && *number * 10 <= max; places /= 10) {
    *number = *number * 10 + (*p->at++ - '0');
  }
  return min <= *number && *number <= max;
}

// Reads a number into a field that counts from `origin`.
static bool read_from_origin(parser *p, int min, int max, int origin, int *field) {
  if (!read_number(p, min, max, field)) return false;
  *field -= origin;
  return true;
}

static bool read_name(parser *p, const char *const names[], int count, int *index) {
  for (*index = 0; *index < count; ++*index) {
    if (skip_word(p, names[*index], strlen(names[*index])) || skip_word(p, names[*index], 3)) return true;
  }
  return false;
}

static bool read_timestamp(parser *p) {
  if (!at_digit(p)) return false;
  time_t timestamp = 0;
  while (at_digit(p)) {
    if (timestamp >= INT64_MAX / 10) return false;
    timestamp = timestamp * 10 + (*p->at++ - '0');
  }
  return gmtime_r(&timestamp, p->date);
}

// Accepts Z, +hh, +hhmm and +hh:mm. The offset is not kept, because jq's dates have no place for it.
static bool skip_offset(parser *p) {
  skip_spaces(p);
  char sign = *p->at;
  if (sign != 'Z' && sign != '+' && sign != '-') return false;
  p->at++;
  if (sign == 'Z') return true;
  if (strspn(p->at, "0123456789") < 2) return false;
  p->at += 2;
  if (*p->at == ':' && isdigit((unsigned char)p->at[1])) p->at++;
  if (!at_digit(p)) return true;
  if (*p->at++ > '5' || !at_digit(p)) return false;
  p->at++;
  return true;
}

static bool match(parser *p, const char *format);

static bool convert(parser *p, char conversion) {
  struct tm *date = p->date;
  int unused;
  switch (conversion) {
    case 'a': case 'A': return p->has_weekday = read_name(p, WEEKDAY_NAMES, 7, &date->tm_wday);
    case 'b': case 'B': case 'h': return p->has_month = read_name(p, MONTH_NAMES, 12, &date->tm_mon);
    case 'C': return p->has_century = read_number(p, 0, 99, &p->century);
    case 'd': case 'e': return p->has_day = read_number(p, 1, 31, &date->tm_mday);
    case 'g': return read_number(p, 0, 99, &unused);
    case 'G':
      if (!at_digit(p)) return false;
      while (at_digit(p)) p->at++;
      return true;
    case 'H': case 'k':
      p->hour_is_of_twelve = false;
      return read_number(p, 0, 23, &date->tm_hour);
    case 'I': case 'l':
      p->hour_is_of_twelve = read_number(p, 1, 12, &date->tm_hour);
      date->tm_hour %= 12;
      return p->hour_is_of_twelve;
    case 'j': return p->has_year_day = read_from_origin(p, 1, 366, 1, &date->tm_yday);
    case 'm': return p->has_month = read_from_origin(p, 1, 12, 1, &date->tm_mon);
    case 'M': return read_number(p, 0, 59, &date->tm_min);
    case 'n': case 't':
      skip_spaces(p);
      return true;
    case 'p': return (p->is_afternoon = skip_word(p, "PM", 2)) || skip_word(p, "AM", 2);
    case 's': return read_timestamp(p);
    case 'S': return read_number(p, 0, 61, &date->tm_sec);
    case 'u':
      p->has_weekday = read_number(p, 1, 7, &date->tm_wday);
      date->tm_wday %= 7;
      return p->has_weekday;
    case 'U': case 'W':
      p->weeks_start_on_sunday |= conversion == 'U';
      return p->has_week = read_number(p, 0, 53, &p->week);
    case 'V': return read_number(p, 0, 53, &unused);
    case 'w': return p->has_weekday = read_number(p, 0, 6, &date->tm_wday);
    case 'y':
      p->has_year = p->year_is_short = read_number(p, 0, 99, &date->tm_year);
      if (date->tm_year < 69) date->tm_year += 100; // POSIX puts a two-digit year between 1969 and 2068.
      return p->has_year;
    case 'Y':
      p->year_is_short = false;
      return p->has_year = read_from_origin(p, 0, 9999, BASE_YEAR, &date->tm_year);
    case 'z': return skip_offset(p);
    case 'Z': // Any word is taken for a zone's name, and changes nothing.
      skip_spaces(p);
      while (*p->at && !isspace((unsigned char)*p->at)) p->at++;
      return true;
    case '%': return skip_word(p, "%", 1);
    default: return expansion_of(conversion) && match(p, expansion_of(conversion));
  }
}

static bool match(parser *p, const char *format) {
  for (; *format; format++) {
    if (isspace((unsigned char)*format)) {
      skip_spaces(p);
    } else if (*format != '%') {
      if (*p->at++ != *format) return false;
    } else {
      // strftime's flags, widths and modifiers are allowed, so that one format can serve both. They change nothing.
      format += 1 + strspn(format + 1, "_-0^#");
      format += strspn(format, "0123456789");
      if (*format == 'E' || *format == 'O') {
        const char *allowed = *format++ == 'E' ? "cCxXY" : "bBdehHImMSUVwWy";
        if (!strchr(allowed, *format)) return false;
      }
      if (!convert(p, *format)) return false;
    }
  }
  return true;
}

// Sets whichever of the month and its day the text did not give, from the day of the year.
static void fill_in_month_and_day(parser *p, int64_t year) {
  int month = month_of(year, p->date->tm_yday);
  if (!p->has_month) p->date->tm_mon = month;
  if (!p->has_day) p->date->tm_mday = p->date->tm_yday - days_before_month(year, month) + 1;
}

static void fill_in_implied_fields(parser *p) {
  struct tm *date = p->date;
  if (p->hour_is_of_twelve && p->is_afternoon) date->tm_hour += 12;
  if (p->has_century) date->tm_year = p->century * 100 + (p->year_is_short ? date->tm_year % 100 : 0) - BASE_YEAR;
  int64_t year = (int64_t)date->tm_year + BASE_YEAR;
  if (p->has_year || p->has_century || p->has_month || p->has_day) {
    if (p->has_year_day && !p->has_weekday) fill_in_month_and_day(p, year);
    int year_day = days_before_month(year, date->tm_mon) + date->tm_mday - 1;
    if (!p->has_weekday) date->tm_wday = weekday_of(year, year_day);
    if (!p->has_year_day) date->tm_yday = year_day;
  }
  if (p->has_week && p->has_weekday) {
    // Week 1 begins on the year's first Sunday or Monday, and the days before that are in week 0.
    int first_weekday = p->weeks_start_on_sunday ? 0 : 1;
    int week_one = floor_mod(first_weekday - weekday_of(year, 0), 7);
    if (!p->has_year_day) date->tm_yday = week_one + (p->week - 1) * 7 + floor_mod(date->tm_wday - first_weekday, 7);
    fill_in_month_and_day(p, year);
  }
}

char *strptime(const char *restrict text, const char *restrict format, struct tm *restrict date) {
  parser p = {.at = text, .date = date};
  if (!match(&p, format)) return NULL;
  fill_in_implied_fields(&p);
  return (char *)p.at;
}
