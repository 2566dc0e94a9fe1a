// The engines' allocator.
//
// The toolchain's own rounds every size up to a power of two and never merges freed blocks, so a script could use as
// little as a third of its memory limit. It also calls memory.grow, which the reset after a job cannot undo.
//
// This one is conventional. Blocks lie end to end, each after a word that holds its size and two flags. A free block
// is merged with its neighbours, and kept in a bin for its size. Above the last block is the top, which can grow. Small
// blocks are freed to a cache instead, because most are wanted again at once; they count as used while they are there.
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "host.h"

typedef struct block {
  size_t head;                 // The size, with USED and PREVIOUS_USED in its low bits.
  struct block *next, *before; // Only while it is free. The last word of a free block is its size too.
} block;

enum { USED = 1, PREVIOUS_USED = 2, FLAGS = 7 };
enum { HEADER = sizeof(size_t), ALIGNMENT = 8, MIN_SIZE = 16, MAX_REQUEST = INT32_MAX - WASM_PAGE };
// Below SMALL, each size has its own bin and its own cache. From there on, each power of two has 1 << SPLIT_BITS bins.
enum { SMALL_BITS = 10, SMALL = 1 << SMALL_BITS, SMALL_BINS = SMALL / ALIGNMENT, SPLIT_BITS = 3 };
enum { BINS = SMALL_BINS + ((32 - SMALL_BITS) << SPLIT_BITS), MAP_WORDS = (BINS + 63) / 64 };

extern char __heap_base[];

// These are together so that a small job writes to as few pages as it can, since each is copied back afterwards.
static struct {
  block *top; // Its header is valid, but its size is not: it reaches to `end`.
  char *end;
  size_t cached_bytes;
  block *cache[SMALL_BINS];
  uint64_t filled[MAP_WORDS]; // A bit for each bin that is not empty.
  block *bins[BINS];
} heap;

static size_t size_of(const block *b) { return b->head & ~(size_t)FLAGS; }
static block *after(block *b, size_t size) { return (block *)((char *)b + size); }
static block *block_of(void *pointer) { return (block *)((char *)pointer - HEADER); }
static void *payload_of(block *b) { return (char *)b + HEADER; }

