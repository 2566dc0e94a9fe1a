// A script's private file system. It lives in the engine's own memory, and all three engines use it.
//
//   /sandbox  the working folder, which starts with the job's files. What the script leaves here is returned.
//   /tmp      scratch space
//   /dev      null, stdin, stdout and stderr
//
// The owner's packages are in other folders. Only the first two can be changed, and there are no links.
//
// The functions mean what their POSIX namesakes do, but return a failure as a negative errno. A `folder` is the
// descriptor that a relative path starts from, or AT_FDCWD. When memory runs out, the job ends.
#ifndef SANDPOOL_FILES_H
#define SANDPOOL_FILES_H

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "host.h"

#define WORKING_FOLDER "/sandbox"
#define AT_POSITION (-1) // As an offset, this means the descriptor's own position, which then moves.

int fs_open(int folder, const char *path, int flags);
int fs_close(int descriptor);
int fs_flags(int descriptor);
int fs_read(int descriptor, void *to, size_t count, int64_t offset);
int fs_write(int descriptor, const void *from, size_t count, int64_t offset);
int64_t fs_seek(int descriptor, int64_t offset, int whence);
int fs_truncate(int descriptor, int64_t size);

// With a NULL path, these two are about the descriptor `folder` itself, which may be a file's.
int fs_stat(int folder, const char *path, struct stat *facts);
int fs_set_modified(int folder, const char *path, int64_t nanoseconds);

int fs_mkdir(int folder, const char *path);
int fs_remove(int folder, const char *path, bool is_folder);
int fs_rename(int folder, const char *path, int new_folder, const char *new_path);
int fs_chdir(const char *path);
int fs_getcwd(char *to, size_t room);

// Sets `names` to new memory that holds a folder's names, oldest first. Each ends with a zero byte, and so does the list.
int fs_list(const char *path, char **names);
// Text to follow the error about a missing file, which names the first few files in the working folder.
const char *fs_missing_file_advice(void);

#endif
