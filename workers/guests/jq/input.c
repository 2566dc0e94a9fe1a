// Reads jq's input, in place of jq's own reader. That one joins its files end to end, so that a `1` at the end of one
// and a `2` at the start of the next make 12. Here a value or a line ends with its file.
#include <string.h>

#include "files/files.h"
#include "glue.h"

// jq reads a line at a time, and a long line in pieces of this many bytes. A filter can tell, from the line number in
// an error and from what is skipped after one, so the input is cut in the same places here.
enum { PIECE_BYTES = 4091, MAX_CHARACTER_BYTES = 4, WINDOW_BYTES = 1 << 16 };

enum { STANDARD_INPUT = 0 };

static struct {
  input_format format;
  jv slurped;
  jv names;
  int opened_count;
  bool has_begun;
  // The rest is about the file or the text that is being read.
  const char *name; // NULL if it is not a file.
  int descriptor;
  bool is_open, has_more; // It has more if some of it has not been fetched yet.
  const char *at, *end;   // What has been fetched, and not yet read.
  jv_parser *parser;
  uint64_t line;
} input;

static char window[WINDOW_BYTES];

static void begin_reading(const char *start, size_t size) {
  if (input.parser) jv_parser_free(input.parser);
  input.parser = input.format.raw ? NULL : jv_parser_new(input.format.parser_flags);
  input.at = start;
  input.end = start + size;
  input.line = 0;
  input.is_open = true;
}

void input_from_files(jv names, input_format format) {
  input.format = format;
  input.names = names;
  input.slurped = !format.slurp ? jv_invalid() : format.raw ? jv_string("") : jv_array();
}

void input_from_string(jv text, input_format format) {
  input_from_files(jv_array(), format);
  begin_reading(jv_string_value(text), jv_string_length_bytes(jv_copy(text))); // The string is kept until the job ends.
}

void input_from_record(const char *text, size_t size, input_format format) {
  if (!jv_is_valid(input.names)) input.names = jv_array();
  jv_free(input.slurped);
  input_from_files(input.names, format);
  size_t mark = format.raw && !format.slurp ? byte_order_mark_length(text, size) : 0;
  input.has_begun = false;
  begin_reading(text + mark, size - mark);
}

// Moves what is unread to the start of the window, and fills the rest.
static void fetch(void) {
  size_t left = input.end - input.at, room = WINDOW_BYTES - left;
  memmove(window, input.at, left);
  int count = fs_read(input.descriptor, window + left, room, AT_POSITION);
  if (count < 0) __builtin_trap(); // Each file was checked before the filter began, and jq cannot change one.
  input.has_more = (size_t)count == room;
  input.at = window;
  input.end = window + left + count;
}

// Returns true, or else an error that says why the file cannot be read.
static jv open_next_file(void) {
  jv name = jv_array_get(jv_copy(input.names), input.opened_count++);
  if (input.name) fs_close(input.descriptor);
  input.name = jv_get_kind(name) == JV_KIND_STRING ? jv_string_value(name) : NULL;
  jv_free(name); // The list still holds it.
  input.descriptor = input.name ? fs_open(AT_FDCWD, input.name, O_RDONLY) : STANDARD_INPUT;
  begin_reading(window, 0);
  fetch();
  size_t size = input.end - input.at;
  // The JSON parser passes over a byte order mark by itself, and -Rs gives a source's exact text.
  if (input.format.raw && (input.name || !input.format.slurp)) input.at += byte_order_mark_length(window, size);
  jv verdict = input.name ? check_encoding(input.name, window, size) : jv_true();
  input.is_open = jv_is_valid(verdict);
  return verdict;
}

