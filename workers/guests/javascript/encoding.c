// UTF-8 for TextEncoder and TextDecoder, by the rules of the Encoding Standard. The engine's own conversions differ:
// they let surrogates through, and replace invalid bytes with another number of U+FFFD.
#include <string.h>

#include "glue.h"
#include "libc/bytes.h"

static const uint8_t REPLACEMENT[] = {0xef, 0xbf, 0xbd};

typedef struct {
  size_t length; // Of an invalid sequence, this is the part that one U+FFFD replaces.
  enum { VALID, INVALID, UNFINISHED } state;
} Sequence;

// Measures the sequence at the start of these bytes, of which there is at least one.
static Sequence first_sequence(const uint8_t *bytes, size_t count) {
  uint8_t lead = bytes[0];
  if (lead < 0x80) return (Sequence){1, VALID};
  if (lead < 0xc2 || lead > 0xf4) return (Sequence){1, INVALID};
  size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  // The range of the second byte rules out overlong forms, surrogates, and code points past U+10FFFF.
  uint8_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  for (size_t at = 1; at < length; at++) {
    if (at == count) return (Sequence){at, UNFINISHED};
    if (bytes[at] < low || bytes[at] > high) return (Sequence){at, INVALID};
    low = 0x80;
    high = 0xbf;
  }
  return (Sequence){length, VALID};
}

static size_t count_invalid_sequences(const uint8_t *bytes, size_t count) {
  size_t invalid = 0;
  for (size_t at = 0; (at += count_ascii((const char *)bytes + at, count - at)) < count;) {
    Sequence sequence = first_sequence(bytes + at, count - at);
    invalid += sequence.state != VALID;
    at += sequence.length;
  }
  return invalid;
}

// Copies the bytes with U+FFFD in place of each invalid sequence, and returns the length of the copy.
static size_t copy_with_replacements(char *to, const uint8_t *bytes, size_t count) {
  size_t written = 0;
  for (size_t at = 0; at < count;) {
    Sequence sequence = first_sequence(bytes + at, count - at);
    size_t length = sequence.state == VALID ? sequence.length : sizeof REPLACEMENT;
    memcpy(to + written, sequence.state == VALID ? bytes + at : REPLACEMENT, length);
    written += length;
    at += sequence.length;
  }
  return written;
}

// decodeUtf8(bytes, fatal): the text of a Uint8Array. If `fatal` is true, an invalid sequence throws.
NATIVE(decodeUtf8) {
  size_t count;
  const uint8_t *bytes = JS_GetUint8Array(context, &count, argv[0]);
  if (!bytes) return JS_EXCEPTION;
  if (count && count_ascii((const char *)bytes, count) == count) {
    char *characters;
    JSValue ascii = JS_NewStringToFill(context, count, &characters);
    if (!JS_IsException(ascii)) copy_bytes(characters, bytes, count);
    return ascii;
  }
  size_t invalid = count_invalid_sequences(bytes, count);
  if (!invalid) return JS_NewStringLen(context, (const char *)bytes, count);
  if (JS_ToBool(context, argv[1])) {
    return JS_ThrowTypeError(context, "The encoded data was not valid for encoding utf-8");
  }
  // A replacement is at most two bytes longer than what it replaces.
  if (invalid > (SIZE_MAX - count) / 2) return JS_ThrowOutOfMemory(context);
  char *valid = js_malloc(context, count + 2 * invalid);
  if (!valid) return JS_EXCEPTION;
  JSValue text = JS_NewStringLen(context, valid, copy_with_replacements(valid, bytes, count));
  js_free(context, valid);
  return text;
}

// unfinishedUtf8(bytes): how many bytes at the end of a Uint8Array start a character that more bytes could finish.
NATIVE(unfinishedUtf8) {
  size_t count;
  const uint8_t *bytes = JS_GetUint8Array(context, &count, argv[0]);
  if (!bytes) return JS_EXCEPTION;
  for (size_t tail = 1; tail <= 3 && tail <= count; tail++) {
    if (first_sequence(bytes + count - tail, tail).state == UNFINISHED) return JS_NewInt32(context, tail);
  }
  return JS_NewInt32(context, 0);
}

// encodeUtf8(text): a Uint8Array of a string, which must have no lone surrogate.
NATIVE(encodeUtf8) {
  size_t count;
  const char *text = JS_ToCStringLen(context, &count, argv[0]);
  if (!text) return JS_EXCEPTION;
  JSValue bytes = JS_NewUint8ArrayCopy(context, (const uint8_t *)text, count);
  JS_FreeCString(context, text);
  return bytes;
}