static size_t size_for(size_t request) {
  return request <= MIN_SIZE - HEADER ? MIN_SIZE : (request + HEADER + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
}

static unsigned bin_for(size_t size) {
  if (size < SMALL) return size / ALIGNMENT;
  unsigned power = 31 - __builtin_clz(size);
  return SMALL_BINS + ((power - SMALL_BITS) << SPLIT_BITS) + ((size >> (power - SPLIT_BITS)) & ((1 << SPLIT_BITS) - 1));
}

static void add_to_bin(block *b, size_t size) {
  unsigned bin = bin_for(size);
  b->head = size | PREVIOUS_USED;
  ((size_t *)after(b, size))[-1] = size;
  after(b, size)->head &= ~(size_t)PREVIOUS_USED;
  b->before = NULL;
  if ((b->next = heap.bins[bin])) b->next->before = b;
  heap.bins[bin] = b;
  heap.filled[bin / 64] |= 1ull << bin % 64;
}

static void take_from_bin(block *b) {
  if (b->next) b->next->before = b->before;
  if (b->before) {
    b->before->next = b->next;
    return;
  }
  unsigned bin = bin_for(size_of(b));
  if (!(heap.bins[bin] = b->next)) heap.filled[bin / 64] &= ~(1ull << bin % 64);
}

// Frees a used block for good, merging it with any free neighbour or with the top.
static void release(block *b) {
  size_t size = size_of(b);
  block *next = after(b, size);
  if (!(b->head & PREVIOUS_USED)) {
    size_t previous_size = ((size_t *)b)[-1];
    take_from_bin(b = (block *)((char *)b - previous_size));
    size += previous_size;
  }
  if (next == heap.top) {
    (heap.top = b)->head = PREVIOUS_USED;
    return;
  }
  if (!(next->head & USED)) {
    take_from_bin(next);
    size += size_of(next);
  }
  add_to_bin(b, size);
}

static void empty_cache(void) {
  for (unsigned bin = 0; bin < SMALL_BINS; bin++) {
    for (block *b; (b = heap.cache[bin]); release(b)) heap.cache[bin] = b->next;
  }
  heap.cached_bytes = 0;
}

// Marks the first `size` of a block's `whole` bytes as used, and frees the rest if it is large enough to be a block.
static void *use(block *b, size_t whole, size_t size) {
  if (whole - size < MIN_SIZE) size = whole;
  b->head = size | USED | (b->head & PREVIOUS_USED);
  block *rest = after(b, size);
  if (size == whole) {
    rest->head |= PREVIOUS_USED;
  } else {
    rest->head = (whole - size) | USED | PREVIOUS_USED;
    release(rest);
  }
  return payload_of(b);
}

static block *find_free(size_t size) {
  unsigned bin = bin_for(size);
  if (size >= SMALL) {
    // This bin holds smaller blocks too. Only a few are looked at, which keeps the time of an allocation bounded.
    block *b = heap.bins[bin++];
    for (int tries = 0; b && tries < 8; b = b->next, tries++) {
      if (size_of(b) >= size) return b;
    }
  }
  for (unsigned word = bin / 64, shift = bin % 64; word < MAP_WORDS; word++, shift = 0) {
    uint64_t filled = heap.filled[word] >> shift << shift;
    if (filled) return heap.bins[word * 64 + __builtin_ctzll(filled)];
  }
  return NULL;
}

// The bytes that a block at or just below the top can have. The new top's header must fit after it.
static size_t room_from(block *b) { return heap.end - (char *)b - HEADER; }

// Makes `b`, which is the top or the block before it, a used block of this size. Returns NULL past the job's limit.
static void *extend_into_top(block *b, size_t size) {
  if (size > room_from(b)) {
    size_t pages = (size - room_from(b) + WASM_PAGE - 1) / WASM_PAGE;
    if (io_grow(pages) < 0) return NULL;
    heap.end += pages * WASM_PAGE;
  }
  b->head = size | USED | (b->head & PREVIOUS_USED);
  (heap.top = after(b, size))->head = PREVIOUS_USED;
  return payload_of(b);
}

__attribute__((noinline)) static void *allocate(size_t size) {
  if (!heap.top) {
    heap.top = (block *)(((uintptr_t)__heap_base + ALIGNMENT) / ALIGNMENT * ALIGNMENT + ALIGNMENT - HEADER);
    heap.end = (char *)(io_pages() * WASM_PAGE);
    if ((char *)heap.top + HEADER > heap.end && io_grow(1) >= 0) heap.end += WASM_PAGE;
    heap.top->head = PREVIOUS_USED;
  }
  for (;;) {
    block *b = find_free(size);
    if (b) {
      take_from_bin(b);
      return use(b, size_of(b), size);
    }
    // Before the heap grows, a cache that holds a good share of it is merged, since that may make room.
    bool cache_is_large = heap.cached_bytes > (size_t)(heap.end - __heap_base) / 8;
    void *pointer = size > room_from(heap.top) && cache_is_large ? NULL : extend_into_top(heap.top, size);
    if (pointer) return pointer;
    // The engines would turn a NULL into an error that a script can catch, and it could then go on to a wrong answer.
    // So the job ends here. The worker sees that memory was refused, and reports that.
    if (!heap.cached_bytes) abort();
    empty_cache();
  }
}

void *malloc(size_t request) {
  if (request > MAX_REQUEST) request = MAX_REQUEST; // No job has that much, so this is refused like any other excess.
  size_t size = size_for(request);
  block *b = size < SMALL ? heap.cache[size / ALIGNMENT] : NULL;
  if (!b) return allocate(size);
  heap.cache[size / ALIGNMENT] = b->next;
  heap.cached_bytes -= size;
  return payload_of(b);
}

void free(void *pointer) {
  if (!pointer) return;
  block *b = block_of(pointer);
  size_t size = size_of(b);
  if (size >= SMALL) {
    release(b);
    return;
  }
  b->next = heap.cache[size / ALIGNMENT];
  heap.cache[size / ALIGNMENT] = b;
  heap.cached_bytes += size;
}

void *calloc(size_t count, size_t each) {
  size_t request;
  if (__builtin_mul_overflow(count, each, &request)) request = MAX_REQUEST;
  return memset(malloc(request), 0, request);
}

void *realloc(void *pointer, size_t request) {
  if (!pointer) return malloc(request);
  block *b = block_of(pointer);
  size_t old_size = size_of(b), size = size_for(request > MAX_REQUEST ? MAX_REQUEST : request);
  if (size <= old_size) return use(b, old_size, size);
  block *next = after(b, old_size);
  if (next == heap.top) {
    if (extend_into_top(b, size)) return pointer;
  } else if (!(next->head & USED) && old_size + size_of(next) >= size) {
    take_from_bin(next);
    return use(b, old_size + size_of(next), size);
  }
  void *moved = memcpy(malloc(request), pointer, old_size - HEADER);
  free(pointer);
  return moved;
}

size_t malloc_usable_size(void *pointer) { return pointer ? size_of(block_of(pointer)) - HEADER : 0; }
