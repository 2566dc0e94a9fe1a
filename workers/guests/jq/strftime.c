// Formats a date with glibc's conversions, flags and widths, in the C locale. musl's strftime lacks many of them.
//
// It differs from glibc on purpose in three ways, which scripts rely on: a year is padded to four digits, so that
// `todate` always gives ISO 8601; the zone is called UTC, and never GMT; and POSIX's `+` flag works on years.
#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "calendar.h"

enum { MAX_WIDTH = 100000000 };

typedef enum { AS_IS, UPPER, LOWER } letter_case;

// `length` counts what did not fit too, up to `size`, which means that the text is too long.
typedef struct {
  char *bytes;
  size_t length, size;
} buffer;

// What stands between a percent sign and its conversion.
typedef struct {
  char padding; // The last of the flags _ - 0 and +, if any.
  bool upper, swap_case;
  size_t width;
  char modifier; // E or O, if any.
} style;

static void put(buffer *out, char byte) {
  if (out->length < out->size) out->bytes[out->length++] = byte;
}

static void pad(buffer *out, char byte, size_t length, size_t width) {
  for (; length < width && out->length < out->size; length++) put(out, byte);
}

static void put_text(buffer *out, style how, const char *text, size_t length, letter_case letters) {
  if (letters == AS_IS && how.upper) letters = UPPER;
  pad(out, how.padding == '0' ? '0' : ' ', length, how.width);
  for (size_t i = 0; i < length; i++) {
    unsigned char byte = text[i];
    put(out, letters == UPPER ? toupper(byte) : letters == LOWER ? tolower(byte) : byte);
  }
}

// Writes a number, which is padded with `usual_padding` to `usual_width` unless the style says otherwise.
static void put_number(buffer *out, style how, int64_t number, size_t usual_width, char usual_padding) {
  char digits[20], *end = digits + sizeof digits, *first = end;
  uint64_t left = number < 0 ? -number : number;
  do *--first = '0' + left % 10;
  while (left /= 10);
  char padding = how.padding ? how.padding : usual_padding;
  size_t width = padding == '-' || how.width > usual_width ? how.width : usual_width;
  bool has_sign = number < 0 || (padding == '+' && (width > usual_width || (size_t)(end - first) > usual_width));
  bool with_zeros = padding == '0' || padding == '+';
  if (!with_zeros) pad(out, ' ', end - first + has_sign, width);
  if (has_sign) put(out, number < 0 ? '-' : '+');
  if (with_zeros) pad(out, '0', end - first + has_sign, width);
  while (first < end) put(out, *first++);
}

static void put_name(buffer *out, style how, const char *name, bool whole) {
  put_text(out, how, name, whole ? strlen(name) : 3, how.swap_case ? UPPER : AS_IS);
}

// Returns the ISO 8601 week, and sets the year that it belongs to. Both are those of the week's Thursday.
static int iso_week(const struct tm *date, int64_t *year) {
  int thursday = date->tm_yday - (date->tm_wday + 6) % 7 + 3;
  if (thursday < 0) thursday += days_before_month(--*year, 12);
  else if (thursday >= days_before_month(*year, 12)) thursday -= days_before_month((*year)++, 12);
  return thursday / 7 + 1;
}

// A modifier changes nothing in the C locale, but each is allowed only before some conversions.
static bool is_allowed(style how, char conversion) {
  if (!conversion || (how.padding == '+' && !strchr("CFGY", conversion))) return false;
  const char *allowed = how.modifier == 'E' ? "cCnpPrRstTuxXyYzZ%" : "bBCdegGhHIjklmMnpPrRsStTuUVwWyzZ%";
  return !how.modifier || strchr(allowed, conversion);
}