// Returns the length of the next piece, which is 0 only at the end. It stays valid until the next call.
static size_t next_piece(const char **piece) {
  if (input.has_more && input.end - input.at < PIECE_BYTES + MAX_CHARACTER_BYTES) fetch();
  size_t left = input.end - input.at;
  size_t length = left < PIECE_BYTES ? left : PIECE_BYTES;
  const char *newline = memchr(input.at, '\n', length);
  if (newline) {
    length = newline + 1 - input.at;
    input.line++;
  } else {
    while (length < left && (input.at[length] & 0xc0) == 0x80) length++; // A character is never split.
  }
  input.has_begun = true;
  *piece = input.at;
  input.at += length;
  return length;
}

// As in the other languages, a line ends at LF or CRLF.
static jv next_line(void) {
  const char *piece;
  size_t length = next_piece(&piece);
  if (!length) return jv_invalid();
  if (piece[length - 1] == '\n') return jv_string_sized(piece, length - 1 - (length > 1 && piece[length - 2] == '\r'));
  jv start = jv_string_sized(piece, length);
  while ((length = next_piece(&piece))) {
    start = jv_string_append_buf(start, piece, length);
    if (piece[length - 1] == '\n') {
      const char *text = jv_string_value(start);
      length = jv_string_length_bytes(jv_copy(start));
      jv line = jv_string_sized(text, length - 1 - (text[length - 2] == '\r'));
      jv_free(start);
      return line;
    }
  }
  return start;
}

static jv next_json(void) {
  for (bool at_end = false; !at_end;) {
    if (jv_parser_remaining(input.parser) == 0) {
      const char *piece;
      size_t length = next_piece(&piece);
      jv_parser_set_buf(input.parser, piece, length, !(at_end = length == 0));
    }
    jv value = jv_parser_next(input.parser);
    if (jv_is_valid(value)) return value;
    if (!jv_invalid_has_msg(jv_copy(value))) continue;
    if (!input.name) return value;
    return jv_invalid_with_msg(jv_string_concat(jv_invalid_get_msg(value), jv_string_fmt(" (in %s)", input.name)));
  }
  return jv_invalid();
}

// Adds the rest of the file to the slurped text, starting on a new line. There is no value until all have been read.
static jv slurp_text(void) {
  const char *piece;
  size_t length = next_piece(&piece), held = jv_string_length_bytes(jv_copy(input.slurped));
  if (length && held && jv_string_value(input.slurped)[held - 1] != '\n') {
    input.slurped = jv_string_append_str(input.slurped, "\n");
  }
  for (; length; length = next_piece(&piece)) input.slurped = jv_string_append_buf(input.slurped, piece, length);
  return jv_invalid();
}

static jv next_of_any_file(void) {
  while (true) {
    if (input.is_open) {
      jv value = input.parser ? next_json() : input.format.slurp ? slurp_text() : next_line();
      if (jv_is_valid(value) || jv_invalid_has_msg(jv_copy(value))) return value;
    }
    if (input.opened_count == jv_array_length(jv_copy(input.names))) return jv_invalid();
    jv verdict = open_next_file();
    if (!jv_is_valid(verdict)) return verdict;
  }
}

jv input_next(void) {
  if (!input.format.slurp) return next_of_any_file();
  if (!jv_is_valid(input.slurped)) return jv_invalid();
  jv value;
  while (jv_is_valid(value = next_of_any_file())) input.slurped = jv_array_append(input.slurped, value);
  if (jv_invalid_has_msg(jv_copy(value))) return value;
  jv all = input.slurped;
  input.slurped = jv_invalid();
  return all;
}

static const char *shown_name(void) { return input.name ? input.name : "<stdin>"; }

jv input_position(void) {
  return input.has_begun ? jv_string_fmt("%s:%llu", shown_name(), input.line) : jv_string("<unknown>");
}

// jq calls these two for `input_filename` and `input_line_number`.
jv jq_util_input_get_current_filename(jq_state *) { return input.has_begun ? jv_string(shown_name()) : jv_invalid(); }
jv jq_util_input_get_current_line(jq_state *) { return jv_number(input.line); }
