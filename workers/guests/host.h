// All that an engine written in C can ask of the world outside its own memory.
//
// The `host_` functions are the worker's (sandpool_workers/imports.py). The `io_` functions are in io.wat, which is
// linked into the engine and alone can reach the output buffer, so the cap on output holds even if this C is corrupted.
#ifndef SANDPOOL_HOST_H
#define SANDPOOL_HOST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The build writes this from sandpool_workers/wire/buffer.py. It defines each PART_, CHANNEL_ and FLAG_, and the
// limits on files.
#include "constants.h"

#define IMPORT(module, name) __attribute__((import_module(module), import_name(name)))
#define EXPORT(name) __attribute__((export_name(name)))

enum { WASM_PAGE = 1 << 16 };
enum host_clock { WALL_CLOCK, MONOTONIC_CLOCK };

// The length of one part of the job.
IMPORT("sandpool", "size") size_t host_size(int part);
// Copies at most `max` bytes of a part, from `offset` on, and returns how many it copied. Of a file it may copy fewer
// than there are.
IMPORT("sandpool", "read") size_t host_read(int part, int64_t offset, void *to, size_t max);
// The time in nanoseconds. It stands still while the engine is set up, so that the image is always the same.
IMPORT("sandpool", "now") int64_t host_now(enum host_clock clock);
// Random bytes. They are fixed while the engine is set up, so whatever is seeded then must be seeded again in a job.
IMPORT("sandpool", "random") void host_random(void *to, size_t count);
// Sends a tool call, which is a ToolCall as JSON (sandpool_workers/wire/messages.py).
IMPORT("sandpool", "call") void host_call(const char *json, size_t count);
// Returns true if tools have replied, in PART_REPLIES, and false if the time passed first. A negative time never does.
IMPORT("sandpool", "wait") bool host_wait(double milliseconds);

// Appends to a channel. Past the cap on stdout or stderr, this ends the job and does not return.
IMPORT("io", "write") void io_write(int channel, const void *from, size_t count);
IMPORT("io", "length") size_t io_length(int channel);
// How much more the cap allows.
IMPORT("io", "room") size_t io_room(void);
// Sets a FLAG_ for the worker to see.
IMPORT("io", "note") void io_note(int flag);
// Notes that so many bytes of the job's records are done, and that stdout holds all their output.
IMPORT("io", "mark") void io_mark(size_t done);
IMPORT("io", "exit") _Noreturn void io_exit(int status);
// When the job started, in seconds on the monotonic clock.
IMPORT("io", "started") double io_started(void);
// The size of the heap in pages, and a request for more, which gives -1 past the job's limit. Use these and never
// memory.size or memory.grow: the real memory cannot shrink, so it is larger than any one job's share.
IMPORT("io", "pages") size_t io_pages(void);
IMPORT("io", "grow") int io_grow(size_t pages);

// An engine defines these two. `engine_setup` is called once, before the image is taken; `engine_run` for each job.
void engine_setup(void);
void engine_run(void);

// A whole part in new memory, with a zero byte after it. `size` is set to its length.
char *read_part(int part, size_t *size);

#endif