// Returns false, and writes nothing, if there is no such conversion.
static bool convert(buffer *out, style how, char conversion, const struct tm *date) {
  int64_t year = (int64_t)date->tm_year + BASE_YEAR;
  int clock_hour = (date->tm_hour + 11) % 12 + 1, days_since_monday = (date->tm_wday + 6) % 7;
  if (conversion == 'G' || conversion == 'g') iso_week(date, &year);
  switch (conversion) {
    case 'a': case 'A': put_name(out, how, WEEKDAY_NAMES[date->tm_wday], conversion == 'A'); break;
    case 'b': case 'B': case 'h': put_name(out, how, MONTH_NAMES[date->tm_mon], conversion == 'B'); break;
    case 'C': put_number(out, how, floor_div(year, 100), 2, '0'); break;
    case 'd': put_number(out, how, date->tm_mday, 2, '0'); break;
    case 'e': put_number(out, how, date->tm_mday, 2, '_'); break;
    case 'g': case 'y': put_number(out, how, floor_mod(year, 100), 2, '0'); break;
    case 'G': case 'Y': put_number(out, how, year, 4, '0'); break;
    case 'H': put_number(out, how, date->tm_hour, 2, '0'); break;
    case 'I': put_number(out, how, clock_hour, 2, '0'); break;
    case 'j': put_number(out, how, date->tm_yday + 1, 3, '0'); break;
    case 'k': put_number(out, how, date->tm_hour, 2, '_'); break;
    case 'l': put_number(out, how, clock_hour, 2, '_'); break;
    case 'm': put_number(out, how, date->tm_mon + 1, 2, '0'); break;
    case 'M': put_number(out, how, date->tm_min, 2, '0'); break;
    case 'n': put_text(out, how, "\n", 1, AS_IS); break;
    case 'p': case 'P':
      put_text(out, how, date->tm_hour < 12 ? "AM" : "PM", 2, conversion == 'P' || how.swap_case ? LOWER : AS_IS);
      break;
    case 's': put_number(out, how, timegm((struct tm[]){*date}), 1, '_'); break;
    case 'S': put_number(out, how, date->tm_sec, 2, '0'); break;
    case 't': put_text(out, how, "\t", 1, AS_IS); break;
    case 'u': put_number(out, how, days_since_monday + 1, 1, '0'); break;
    case 'U': put_number(out, how, (date->tm_yday + 7 - date->tm_wday) / 7, 2, '0'); break;
    case 'V': put_number(out, how, iso_week(date, &year), 2, '0'); break;
    case 'w': put_number(out, how, date->tm_wday, 1, '0'); break;
    case 'W': put_number(out, how, (date->tm_yday + 7 - days_since_monday) / 7, 2, '0'); break;
    case 'z': // glibc pads the sign and the digits each to the whole width.
      put_text(out, how, "+", 1, AS_IS);
      put_number(out, how, 0, 4, '0');
      break;
    case 'Z': put_text(out, how, date->tm_zone, strlen(date->tm_zone), how.swap_case ? LOWER : AS_IS); break;
    case '%': put_text(out, how, "%", 1, AS_IS); break;
    default: {
      const char *expansion = expansion_of(conversion);
      if (!expansion) return false;
      if (how.padding == '+') { // The conversion is %F, whose flag and width then go to its year.
        put_number(out, (style){.padding = '+', .width = how.width > 6 ? how.width - 6 : 0}, year, 4, '0');
        how = (style){0};
        expansion = "-%m-%d";
      }
      char text[48];
      put_text(out, how, text, strftime(text, sizeof text, expansion, date), AS_IS);
    }
  }
  return true;
}

// Reads what follows a percent sign, and returns where the conversion is.
static const char *read_style(const char *at, style *how) {
  for (; *at && strchr("_-0+^#", *at); at++) {
    if (*at == '^') how->upper = true;
    else if (*at == '#') how->swap_case = true;
    else how->padding = *at;
  }
  for (; isdigit((unsigned char)*at); at++) {
    how->width = how->width < MAX_WIDTH ? how->width * 10 + (*at - '0') : how->width;
  }
  if (*at == 'E' || *at == 'O') how->modifier = *at++;
  return at;
}

// jq always passes the date through timegm first. So each field is inside its range, or else `tm_zone` is NULL.
size_t strftime(char *restrict text, size_t size, const char *restrict format, const struct tm *restrict date) {
  if (!date->tm_zone) return 0;
  buffer out = {text, 0, size};
  for (const char *at = format; *at;) {
    if (*at != '%') {
      put(&out, *at++);
      continue;
    }
    style how = {0};
    const char *start = at;
    char conversion = *(at = read_style(at + 1, &how));
    if (conversion) at++;
    if (!is_allowed(how, conversion) || !convert(&out, how, conversion, date)) {
      put_text(&out, how, start, at - start, AS_IS); // What is not understood is copied.
    }
  }
  if (out.length == size) return 0;
  text[out.length] = '\0';
  return out.length;
}
