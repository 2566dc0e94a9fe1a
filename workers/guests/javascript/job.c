// The prelude's way to the job: its parts, its output, its tools, its clock and its random numbers.
#include <stdlib.h>
#include <string.h>

#include "glue.h"

enum { TOOL_CALL = 0 }; // The prelude writes a tool call as if this were one more channel.

// When the job started, in seconds on the monotonic clock.
IMPORT("io", "started") double io_started(void);

// Half of a surrogate pair comes from QuickJS as three bytes that are not UTF-8. They become U+FFFD, which takes three.
static void replace_lone_surrogates(char *text, size_t size) {
  for (char *at = text; (at = memchr(at, 0xed, text + size - at)); at += 3) {
    if ((unsigned char)at[1] >= 0xa0) memcpy(at, "\uFFFD", 3);
  }
}

// put(channel, text) writes the text, and then a newline if there is a third argument.
NATIVE(put) {
  size_t size;
  int channel = JS_VALUE_GET_INT(argv[0]);
  const char *text = JS_ToCStringLen(context, &size, argv[1]);
  if (!text) return JS_EXCEPTION;
  replace_lone_surrogates((char *)text, size); // Only ASCII shares its bytes with the string, and that has none.
  if (channel == TOOL_CALL) host_call(text, size);
  else io_write(channel, text, size);
  if (argc > 2) io_write(channel, "\n", 1);
  JS_FreeCString(context, text);
  return JS_UNDEFINED;
}

// get(part) returns one part of the job as a string.
NATIVE(get) {
  size_t size;
  char *bytes = read_part(JS_VALUE_GET_INT(argv[0]), &size);
  if (!bytes) return JS_ThrowOutOfMemory(context);
  JSValue text = JS_NewStringLen(context, bytes, size);
  free(bytes);
  return text;
}

// wait(milliseconds) returns true if tools have replied, and false if the time passed first.
NATIVE(wait) {
  double milliseconds;
  if (JS_ToFloat64(context, &milliseconds, argv[0])) return JS_EXCEPTION;
  return JS_NewBool(context, host_wait(milliseconds));
}

// clock() returns the milliseconds since the job started.
NATIVE(clock) { return JS_NewFloat64(context, host_now(MONOTONIC_CLOCK) / 1e6 - io_started() * 1e3); }

// uniform() is Math.random, by SplitMix64. QuickJS seeds its own in the setup, so that would repeat in every job. This
// state is zero in the image, and each job seeds it at first use.
NATIVE(uniform) {
  static uint64_t state;
  if (!state) host_random(&state, sizeof state);
  uint64_t bits = state += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return JS_NewFloat64(context, ((bits ^ bits >> 31) >> 11) * 0x1p-53);
}
