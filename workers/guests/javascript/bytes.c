// The parts of Node's Buffer that would be slow in JavaScript: its simpler encodings, and comparing and searching.
#include <string.h>

#include "glue.h"

// Declares `name` and `name_size` as the contents of a Uint8Array.
#define BYTES(name, value) \
  size_t name##_size; \
  const uint8_t *name = JS_GetUint8Array(context, &name##_size, value); \
  if (!name) return JS_EXCEPTION

// decodeLatin1(bytes, mask): a string with a character for each byte, of which only the bits in the mask count.
NATIVE(decodeLatin1) {
  BYTES(bytes, argv[0]);
  if (!bytes_size) return JS_NewString(context, "");
  char *characters;
  uint8_t mask = JS_VALUE_GET_INT(argv[1]);
  JSValue text = JS_NewStringToFill(context, bytes_size, &characters);
  if (JS_IsException(text)) return text;
  for (size_t at = 0; at < bytes_size; at++) characters[at] = bytes[at] & mask;
  return text;
}

// decodeUtf16(bytes): a string with a code unit for each two bytes, of which the low one is first.
NATIVE(decodeUtf16) {
  BYTES(bytes, argv[0]);
  return JS_NewStringUTF16(context, (const uint16_t *)bytes, bytes_size / 2);
}

// encodeUtf16(text): the reverse.
NATIVE(encodeUtf16) {
  size_t count;
  const uint16_t *units = JS_ToCStringLenUTF16(context, &count, argv[0]);
  if (!units) return JS_EXCEPTION;
  JSValue bytes = JS_NewUint8ArrayCopy(context, (const uint8_t *)units, count * 2);
  JS_FreeCStringUTF16(context, units);
  return bytes;
}

// compareBytes(first, second) gives -1, 0 or 1.
NATIVE(compareBytes) {
  BYTES(first, argv[0]);
  BYTES(second, argv[1]);
  int order = memcmp(first, second, first_size < second_size ? first_size : second_size);
  return JS_NewInt32(context, order ? (order > 0) - (order < 0) : (first_size > second_size) - (first_size < second_size));
}

// findBytes(haystack, needle, start) gives the needle's first place at or after the start, or else -1.
NATIVE(findBytes) {
  uint64_t start;
  if (JS_ToIndex(context, &start, argv[2])) return JS_EXCEPTION;
  BYTES(haystack, argv[0]);
  BYTES(needle, argv[1]);
  if (start > haystack_size) start = haystack_size;
  const uint8_t *found = memmem(haystack + start, haystack_size - start, needle, needle_size);
  return JS_NewInt32(context, found ? found - haystack : -1);
}
