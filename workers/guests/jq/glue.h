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

// The input is one part of the job, or this string. Call one of these once, before `input_next`.
void input_from_part(int part, input_format format);
void input_from_string(jv text, input_format format);
// The next value. At the end it is invalid, and after a parse error it is invalid with a message.
jv input_next(void);
// Where the input has been read up to, for an error's message.
jv input_position(void);

// Adds to stdout or stderr, through a buffer. jq's printer is patched to call this.
void output_write(FILE *stream, const char *bytes, size_t count);
// Passes the buffer on. Only then does it count against the cap, and survive a kill.
void output_flush(void);

// Parses the functions that jq defines in its own language, for the next compile to use. A patch adds this to jq.
void builtins_prepare(jq_state *jq);

#endif
