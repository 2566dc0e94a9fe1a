// Reads jq's input from the job, in place of jq's own reader, which works on files.
#include <string.h>

#include "glue.h"

// jq reads a line at a time, and a long line in pieces of this many bytes. A filter can tell, from the line number in
// an error and from what is skipped after one, so the input is cut in the same places here.
enum { PIECE_BYTES = 4091, MAX_CHARACTER_BYTES = 4, WINDOW_BYTES = 1 << 16 };

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

static struct {
  input_format format;
  jv_parser *parser;
  jv slurped;
  const char *at, *end; // What has been fetched, and not yet read.
  int part;
  size_t fetched, size; // How much of the part has been fetched, and its whole size.
  size_t line;
  bool has_begun;
} input;

static char window[WINDOW_BYTES];

static void set_format(input_format format) {
  input.format = format;
  input.parser = format.raw ? NULL : jv_parser_new(format.parser_flags);
  input.slurped = !format.slurp ? jv_invalid() : format.raw ? jv_string("") : jv_array();
}

void input_from_part(int part, input_format format) {
  input.part = part;
  input.size = host_size(part);
  input.at = input.end = window;
  set_format(format);
}

void input_from_string(jv text, input_format format) {
  input.at = jv_string_value(text); // The string is kept until the job ends.
  input.end = input.at + jv_string_length_bytes(jv_copy(text));
  set_format(format);
}

// Returns the length of the next piece, which is 0 only at the end. It stays valid until the next call.
static size_t next_piece(const char **piece) {
  size_t left = input.end - input.at;
  if (left < PIECE_BYTES + MAX_CHARACTER_BYTES && input.fetched < input.size) {
    memmove(window, input.at, left);
    size_t count = host_read(input.part, input.fetched, window + left, WINDOW_BYTES - left);
    input.fetched += count;
    input.at = window;
    input.end = window + (left += count);
  }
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

// As in the other languages, a line ends at LF or CRLF, and the first has no byte order mark.
static jv next_line(void) {
  bool is_first = !input.has_begun;
  const char *piece;
  size_t length = next_piece(&piece);
  if (is_first && length >= 3 && !memcmp(piece, BYTE_ORDER_MARK, 3)) {
    piece += 3;
    length -= 3;
  }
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
    if (jv_is_valid(value) || jv_invalid_has_msg(jv_copy(value))) return value;
  }
  return jv_invalid();
}

jv input_next(void) {
  if (!input.format.slurp) return input.parser ? next_json() : next_line();
  if (!jv_is_valid(input.slurped)) return jv_invalid();
  if (input.parser) {
    jv value;
    while (jv_is_valid(value = next_json())) input.slurped = jv_array_append(input.slurped, value);
    if (jv_invalid_has_msg(jv_copy(value))) return value;
  } else {
    const char *piece;
    for (size_t length; (length = next_piece(&piece));) input.slurped = jv_string_append_buf(input.slurped, piece, length);
  }
  jv all = input.slurped;
  input.slurped = jv_invalid();
  return all;
}

jv input_position(void) { return input.has_begun ? jv_string_fmt("<stdin>:%zu", input.line) : jv_string("<unknown>"); }

// jq calls these two for `input_filename` and `input_line_number`.
jv jq_util_input_get_current_filename(jq_state *) { return input.has_begun ? jv_string("<stdin>") : jv_invalid(); }
jv jq_util_input_get_current_line(jq_state *) { return jv_number(input.line); }
