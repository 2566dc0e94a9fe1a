// Finds an entry of the library (library.wat), whose layout `pack` in engine_build/library/__init__.py describes.
#include <stdlib.h>
#include <string.h>

#include "glue.h"

IMPORT("library", "read") void library_read(void *to, size_t offset, size_t count);

enum { MAX_NAME_BYTES = 255 };

char *read_library(const char *name, size_t *size) {
  struct {
    uint32_t name_at, name_length, at, size;
  } entry;
  char found[MAX_NAME_BYTES + 1];
  uint32_t low = 0, high;
  library_read(&high, 0, sizeof high);
  while (low < high) {
    uint32_t middle = (low + high) / 2;
    library_read(&entry, sizeof high + middle * sizeof entry, sizeof entry);
    library_read(found, entry.name_at, entry.name_length);
    found[entry.name_length] = '\0';
    int order = strcmp(name, found);
    if (order < 0) high = middle;
    else if (order > 0) low = middle + 1;
    else {
      char *data = malloc(entry.size + 1);
      library_read(data, entry.at, *size = entry.size);
      data[entry.size] = '\0';
      return data;
    }
  }
  return NULL;
}

typedef enum { AS_BYTES, AS_TEXT, AS_FUNCTION } entry_form;

static JSValue load(JSContext *context, JSValueConst name, entry_form form) {
  size_t size;
  const char *text = JS_ToCString(context, name);
  if (!text) return JS_EXCEPTION;
  // Bytecode is trusted, so only a module's entry may ever be read as that.
  const char *suffix = strrchr(text, '.');
  char *data = (suffix && !strcmp(suffix, ".js")) == (form == AS_FUNCTION) ? read_library(text, &size) : NULL;
  JS_FreeCString(context, text);
  if (!data) return JS_UNDEFINED;
  JSValue value = form == AS_BYTES  ? JS_NewUint8ArrayCopy(context, (uint8_t *)data, size)
                  : form == AS_TEXT ? JS_NewStringLen(context, data, size)
                                    : JS_ReadObject(context, (uint8_t *)data, size, JS_READ_OBJ_BYTECODE);
  free(data);
  return form == AS_FUNCTION && !JS_IsException(value) ? JS_EvalFunction(context, value) : value;
}

// Each of these takes an entry's name, and returns undefined if there is no such entry.
NATIVE(libraryBytes) { return load(context, argv[0], AS_BYTES); }
NATIVE(libraryText) { return load(context, argv[0], AS_TEXT); }
NATIVE(libraryModule) { return load(context, argv[0], AS_FUNCTION); }

// The build calls this to turn a module of the library into bytecode, which only this very engine can write. It gives
// the source as the script, and reads the bytecode, or else the error, from a channel. A finished engine lacks it.
EXPORT("compile") bool compile(void) {
  JSRuntime *runtime = JS_NewRuntime();
  JSContext *context = JS_NewContext(runtime);
  size_t size;
  char *source = read_part(PART_SCRIPT, &size);
  JSValue code = JS_Eval(context, source, size, HOST_FILENAME, JS_EVAL_FLAG_COMPILE_ONLY);
  free(source);
  if (JS_IsException(code)) {
    const char *message = JS_ToCString(context, JS_GetException(context));
    io_write(CHANNEL_STDERR, message, strlen(message));
    return false;
  }
  uint8_t *bytecode = JS_WriteObject(context, &size, code, JS_WRITE_OBJ_BYTECODE | JS_WRITE_OBJ_STRIP_SOURCE);
  io_write(CHANNEL_STDOUT, bytecode, size);
  js_free(context, bytecode);
  JS_FreeValue(context, code);
  JS_FreeContext(context);
  JS_FreeRuntime(runtime);
  return true;
}
