// The C library's calls for files, as CPython and its SQLite make them, answered by the script's own file system.
//
// This and guests/files are a module of their own, which shares the interpreter's memory and its malloc. The build
// gives the interpreter each export here in place of the C library's function of the same name.
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "files/files.h"

IMPORT("glue", "set_errno") void set_errno(int code);

// Turns a negative errno into -1, as the C library does.
static int64_t checked(int64_t result) {
  if (result >= 0) return result;
  set_errno(-result);
  return -1;
}

#define CALL(type, name, ...) EXPORT(#name) type call_##name(__VA_ARGS__)
typedef const void *more_arguments; // In WebAssembly, the variable arguments of a call are one pointer.

CALL(int, open, const char *path, int flags, more_arguments) { return checked(fs_open(AT_FDCWD, path, flags)); }
CALL(int, openat, int folder, const char *path, int flags, more_arguments) { return checked(fs_open(folder, path, flags)); }
CALL(int, close, int file) { return checked(fs_close(file)); }
CALL(int, read, int file, void *to, size_t count) { return checked(fs_read(file, to, count, AT_POSITION)); }
CALL(int, write, int file, const void *from, size_t count) { return checked(fs_write(file, from, count, AT_POSITION)); }
CALL(off_t, lseek, int file, off_t offset, int whence) { return checked(fs_seek(file, offset, whence)); }
CALL(off_t, __wasilibc_tell, int file) { return checked(fs_seek(file, 0, SEEK_CUR)); }
CALL(int, ftruncate, int file, off_t size) { return checked(fs_truncate(file, size)); }

CALL(int, pread, int file, void *to, size_t count, off_t offset) {
  return checked(offset < 0 ? -EINVAL : fs_read(file, to, count, offset));
}

CALL(int, pwrite, int file, const void *from, size_t count, off_t offset) {
  return checked(offset < 0 ? -EINVAL : fs_write(file, from, count, offset));
}

CALL(int, truncate, const char *path, off_t size) {
  int file = fs_open(AT_FDCWD, path, O_WRONLY), result = file < 0 ? file : fs_truncate(file, size);
  fs_close(file);
  return checked(result);
}

// No descriptor can be inherited, and none can block, so there is nothing to set. Nor is there a disk to flush to.
CALL(int, fcntl, int file, int command, more_arguments) {
  int flags = fs_flags(file);
  return checked(flags < 0 || command == F_GETFL ? flags : command == F_GETFD ? FD_CLOEXEC : 0);
}
CALL(int, fsync, int file) { return call_fcntl(file, F_SETFD, NULL); }
CALL(int, fdatasync, int file) { return call_fsync(file); }
CALL(int, posix_fadvise, int file, off_t, off_t, int) { return fs_flags(file) < 0 ? EBADF : 0; }

CALL(int, stat, const char *path, struct stat *facts) { return checked(fs_stat(AT_FDCWD, path, facts)); }
CALL(int, lstat, const char *path, struct stat *facts) { return call_stat(path, facts); }
CALL(int, fstat, int file, struct stat *facts) { return checked(fs_stat(file, NULL, facts)); }
CALL(int, fstatat, int folder, const char *path, struct stat *facts, int) { return checked(fs_stat(folder, path, facts)); }

CALL(int, faccessat, int folder, const char *path, int wanted, int) {
  struct stat facts;
  int error = fs_stat(folder, path, &facts);
  if (error) return checked(error);
  bool is_denied = ((wanted & W_OK) && !(facts.st_mode & S_IWUSR)) || ((wanted & X_OK) && !(facts.st_mode & S_IXUSR));
  return checked(is_denied ? -EACCES : 0);
}
CALL(int, access, const char *path, int wanted) { return call_faccessat(AT_FDCWD, path, wanted, 0); }

