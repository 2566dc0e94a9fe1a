// What the files of jq's glue, and our patches to jq, need of each other.
#ifndef SANDPOOL_JQ_GLUE_H
#define SANDPOOL_JQ_GLUE_H

#include <stdio.h>

#include "host.h"
#include "jq.h"
#include "libc/bytes.h"

// How the input is read.
typedef struct {
  bool raw;         // As lines of text, and not as JSON.
  bool slurp;       // All of it as one value.
  int parser_flags; // For JSON: JV_PARSE_SEQ and JV_PARSE_STREAMING.
} input_format;

// The input is these files in turn, where null stands for the source called input; or else it is this string.
// Call one of these before `input_next`.
void input_from_files(jv names, input_format format);
void input_from_string(jv text, input_format format);
// Makes these bytes the whole input, as if they were the source called input. It may be called again, for the next.
void input_from_record(const char *text, size_t size, input_format format);
// The next value. At the end it is invalid, and after a parse error it is invalid with a message.
jv input_next(void);
// Where the input has been read up to, for an error's message.
jv input_position(void);

// The length of the byte order mark that a text starts with, which is 0 if it has none.
size_t byte_order_mark_length(const char *text, size_t size);
// True if a file that starts with these bytes could be UTF-8. Otherwise it is invalid, with a message.
jv check_encoding(const char *name, const char *start, size_t size);
// True if there is such a file. Otherwise it is invalid, with a message that lists the files that there are.
jv check_file(const char *name);
// A whole file as text, or as an array of its JSON values. After a failure it is invalid, with a message.
jv load_file(const char *name, bool raw);
// Whether this file has been loaded: as a module, as imported data, or for a variable.
bool was_loaded(const char *name);
// If this is the message about a missing module, adds to it which files there are.
jv with_module_advice(jv message);
// Parses the owner's modules, and adds their folders to the search path. A failure goes to jq's error callback.
// `loading` is described in sandpool/packages/jq.py.
bool load_packages(jq_state *jq, jv loading);

// Adds to stdout or stderr, through a buffer. jq's printer is patched to call this.
void output_write(FILE *stream, const char *bytes, size_t count);
// Passes the buffer on. Only then does it count against the cap, and survive a kill.
void output_flush(void);

// Parses the functions that jq defines in its own language, for the next compile to use. A patch adds this to jq.
void builtins_prepare(jq_state *jq);

#endif
