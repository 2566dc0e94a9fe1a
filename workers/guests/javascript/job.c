// The prelude's way to the job: its parts, its output, its tools, its clock, its random numbers and its end.
#include <string.h>

#include "glue.h"
#include "libc/bytes.h"

enum { TOOL_CALL = 0 }; // The prelude writes a tool call as if this were one more channel.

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
  // These bytes are a copy, or else those of an ASCII string, which is as it was again by the end.
  char *text = (char *)JS_ToCStringLen(context, &size, argv[1]);
  if (!text) return JS_EXCEPTION;
  size_t ascii = count_ascii(text, size);
  replace_lone_surrogates(text + ascii, size - ascii);
  text[size] = '\n'; // In place of the final zero, so that a line takes one write.
  if (channel == TOOL_CALL) host_call(text, size);
  else io_write(channel, text, size + (argc > 2));
  text[size] = '\0';
  JS_FreeCString(context, text);
  return JS_UNDEFINED;
}

// get(part) returns one part of the job as a string.
NATIVE(get) {
  // A call of the host costs more than a small part does, so such a part is read without first asking for its size.
  char start[4096], *bytes;
  int part = JS_VALUE_GET_INT(argv[0]);
  size_t size = host_read(part, 0, start, sizeof start);
  if (size < sizeof start) return JS_NewStringLen(context, start, size);
  JSValue latin1 = JS_NewStringToFill(context, size = host_size(part), &bytes);
  if (JS_IsException(latin1)) return latin1;
  host_read(part, 0, bytes, size);
  if (count_ascii(bytes, size) == size) return latin1;
  JSValue decoded = JS_NewStringLen(context, bytes, size);
  JS_FreeValue(context, latin1);
  return decoded;
}

// wait(milliseconds) returns true if tools have replied, and false if the time passed first.
NATIVE(wait) {
  double milliseconds;
  if (JS_ToFloat64(context, &milliseconds, argv[0])) return JS_EXCEPTION;
  return JS_NewBool(context, host_wait(milliseconds));
}

// clock() returns the milliseconds since the job started.
NATIVE(clock) { return JS_NewFloat64(context, host_now(MONOTONIC_CLOCK) / 1e6 - io_started() * 1e3); }

static uint64_t random_state;

void forget_random_seed(void) { random_state = 0; }

// uniform() is Math.random, by SplitMix64. QuickJS seeds its own in the setup, so that would repeat in every job. This
// state is zero in the image, and each job seeds it at first use.
NATIVE(uniform) {
  if (!random_state) host_random(&random_state, sizeof random_state);
  uint64_t bits = random_state += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return JS_NewFloat64(context, ((bits ^ bits >> 31) >> 11) * 0x1p-53);
}

// fillRandom(bytes) fills a Uint8Array from the host. It keeps no state, so no two jobs can share any.
NATIVE(fillRandom) {
  enum { PIECE_BYTES = 1 << 16 }; // This bounds what the worker holds for one call.
  size_t size;
  uint8_t *bytes = JS_GetUint8Array(context, &size, argv[0]);
  if (!bytes) return JS_EXCEPTION;
  for (size_t at = 0; at < size; at += PIECE_BYTES) host_random(bytes + at, size - at < PIECE_BYTES ? size - at : PIECE_BYTES);
  return JS_UNDEFINED;
}

// exitJob(status) ends the job by a trap, which no script can catch.
NATIVE(exitJob) { io_exit(JS_VALUE_GET_INT(argv[0])); }

// memoryInUse() gives [the size of the job's memory, how much of that the engine has allocated].
NATIVE(memoryInUse) {
  JSMemoryUsage usage;
  JS_ComputeMemoryUsage(JS_GetRuntime(context), &usage);
  JSValue sizes[] = {JS_NewInt64(context, (int64_t)io_pages() * WASM_PAGE), JS_NewInt64(context, usage.malloc_size)};
  return JS_NewArrayFrom(context, 2, sizes);
}
