// The interpreter's allocator for small blocks. The build gives it these in place of the C library's functions.
//
// CPython is built for WASI without its own allocator, so each object would come from dlmalloc, which puts it in any
// hole of the image and writes to its neighbours. A small job would then write to hundreds of pages, and each must be
// copied back afterwards. Here, blocks of one size lie together in a pool, which is also quicker.
#include <malloc.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "host.h"

enum { STEP = 16, MAX_SMALL = 512, SIZES = MAX_SMALL / STEP, POOL_BITS = 14, POOL_BYTES = 1 << POOL_BITS };
// A pool leaves this much for dlmalloc's header of the next one, so that pools can lie end to end.
enum { POOL_GAP = 16, MAX_POOLS = 1 << (31 - POOL_BITS) };

typedef struct pool {
  void *freed;                // Each freed block holds the address of the next.
  char *fresh;                // No block from here on has been used yet.
  uint32_t block_size, spare; // `spare` counts the blocks of both kinds.
  uint32_t capacity;
  struct pool *next, *before; // The pools of its size that have a spare block.
  _Alignas(STEP) char blocks[];
} pool;

static pool *usable[SIZES];
static uint8_t is_pool[MAX_POOLS / 8]; // A bit for each place where a pool could be.

static pool *pool_of(const void *block) {
  uintptr_t number = (uintptr_t)block >> POOL_BITS;
  return is_pool[number / 8 % sizeof is_pool] >> number % 8 & 1 ? (pool *)(number << POOL_BITS) : NULL;
}

static void flip_mark(const pool *p) {
  uintptr_t number = (uintptr_t)p >> POOL_BITS;
  is_pool[number / 8] ^= 1 << number % 8;
}

static pool **list_for(size_t size) { return &usable[size ? (size - 1) / STEP : 0]; }

static void list(pool *p) {
  pool **first = list_for(p->block_size);
  p->before = NULL;
  if ((p->next = *first)) p->next->before = p;
  *first = p;
}

static void unlist(pool *p) {
  if (p->next) p->next->before = p->before;
  *(p->before ? &p->before->next : list_for(p->block_size)) = p->next;
}

__attribute__((noinline)) static pool *add_pool(size_t size) {
  void *memory;
  if (posix_memalign(&memory, POOL_BYTES, POOL_BYTES - POOL_GAP)) return NULL;
  pool *p = memory;
  uint32_t block_size = (list_for(size) - usable + 1) * STEP, count = (POOL_BYTES - POOL_GAP - sizeof *p) / block_size;
  *p = (pool){.fresh = p->blocks, .block_size = block_size, .spare = count, .capacity = count};
  flip_mark(p);
  list(p);
  return p;
}

// An empty pool goes back to dlmalloc, for any other use. The last of its size stays, since it is soon wanted again.
__attribute__((noinline)) static void remove_pool(pool *p) {
  if (!p->next && !p->before) return;
  unlist(p);
  flip_mark(p);
  free(p);
}

EXPORT("small_malloc") void *small_malloc(size_t size) {
  if (size > MAX_SMALL) return malloc(size);
  pool *p = *list_for(size);
  if (!p && !(p = add_pool(size))) return malloc(size); // There may be a hole that is too small for a pool.
  void *block = p->freed;
  if (block) {
    p->freed = *(void **)block;
  } else {
    block = p->fresh;
    p->fresh += p->block_size;
  }
  if (!--p->spare) unlist(p);
  return block;
}

// A session keeps each word that differs from the image, where free memory is zeros. So its cells wipe what they free.
// A large block is left as it is, since most of its pages may never have been touched.
enum { MAX_WIPED = 64 << 10 };
static bool wipes_freed_blocks;

// This is in guest.wit.
EXPORT("wipe-freed-blocks") void wipe_freed_blocks(void) { wipes_freed_blocks = true; }

static void wipe(void *block, size_t size) {
  memset(block, 0, size);
  __asm__ volatile("" ::: "memory"); // The compiler would otherwise drop a write to memory that is about to be freed.
}

EXPORT("small_free") void small_free(void *block) {
  pool *p = pool_of(block);
  if (wipes_freed_blocks && block) {
    size_t size = p ? p->block_size : malloc_usable_size(block);
    if (size <= MAX_WIPED) wipe(block, size);
  }
  if (!p) return free(block);
  *(void **)block = p->freed;
  p->freed = block;
  if (!p->spare++) list(p);
  else if (p->spare == p->capacity) remove_pool(p);
}

EXPORT("small_calloc") void *small_calloc(size_t count, size_t each) {
  if ((uint64_t)count * each > MAX_SMALL) return calloc(count, each);
  void *block = small_malloc(count * each);
  return block ? memset(block, 0, count * each) : NULL;
}

EXPORT("small_realloc") void *small_realloc(void *block, size_t size) {
  pool *p = pool_of(block);
  if (!p) return block ? realloc(block, size) : small_malloc(size);
  size_t held = p->block_size;
  if (size <= held && size + STEP > held * 3 / 4) return block;
  void *moved = small_malloc(size);
  if (!moved) return size <= held ? block : NULL;
  memcpy(moved, block, size < held ? size : held);
  small_free(block);
  return moved;
}

// This is in guest.wit. It makes the blocks that come next lie close together, so that a small job writes to few pages.
EXPORT("start-afresh") void start_afresh(void) {
  // A pool with no spare block is in no list. So these give up theirs, and come back only if a block is freed.
  for (int index = 0; index < SIZES; index++) {
    for (pool *p = usable[index]; p; p = p->next) {
      p->capacity -= p->spare;
      p->spare = 0;
      p->freed = NULL;
    }
    usable[index] = NULL;
  }
  for (size_t size = STEP; size <= MAX_SMALL; size += STEP) {
    pool *p = add_pool(size);
    if (p) wipe(p->blocks, p->capacity * size);
  }
  // Then dlmalloc's holes are filled, but for those that are large enough to hold all that a small job needs.
  enum { ROOMY = 256 << 10 };
  void *held = NULL;
  char *end = (char *)(io_pages() * WASM_PAGE);
  for (char *room; (room = malloc(ROOMY));) {
    *(void **)room = held;
    held = room;
    if (room + ROOMY > end) break;
  }
  for (size_t size = ROOMY / 2; held && size >= STEP; size /= 2) {
    void *volatile filler;
    while ((filler = malloc(size - sizeof(size_t))) && filler < held) {}
    free(filler);
  }
  for (void *next; held; held = next) {
    next = *(void **)held;
    wipe(held, ROOMY); // What a session writes over zeros makes a smaller patch than it would over old data.
    free(held);
  }
}
