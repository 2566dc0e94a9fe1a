// What the parts of the file system share. Nothing outside this folder needs it.
#ifndef SANDPOOL_NODES_H
#define SANDPOOL_NODES_H

#include <stdlib.h>
#include <string.h>

#include "files.h"

typedef enum { FOLDER, REGULAR, STREAM } node_kind;
enum { NO_STREAM = 3 }; // The stream of /dev/null. The others have the number of their standard descriptor.

// A file's bytes. They are those of a part of the job, if it was given, except for the blocks that have been written.
typedef struct {
  int64_t size;
  int64_t given_size; // How much of the part still shows, which truncation lessens.
  int part;
  char **blocks; // An entry is NULL until its block is written.
  size_t block_count;
} contents;

typedef struct node {
  node_kind kind;
  char *name;
  struct node *parent;            // NULL for the root, and for a node that has been removed but is still in use.
  struct node *first, *last;      // A folder's children, oldest first.
  struct node *next, *previous;   // Its siblings.
  struct node *next_in_bucket;    // In the table that finds a child by its name.
  uint32_t number, users;         // Its users are its descriptors, and the current folder.
  int64_t modified;
  bool is_writable, is_changed;   // A file is changed if it is not as it was given, under the name that it was given.
  int stream;
  contents bytes;
} node;

// Where a path leads. `found` is NULL if only its last name is missing.
typedef struct {
  node *parent, *found;
  const char *name;
  size_t name_length;
  bool must_be_folder; // The path ends with a slash.
} place;

// These two never return NULL.
static inline void *or_end_job(void *memory) {
  if (!memory) __builtin_trap(); // The worker sees that memory was refused, and reports that.
  return memory;
}
static inline void *allocate_zeros(size_t size) { return or_end_job(calloc(1, size)); }

// tree.c
node *node_child(const node *folder, const char *name, size_t length);
node *node_new(node *folder, const char *name, size_t length, node_kind kind);
void node_move(node *moved, node *folder, const char *name, size_t length);
void node_remove(node *removed);
void node_release(node *used);
// The node after this one among all that are inside `top`, with each folder before what it holds. NULL at the end.
node *node_after(const node *current, const node *top);
// Writes the path from `top` to a node, and a zero byte. Returns its length, or -ERANGE if that does not fit.
int node_path(const node *inner, const node *top, char *to, size_t room);

// contents.c
void contents_read(const contents *bytes, int64_t offset, char *to, size_t count);
int contents_write(contents *bytes, int64_t offset, const char *from, size_t count);
void contents_resize(contents *bytes, int64_t size);

// paths.c
bool has_file_system(void); // Whether a script has used it yet.
node *working_folder(void);
int find_place(int folder, const char *path, place *result);
int create_at(place *empty, node_kind kind);
void note_change(node *changed);

// descriptors.c
int node_of(int descriptor, node **result);
void close_descriptors(void);
void rewind_stdin(void);

#endif
