// The C library's calls for files, as CPython and its SQLite make them, answered by the script's own file system.
//
// This and guests/files are a module of their own, which shares the interpreter's memory and its malloc. The build
// gives the interpreter each export here in place of the C library's function of the same name.
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "posix.h"

IMPORT("glue", "set_errno") void set_errno(int code);

// Turns a negative errno into -1, as the C library does.
static int64_t checked(int64_t result) {
  if (result >= 0) return result;
  set_errno(-result);
  return -1;
}

#define CALL(type, name, ...) EXPORT(#name) type call_##name(__VA_ARGS__)
typedef const void *more_arguments; // In WebAssembly, the variable arguments of a call are one pointer.

static int highest_descriptor;

CALL(int, openat, int folder, const char *path, int flags, more_arguments more) {
  struct stat facts;
  bool is_new = (flags & O_CREAT) && fs_stat(folder, path, &facts);
  int file = fs_open(folder, path, flags);
  if (file < 0) return checked(file);
  if (file > highest_descriptor) highest_descriptor = file;
  if (is_new) give_first_permissions(file, NULL, *(const int *)more);
  // SQLite opens every file with this flag.
  if (flags & O_NOFOLLOW) look_for_log(file, path);
  return file;
}
CALL(int, open, const char *path, int flags, more_arguments more) { return call_openat(AT_FDCWD, path, flags, more); }
CALL(int, close, int file) { return checked(fs_close(file)); }
CALL(int, read, int file, void *to, size_t count) { return checked(fs_read(file, to, count, AT_POSITION)); }
CALL(int, sqlite_read, int file, void *to, size_t count) { return checked(read_database(file, to, count)); }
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

// The C library here has no locks, so SQLite brings these two numbers itself.
enum { GET_LOCK = 12, UNLOCKED = 2 };

// No descriptor can be inherited, none can block, and no other process holds a lock, so there is nothing to set.
// Nor is there a disk to flush to.
CALL(int, fcntl, int file, int command, more_arguments more) {
  int flags = fs_flags(file);
  if (command == GET_LOCK) (*(struct flock *const *)more)->l_type = UNLOCKED;
  return checked(flags < 0 || command == F_GETFL ? flags : command == F_GETFD ? FD_CLOEXEC : 0);
}
CALL(int, fsync, int file) { return call_fcntl(file, F_SETFD, NULL); }
CALL(int, fdatasync, int file) { return call_fsync(file); }
CALL(int, posix_fadvise, int file, off_t, off_t, int) { return fs_flags(file) < 0 ? EBADF : 0; }

CALL(int, stat, const char *path, struct stat *facts) { return checked(stat_with_permissions(AT_FDCWD, path, facts)); }
CALL(int, lstat, const char *path, struct stat *facts) { return call_stat(path, facts); }
CALL(int, fstat, int file, struct stat *facts) { return checked(stat_with_permissions(file, NULL, facts)); }
CALL(int, fstatat, int folder, const char *path, struct stat *facts, int) {
  return checked(stat_with_permissions(folder, path, facts));
}

CALL(int, faccessat, int folder, const char *path, int wanted, int) {
  struct stat facts;
  int error = fs_stat(folder, path, &facts);
  if (error) return checked(error);
  if ((wanted & W_OK) && !(facts.st_mode & S_IWUSR)) return checked(-EACCES);
  if (!(wanted & X_OK) || S_ISDIR(facts.st_mode)) return 0;
  stat_with_permissions(folder, path, &facts);
  return checked(facts.st_mode & 0111 ? 0 : -EACCES);
}
CALL(int, access, const char *path, int wanted) { return call_faccessat(AT_FDCWD, path, wanted, 0); }

// A file has one time, which is that of its last change. The time of access, which comes first, is dropped.
CALL(int, utimensat, int folder, const char *path, const struct timespec *times, int) {
  enum : int64_t { SECOND = 1000000000, MAX_SECONDS = INT64_MAX / SECOND - 1 };
  if (times && (times[1].tv_sec > MAX_SECONDS || times[1].tv_sec < -MAX_SECONDS)) return checked(-EOVERFLOW);
  return checked(fs_set_modified(folder, path, times ? times[1].tv_sec * SECOND + times[1].tv_nsec : host_now(WALL_CLOCK)));
}
CALL(int, futimens, int file, const struct timespec *times) { return call_utimensat(file, NULL, times, 0); }

