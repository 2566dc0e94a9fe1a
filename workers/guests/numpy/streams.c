// Streams on the script's own files, for `ndarray.tofile` and `numpy.fromfile`, and so for `numpy.save` and `load`.
// libc's would ask WASI, which is a trap. The build gives these calls of read, write and lseek to guests/python/posix.c.
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

static ssize_t read_from(void *file, char *to, size_t count) { return read((intptr_t)file, to, count); }

static ssize_t write_to(void *file, const char *from, size_t count) { return write((intptr_t)file, from, count); }

static int seek_in(void *file, off_t *offset, int whence) {
  *offset = lseek((intptr_t)file, *offset, whence);
  return *offset < 0 ? -1 : 0;
}

// Closing the stream leaves the descriptor open, since it belongs to a Python file.
FILE *fdopen(int file, const char *mode) {
  return fopencookie((void *)(intptr_t)file, mode, (cookie_io_functions_t){read_from, write_to, seek_in, NULL});
}
