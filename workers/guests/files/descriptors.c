// Open files. Descriptors 0, 1 and 2 are the job's streams: they cannot seek, and closing one does nothing.
#include <limits.h>

#include "nodes.h"

enum { STANDARD_COUNT = 3, MAX_OPEN = 8192 };

typedef struct {
  node *file; // NULL if the descriptor is free.
  int flags;
  int64_t position;
} description;

// These are not in the tree, so that a script which only prints never makes one.
static node streams[STANDARD_COUNT] = {{.kind = STREAM}, {.kind = STREAM, .stream = 1}, {.kind = STREAM, .stream = 2}};
static description standard[STANDARD_COUNT] = {{streams, O_RDONLY, 0}, {streams + 1, O_WRONLY, 0}, {streams + 2, O_WRONLY, 0}};
static description *opened;
static int opened_count;

static description *description_of(int descriptor) {
  if (descriptor < STANDARD_COUNT) return descriptor < 0 ? NULL : &standard[descriptor];
  int index = descriptor - STANDARD_COUNT;
  return index < opened_count && opened[index].file ? &opened[index] : NULL;
}

int node_of(int descriptor, node **result) {
  description *open = description_of(descriptor);
  if (open) *result = open->file;
  return open ? 0 : -EBADF;
}

// Returns the first free place in `opened`, which grows if it must.
static int free_index(void) {
  int index = 0;
  while (index < opened_count && opened[index].file) index++;
  if (index == MAX_OPEN) return -EMFILE;
  if (index == opened_count) {
    opened = or_end_job(realloc(opened, (opened_count = index ? 2 * index : 8) * sizeof *opened));
    memset(opened + index, 0, (opened_count - index) * sizeof *opened);
  }
  return index;
}

static int check_opening(const node *file, int flags) {
  bool changes = flags & (O_WRONLY | O_TRUNC);
  if ((flags & O_CREAT) && (flags & O_EXCL)) return -EEXIST;
  if (file->kind == FOLDER) return changes || (flags & O_CREAT) ? -EISDIR : 0;
  if (flags & O_DIRECTORY) return -ENOTDIR;
  return changes && file->kind == REGULAR && !file->is_writable ? -EROFS : 0;
}

int fs_open(int folder, const char *path, int flags) {
  place at;
  int error = find_place(folder, path, &at), index = error ? error : free_index();
  if (index < 0) return index;
  if (at.found) error = check_opening(at.found, flags);
  else error = !(flags & O_CREAT) ? -ENOENT : at.must_be_folder ? -EISDIR : create_at(&at, REGULAR);
  if (error) return error;
  if ((flags & O_TRUNC) && at.found->kind == REGULAR) {
    contents_resize(&at.found->bytes, 0);
    note_change(at.found);
  }
  at.found->users++;
  opened[index] = (description){at.found, flags, 0};
  return STANDARD_COUNT + index;
}

int fs_close(int descriptor) {
  description *open = description_of(descriptor);
  if (open && descriptor >= STANDARD_COUNT) {
    node_release(open->file);
    open->file = NULL;
  }
  return open ? 0 : -EBADF;
}

void close_descriptors(void) {
  for (int index = 0; index < opened_count; index++) fs_close(STANDARD_COUNT + index);
  rewind_stdin();
}

void rewind_stdin(void) { standard[0].position = 0; }

int fs_flags(int descriptor) {
  description *open = description_of(descriptor);
  return open ? open->flags & (O_ACCMODE | O_APPEND) : -EBADF;
}

static int check_use(const description *open, int access, int64_t offset) {
  if (!open || !(open->flags & access)) return -EBADF;
  if (open->file->kind == FOLDER) return -EISDIR;
  if (offset == AT_POSITION) return 0;
  return open->file->kind == STREAM ? -ESPIPE : offset < 0 ? -EINVAL : 0;
}

int fs_read(int descriptor, void *to, size_t count, int64_t offset) {
  description *open = description_of(descriptor);
  int error = check_use(open, O_RDONLY, offset);
  if (error) return error;
  if (count > INT_MAX) count = INT_MAX;
  const node *file = open->file;
  if (file->kind == STREAM) {
    count = file->stream ? 0 : host_read(PART_STDIN, standard[0].position, to, count);
    standard[0].position += count;
    return count;
  }
  int64_t start = offset == AT_POSITION ? open->position : offset;
  if (start >= file->bytes.size) return 0;
  if (count > file->bytes.size - start) count = file->bytes.size - start;
  contents_read(&file->bytes, start, to, count);
  if (offset == AT_POSITION) open->position += count;
  return count;
}

int fs_write(int descriptor, const void *from, size_t count, int64_t offset) {
  description *open = description_of(descriptor);
  int error = check_use(open, O_WRONLY, offset);
  if (error) return error;
  if (count > INT_MAX) count = INT_MAX;
  node *file = open->file;
  if (file->kind == STREAM) {
    if (file->stream == CHANNEL_STDOUT || file->stream == CHANNEL_STDERR) io_write(file->stream, from, count);
    return file->stream ? (int)count : -EBADF;
  }
  if (!count) return 0;
  int64_t start = open->flags & O_APPEND ? file->bytes.size : offset == AT_POSITION ? open->position : offset;
  if ((error = contents_write(&file->bytes, start, from, count))) return error;
  if (offset == AT_POSITION) open->position = start + count;
  note_change(file);
  return count;
}

int64_t fs_seek(int descriptor, int64_t offset, int whence) {
  description *open = description_of(descriptor);
  if (!open) return -EBADF;
  if (open->file->kind == STREAM) return open->file->stream == NO_STREAM ? 0 : -ESPIPE;
  if (whence != SEEK_SET && whence != SEEK_CUR && whence != SEEK_END) return -EINVAL;
  int64_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? open->position : open->file->bytes.size;
  if (__builtin_add_overflow(base, offset, &offset) || offset < 0) return -EINVAL;
  return open->position = offset;
}

int fs_truncate(int descriptor, int64_t size) {
  description *open = description_of(descriptor);
  if (!open) return -EBADF;
  if (!(open->flags & O_WRONLY) || open->file->kind != REGULAR || size < 0) return -EINVAL;
  if (size > MAX_FILE_SIZE) return -EFBIG;
  contents_resize(&open->file->bytes, size);
  note_change(open->file);
  return 0;
}
