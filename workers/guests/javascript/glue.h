// What the C files of the JavaScript guest share.
#ifndef SANDPOOL_JAVASCRIPT_GLUE_H
#define SANDPOOL_JAVASCRIPT_GLUE_H

#include "host.h"
#include "quickjs.h"

// The head of a function that the prelude can call. `argv` always has as many values as its entry in natives.h says.
#define NATIVE(name) \
  JSValue native_##name([[maybe_unused]] JSContext *context, [[maybe_unused]] JSValueConst self, \
                        [[maybe_unused]] int argc, [[maybe_unused]] JSValueConst *argv)

#define ENTRY(name, parameters) NATIVE(name);
#include "natives.h"
#undef ENTRY

// The file name of all our own JavaScript. Its regular expressions leave RegExp.$1 alone.
#define HOST_FILENAME "prelude"

// An entry of the library in new memory, with a zero byte after it, or NULL if there is none. `size` is set to its length.
char *read_library(const char *name, size_t *size);

// Makes the next call of Math.random take a new seed.
void forget_random_seed(void);

// Fills the tables of collation.c, once, before the image is taken.
void collation_setup(JSRuntime *runtime);

#endif
