// The engine's entry points, and the system calls of its C library.
//
// The build connects each WASI import to the export of the same name here. Any other becomes a trap.
#include <errno.h>
#include <stdlib.h>
#include <sys/uio.h>

#include "host.h"

void __wasm_call_ctors(void);

// Returns how many pages the engine uses once it is ready, which is the size of its image.
EXPORT("setup") size_t setup(size_t initial_pages) {
  io_grow(initial_pages);
  __wasm_call_ctors();
  engine_setup();
  return io_pages();
}

EXPORT("run") void run(void) { engine_run(); }

char *read_part(int part, size_t *size) {
  *size = host_size(part);
  char *data = malloc(*size + 1);
  data[host_read(part, 0, data, *size)] = '\0';
  return data;
}

EXPORT("fd_write") int wasi_fd_write(int descriptor, const struct iovec *pieces, size_t count, size_t *written) {
  if (descriptor != CHANNEL_STDOUT && descriptor != CHANNEL_STDERR) return EBADF;
  *written = 0;
  for (size_t i = 0; i < count; i++) {
    io_write(descriptor, pieces[i].iov_base, pieces[i].iov_len);
    *written += pieces[i].iov_len;
  }
  return 0;
}

// The C library asks these whether a stream is a terminal, and which folders it may open. There are none of either.
EXPORT("fd_fdstat_get") int wasi_fd_fdstat_get(int, void *) { return EBADF; }
EXPORT("fd_prestat_get") int wasi_fd_prestat_get(int, void *) { return EBADF; }

EXPORT("environ_sizes_get") int wasi_environ_sizes_get(size_t *count, size_t *bytes) {
  *count = *bytes = 0;
  return 0;
}

EXPORT("clock_time_get") int wasi_clock_time_get(int clock, int64_t, int64_t *nanoseconds) {
  *nanoseconds = host_now(clock ? MONOTONIC_CLOCK : WALL_CLOCK);
  return 0;
}

EXPORT("random_get") int wasi_random_get(void *to, size_t count) {
  host_random(to, count);
  return 0;
}

EXPORT("proc_exit") void wasi_proc_exit(int status) { io_exit(status); }
