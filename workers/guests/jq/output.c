// Buffers jq's output, which comes a few bytes at a time. It does less for each write than the C library's streams do.
#include <string.h>

#include "glue.h"

static struct {
  FILE *stream;
  size_t count;
  char bytes[4000];
} pending;

void output_flush(void) {
  if (pending.count) io_write(pending.stream == stderr ? CHANNEL_STDERR : CHANNEL_STDOUT, pending.bytes, pending.count);
  pending.count = 0;
}

void output_write(FILE *stream, const char *bytes, size_t count) {
  if (stream != pending.stream || count > sizeof pending.bytes - pending.count) {
    output_flush();
    pending.stream = stream;
    if (count > sizeof pending.bytes) {
      io_write(stream == stderr ? CHANNEL_STDERR : CHANNEL_STDOUT, bytes, count);
      return;
    }
  }
  copy_bytes(pending.bytes + pending.count, bytes, count);
  pending.count += count;
}