// A file has one time, which is that of its last change. The time of access, which comes first, is dropped.
CALL(int, utimensat, int folder, const char *path, const struct timespec *times, int) {
  int64_t time;
  if (!times) time = host_now(WALL_CLOCK);
  else if (__builtin_mul_overflow(times[1].tv_sec, 1000000000, &time) || __builtin_add_overflow(time, times[1].tv_nsec, &time)) {
    return checked(-EOVERFLOW);
  }
  return checked(fs_set_modified(folder, path, time));
}
CALL(int, futimens, int file, const struct timespec *times) { return call_utimensat(file, NULL, times, 0); }

CALL(int, utimes, const char *path, const struct timeval *times) {
  if (!times) return call_utimensat(AT_FDCWD, path, NULL, 0);
  return call_utimensat(AT_FDCWD, path, (struct timespec[]){{}, {times[1].tv_sec, times[1].tv_usec * 1000}}, 0);
}

CALL(int, mkdir, const char *path, mode_t) { return checked(fs_mkdir(AT_FDCWD, path)); }
CALL(int, mkdirat, int folder, const char *path, mode_t) { return checked(fs_mkdir(folder, path)); }
CALL(int, rmdir, const char *path) { return checked(fs_remove(AT_FDCWD, path, true)); }
CALL(int, unlink, const char *path) { return checked(fs_remove(AT_FDCWD, path, false)); }
CALL(int, unlinkat, int folder, const char *path, int flags) { return checked(fs_remove(folder, path, flags & AT_REMOVEDIR)); }
CALL(int, rename, const char *path, const char *new_path) { return checked(fs_rename(AT_FDCWD, path, AT_FDCWD, new_path)); }
CALL(int, chdir, const char *path) { return checked(fs_chdir(path)); }
CALL(char *, getcwd, char *to, size_t room) { return checked(fs_getcwd(to, room)) ? NULL : to; }

CALL(int, renameat, int folder, const char *path, int new_folder, const char *new_path) {
  return checked(fs_rename(folder, path, new_folder, new_path));
}

// There are no links, so none can be made, and whatever exists is not one.
CALL(int, link, const char *, const char *) { return checked(-ENOTSUP); }
CALL(int, symlink, const char *, const char *) { return checked(-ENOTSUP); }
CALL(int, symlinkat, const char *, int, const char *) { return checked(-ENOTSUP); }
CALL(int, readlinkat, int folder, const char *path, char *, size_t) {
  return call_faccessat(folder, path, F_OK, 0) ? -1 : checked(-EINVAL);
}
CALL(int, readlink, const char *path, char *to, size_t room) { return call_readlinkat(AT_FDCWD, path, to, room); }

// A listing is a copy of the names, so a script may change the folder while it goes through them.
typedef struct {
  char *names, *next;
  _Alignas(struct dirent) char entry[sizeof(struct dirent) + 256];
} listing;

CALL(listing *, opendir, const char *path) {
  char *names;
  if (checked(fs_list(path, &names))) return NULL;
  listing *folder = calloc(1, sizeof *folder);
  if (!folder) __builtin_trap(); // The worker sees that memory was refused, and reports that.
  folder->names = folder->next = names;
  return folder;
}

// An entry's type is left unknown, which makes CPython ask for it if a script does.
CALL(struct dirent *, readdir, listing *folder) {
  if (!*folder->next) return NULL;
  struct dirent *entry = (struct dirent *)folder->entry;
  folder->next += strlen(strcpy(entry->d_name, folder->next)) + 1;
  return entry;
}

CALL(int, closedir, listing *folder) {
  free(folder->names);
  free(folder);
  return 0;
}

// This is in guest.wit. It returns a string as its address and its length, and the caller frees it.
EXPORT("missing-file-advice") void missing_file_advice(uintptr_t *string) {
  const char *advice = fs_missing_file_advice();
  if (!(string[0] = (uintptr_t)strdup(advice))) __builtin_trap();
  string[1] = strlen(advice);
}