CALL(int, utimes, const char *path, const struct timeval *times) {
  if (!times) return call_utimensat(AT_FDCWD, path, NULL, 0);
  return call_utimensat(AT_FDCWD, path, (struct timespec[]){{}, {times[1].tv_sec, times[1].tv_usec * 1000}}, 0);
}

CALL(int, mkdirat, int folder, const char *path, mode_t mode) {
  int error = fs_mkdir(folder, path);
  if (!error) give_first_permissions(folder, path, mode);
  return checked(error);
}
CALL(int, mkdir, const char *path, mode_t mode) { return call_mkdirat(AT_FDCWD, path, mode); }
CALL(int, rmdir, const char *path) { return checked(fs_remove(AT_FDCWD, path, true)); }
CALL(int, unlink, const char *path) { return checked(fs_remove(AT_FDCWD, path, false)); }
CALL(int, unlinkat, int folder, const char *path, int flags) { return checked(fs_remove(folder, path, flags & AT_REMOVEDIR)); }
CALL(int, rename, const char *path, const char *new_path) { return checked(fs_rename(AT_FDCWD, path, AT_FDCWD, new_path)); }
CALL(int, chdir, const char *path) { return checked(fs_chdir(path)); }
CALL(char *, getcwd, char *to, size_t room) { return checked(fs_getcwd(to, room)) ? NULL : to; }

CALL(int, renameat, int folder, const char *path, int new_folder, const char *new_path) {
  return checked(fs_rename(folder, path, new_folder, new_path));
}

// There are no links, so none can be made, and whatever exists is not one. Linux gives this error on a file system
// without links, and the library takes it as the sign to rename a file instead.
CALL(int, link, const char *, const char *) { return checked(-EPERM); }
CALL(int, symlink, const char *, const char *) { return checked(-EPERM); }
CALL(int, symlinkat, const char *, int, const char *) { return checked(-EPERM); }
CALL(int, readlinkat, int folder, const char *path, char *, size_t) {
  return call_faccessat(folder, path, F_OK, 0) ? -1 : checked(-EINVAL);
}
CALL(int, readlink, const char *path, char *to, size_t room) { return call_readlinkat(AT_FDCWD, path, to, room); }

// A listing is a copy of the names, so a script may change the folder while it goes through them.
typedef struct {
  int descriptor;
  char *names, *next;
  _Alignas(struct dirent) char entry[sizeof(struct dirent) + 256];
} listing;

CALL(listing *, opendir, const char *path) {
  int descriptor = checked(fs_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY));
  if (descriptor < 0) return NULL;
  listing *folder = calloc(1, sizeof *folder);
  if (!folder || fs_list(path, &folder->names)) __builtin_trap(); // The worker sees that memory was refused.
  folder->descriptor = descriptor;
  folder->next = folder->names;
  return folder;
}

// An entry that has been removed meanwhile is passed over.
CALL(struct dirent *, readdir, listing *folder) {
  struct dirent *entry = (struct dirent *)folder->entry;
  struct stat facts;
  do {
    if (!*folder->next) return NULL;
    folder->next += strlen(strcpy(entry->d_name, folder->next)) + 1;
  } while (fs_stat(folder->descriptor, entry->d_name, &facts));
  entry->d_ino = facts.st_ino;
  entry->d_type = S_ISDIR(facts.st_mode) ? DT_DIR : S_ISREG(facts.st_mode) ? DT_REG : DT_CHR;
  return entry;
}

CALL(int, closedir, listing *folder) {
  fs_close(folder->descriptor);
  free(folder->names);
  free(folder);
  return 0;
}

// This is in guest.wit.
EXPORT("has-open-files") bool has_open_files(void) {
  for (int file = STDERR_FILENO + 1; file <= highest_descriptor; file++) {
    int flags = fs_flags(file);
    if (flags >= 0 && (flags & O_WRONLY)) return true;
  }
  return false;
}

// So is this. It returns a string as its address and its length, and the caller frees it.
EXPORT("missing-file-advice") void missing_file_advice(uintptr_t *string) {
  const char *advice = fs_missing_file_advice();
  if (!(string[0] = (uintptr_t)strdup(advice))) __builtin_trap();
  string[1] = strlen(advice);
}
