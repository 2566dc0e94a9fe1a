// Lets SQLite, which is built here without write-ahead logs, open a database that was saved in WAL mode.
//
// Once its log is empty, such a database differs from any other only in two bytes of its header, which SQLite is shown
// as if they were the usual ones. If the log holds changes, it sees the real bytes and refuses the file.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "posix.h"

enum { VERSIONS_AT = 18, ROLLBACK_VERSION = 1, WAL_VERSION = 2, MAX_DESCRIPTORS = 16384 };
static const char MAGIC[] = "SQLite format 3", LOG_SUFFIX[] = "-wal";

static uint8_t has_log[MAX_DESCRIPTORS / 8]; // One bit for each descriptor.

void look_for_log(int file, const char *path) {
  size_t length = strlen(path);
  char log[length + sizeof LOG_SUFFIX]; // The file has been opened, so its path is short.
  memcpy(log, path, length);
  memcpy(log + length, LOG_SUFFIX, sizeof LOG_SUFFIX);
  struct stat facts;
  bool is_there = !fs_stat(AT_FDCWD, log, &facts) && facts.st_size;
  if (file < MAX_DESCRIPTORS) has_log[file / 8] = (has_log[file / 8] & ~(1 << file % 8)) | is_there << file % 8;
}

int read_database(int file, char *to, size_t count) {
  bool is_at_start = fs_seek(file, 0, SEEK_CUR) == 0;
  int done = fs_read(file, to, count, AT_POSITION);
  if (!is_at_start || done < VERSIONS_AT + 2 || strncmp(to, MAGIC, sizeof MAGIC)) return done;
  if (file >= MAX_DESCRIPTORS || has_log[file / 8] & 1 << file % 8) return done;
  for (char *version = to + VERSIONS_AT; version < to + VERSIONS_AT + 2; version++) {
    if (*version == WAL_VERSION) *version = ROLLBACK_VERSION;
  }
  return done;
}
