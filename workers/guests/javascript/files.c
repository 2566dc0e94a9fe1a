// The prelude's way to the script's file system. Each function is a call of files/files.h, and gives a failure as its
// code, such as "ENOENT". A path is a string, and no other result is one, except where a comment says so.
#include <stdlib.h>
#include <string.h>

#include "files/files.h"
#include "glue.h"

#define CODE(name) [name] = #name
static const char *const CODES[] = {
    CODE(EBADF),  CODE(EBUSY),  CODE(EEXIST),  CODE(EFBIG),     CODE(EILSEQ), CODE(EINVAL), CODE(EISDIR), CODE(EMFILE),
    CODE(ENOENT), CODE(ERANGE), CODE(ENOTDIR), CODE(ENOTEMPTY), CODE(EROFS),  CODE(ESPIPE), CODE(ENAMETOOLONG),
};

static JSValue result_of(JSContext *context, int64_t result) {
  return result < 0 ? JS_NewString(context, CODES[-result]) : JS_NewInt64(context, result);
}

// Anything but a number counts as -1, which is no descriptor, and as an offset is AT_POSITION.
static int64_t integer(JSContext *context, JSValueConst value) {
  int64_t number = -1;
  if (JS_IsNumber(value)) JS_ToInt64(context, &number, value);
  return number;
}

static int descriptor(JSContext *context, JSValueConst value) {
  int64_t number = integer(context, value);
  return number == (int)number ? number : -1;
}

typedef struct {
  JSContext *context;
  const char *text;
} held_path;

static void release_path(held_path *path) { JS_FreeCString(path->context, path->text); }

// Declares `name` as the text of a path, which is freed at the end of the function.
#define PATH(name, value) \
  size_t name##_size; \
  [[gnu::cleanup(release_path)]] held_path name##_held = {context, JS_ToCStringLen(context, &name##_size, value)}; \
  const char *name = name##_held.text; \
  if (!name) return JS_EXCEPTION; \
  if (strlen(name) != name##_size) return JS_ThrowTypeError(context, "a path cannot hold a zero byte")

// fsOpen(path, flags) takes the flags by the numbers that Linux, and so Node's fs.constants, gives them.
NATIVE(fsOpen) {
  PATH(path, argv[0]);
  int64_t given = integer(context, argv[1]);
  int flags = (given & 3) == 0 ? O_RDONLY : (given & 3) == 1 ? O_WRONLY : O_RDWR;
  flags |= (given & 0100 ? O_CREAT : 0) | (given & 0200 ? O_EXCL : 0) | (given & 01000 ? O_TRUNC : 0);
  flags |= (given & 02000 ? O_APPEND : 0) | (given & 0200000 ? O_DIRECTORY : 0);
  return result_of(context, fs_open(AT_FDCWD, path, flags));
}

NATIVE(fsClose) { return result_of(context, fs_close(descriptor(context, argv[0]))); }
NATIVE(fsTruncate) { return result_of(context, fs_truncate(descriptor(context, argv[0]), integer(context, argv[1]))); }

// fsRead(descriptor, bytes, offset) fills a Uint8Array as far as it can, and fsWrite writes one. Both give a count.
NATIVE(fsRead) {
  size_t size;
  uint8_t *bytes = JS_GetUint8Array(context, &size, argv[1]);
  if (!bytes) return JS_EXCEPTION;
  return result_of(context, fs_read(descriptor(context, argv[0]), bytes, size, integer(context, argv[2])));
}

NATIVE(fsWrite) {
  size_t size;
  uint8_t *bytes = JS_GetUint8Array(context, &size, argv[1]);
  if (!bytes) return JS_EXCEPTION;
  return result_of(context, fs_write(descriptor(context, argv[0]), bytes, size, integer(context, argv[2])));
}

// fsStat(path or descriptor) gives [mode, size, the time of the last change in milliseconds, the file's number].
NATIVE(fsStat) {
  PATH(path, argv[0]);
  struct stat facts;
  int error = JS_IsNumber(argv[0]) ? fs_stat(descriptor(context, argv[0]), NULL, &facts) : fs_stat(AT_FDCWD, path, &facts);
  if (error) return result_of(context, error);
  JSValue fields[] = {
      JS_NewInt32(context, facts.st_mode),
      JS_NewInt64(context, facts.st_size),
      JS_NewFloat64(context, facts.st_mtim.tv_sec * 1e3 + facts.st_mtim.tv_nsec / 1e6),
      JS_NewInt64(context, facts.st_ino),
  };
  return JS_NewArrayFrom(context, sizeof fields / sizeof *fields, fields);
}

// fsSetModified(path, milliseconds)
NATIVE(fsSetModified) {
  PATH(path, argv[0]);
  int64_t time;
  if (__builtin_mul_overflow(integer(context, argv[1]), 1000000, &time)) return result_of(context, -EINVAL);
  return result_of(context, fs_set_modified(AT_FDCWD, path, time));
}

// fsList(path) gives an array of a folder's names.
NATIVE(fsList) {
  PATH(path, argv[0]);
  char *names;
  int error = fs_list(path, &names), count = 0;
  if (error) return result_of(context, error);
  JSValue list = JS_NewArray(context);
  for (const char *name = names; *name; name += strlen(name) + 1) {
    JS_DefinePropertyValueUint32(context, list, count++, JS_NewString(context, name), JS_PROP_C_W_E);
  }
  free(names);
  return list;
}

NATIVE(fsMkdir) {
  PATH(path, argv[0]);
  return result_of(context, fs_mkdir(AT_FDCWD, path));
}

// fsRemove(path, isFolder)
NATIVE(fsRemove) {
  PATH(path, argv[0]);
  return result_of(context, fs_remove(AT_FDCWD, path, JS_ToBool(context, argv[1])));
}

NATIVE(fsRename) {
  PATH(path, argv[0]);
  PATH(new_path, argv[1]);
  return result_of(context, fs_rename(AT_FDCWD, path, AT_FDCWD, new_path));
}

NATIVE(fsChdir) {
  PATH(path, argv[0]);
  return result_of(context, fs_chdir(path));
}

// fsCwd() gives the current folder's path, which a slash at its start tells from a failure's code.
NATIVE(fsCwd) {
  char path[4096];
  int error = fs_getcwd(path, sizeof path);
  return error ? result_of(context, error) : JS_NewString(context, path);
}

// missingFileAdvice() gives the text to follow the message of an ENOENT.
NATIVE(missingFileAdvice) { return JS_NewString(context, fs_missing_file_advice()); }
