// A file's bytes. A given file is read from the host on demand, and only the blocks that a script writes take memory.
#include "nodes.h"

enum { BLOCK = 4096 };
static const int64_t MAX_WRITTEN_SIZE = 1ll << 40; // The table of blocks for a larger file would not fit in any job.

static char *block_at(const contents *bytes, int64_t offset) {
  return offset / BLOCK < bytes->block_count ? bytes->blocks[offset / BLOCK] : NULL;
}

static size_t rest_of_block(int64_t offset, size_t count) {
  size_t rest = BLOCK - offset % BLOCK;
  return rest < count ? rest : count;
}

// Reads bytes that the script has not written. They are the given ones, and then zeros.
static void read_unwritten(const contents *bytes, int64_t offset, char *to, size_t count) {
  while (count && offset < bytes->given_size) {
    int64_t left = bytes->given_size - offset;
    size_t done = host_read(bytes->part, offset, to, left < count ? left : count);
    if (!done) __builtin_trap(); // The host ends the job if the file has shrunk, so this would be a fault of ours.
    offset += done, to += done, count -= done;
  }
  memset(to, 0, count);
}

void contents_read(const contents *bytes, int64_t offset, char *to, size_t count) {
  for (size_t step; count; offset += step, to += step, count -= step) {
    const char *block = block_at(bytes, offset);
    step = rest_of_block(offset, count);
    if (block) {
      memcpy(to, block + offset % BLOCK, step);
      continue;
    }
    while (step < count && !block_at(bytes, offset + step)) step += rest_of_block(0, count - step);
    read_unwritten(bytes, offset, to, step);
  }
}

int contents_write(contents *bytes, int64_t offset, const char *from, size_t count) {
  if (!count) return 0;
  if (offset > MAX_WRITTEN_SIZE - (int64_t)count) return -EFBIG;
  size_t needed = (offset + count + BLOCK - 1) / BLOCK, held = bytes->block_count;
  if (needed > held) {
    bytes->block_count = needed > held + held / 2 ? needed : held + held / 2;
    bytes->blocks = or_end_job(realloc(bytes->blocks, bytes->block_count * sizeof(char *)));
    memset(bytes->blocks + held, 0, (bytes->block_count - held) * sizeof(char *));
  }
  if (offset + count > bytes->size) bytes->size = offset + count;
  for (size_t step; count; offset += step, from += step, count -= step) {
    char **block = &bytes->blocks[offset / BLOCK];
    step = rest_of_block(offset, count);
    if (!*block) {
      *block = or_end_job(malloc(BLOCK));
      if (step < BLOCK) read_unwritten(bytes, offset - offset % BLOCK, *block, BLOCK);
    }
    memcpy(*block + offset % BLOCK, from, step);
  }
  return 0;
}

// Whatever lies past a file's size is kept as zeros, so a file that grows again shows nothing of what it held.
void contents_resize(contents *bytes, int64_t size) {
  if (size < bytes->given_size) bytes->given_size = size;
  if (size < bytes->size) {
    char *last = block_at(bytes, size);
    if (last) memset(last + size % BLOCK, 0, BLOCK - size % BLOCK);
    for (int64_t i = (size + BLOCK - 1) / BLOCK; i < bytes->block_count && i <= bytes->size / BLOCK; i++) {
      free(bytes->blocks[i]);
      bytes->blocks[i] = NULL;
    }
  }
  bytes->size = size;
}
