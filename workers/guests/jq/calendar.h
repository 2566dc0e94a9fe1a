// The Gregorian calendar, for the files that take the place of the C library's date functions.
#ifndef SANDPOOL_JQ_CALENDAR_H
#define SANDPOOL_JQ_CALENDAR_H

#include <stdint.h>
#include <time.h>

// A `struct tm` counts years from this one.
enum { BASE_YEAR = 1900 };

// The first three letters of each name are its abbreviation.
extern const char *const WEEKDAY_NAMES[7], *const MONTH_NAMES[12];

// These round down, where C's operators round towards zero. The divisor is positive.
static inline int64_t floor_mod(int64_t number, int divisor) { return (number % divisor + divisor) % divisor; }
static inline int64_t floor_div(int64_t number, int divisor) { return number / divisor - (number % divisor < 0); }

// The days in a year before a month. January is 0, and 12 gives the length of the year.
int days_before_month(int64_t year, int month);
// The days from the start of 1970 to the start of a year.
int64_t days_before_year(int64_t year);
// The month that holds a day of the year, where both count from 0. A day outside the year gets the nearest month.
int month_of(int64_t year, int year_day);
// The day of the week, from 0 for Sunday, of a day of the year.
int weekday_of(int64_t year, int year_day);
// The format that a conversion such as %F or %T stands for in the C locale, or NULL if it is not of that kind.
const char *expansion_of(char conversion);

#endif
