// Quick operations on short runs of bytes, for the glue and for our patches.
#ifndef SANDPOOL_BYTES_H
#define SANDPOOL_BYTES_H

#include <stddef.h>
#include <wasm_simd128.h>

// Like memcpy. That becomes memory.copy, which is a call out of WebAssembly, and costs more than a short copy does.
static inline void copy_bytes(void *restrict destination, const void *restrict source, size_t count) {
  char *to = destination;
  const char *from = source;
  if (count > 256) {
    __builtin_memcpy(to, from, count);
  } else if (count >= 16) {
    for (size_t at = 0; at + 16 < count; at += 16) {
      wasm_v128_store(to + at, wasm_v128_load(from + at));
      __asm__ volatile(""); // This keeps the compiler from turning the loop back into memory.copy.
    }
    wasm_v128_store(to + count - 16, wasm_v128_load(from + count - 16));
  } else if (count >= 8) {
    __builtin_memcpy(to, from, 8);
    __builtin_memcpy(to + count - 8, from + count - 8, 8);
  } else if (count >= 4) {
    __builtin_memcpy(to, from, 4);
    __builtin_memcpy(to + count - 4, from + count - 4, 4);
  } else if (count) {
    to[0] = from[0];
    to[count / 2] = from[count / 2];
    to[count - 1] = from[count - 1];
  }
}

// How many bytes at the start are ASCII.
static inline size_t count_ascii(const char *text, size_t count) {
  size_t at = 0;
  for (; at + 16 <= count; at += 16) {
    unsigned others = wasm_i8x16_bitmask(wasm_v128_load(text + at));
    if (others) return at + __builtin_ctz(others);
  }
  while (at < count && (signed char)text[at] >= 0) at++;
  return at;
}

// How many bytes at the start are printable ASCII other than a quote or a backslash, and so are themselves in JSON.
static inline size_t count_plain(const char *text, size_t count) {
  size_t at = 0;
  for (; at + 16 <= count; at += 16) {
    v128_t bytes = wasm_v128_load(text + at);
    // Adding one makes DEL negative, as every byte above it is already, so one signed comparison finds both ends.
    v128_t unprintable = wasm_i8x16_lt(wasm_i8x16_add(bytes, wasm_i8x16_splat(1)), wasm_i8x16_splat(' ' + 1));
    v128_t special = wasm_v128_or(wasm_i8x16_eq(bytes, wasm_i8x16_splat('"')), wasm_i8x16_eq(bytes, wasm_i8x16_splat('\\')));
    unsigned others = wasm_i8x16_bitmask(wasm_v128_or(unprintable, special));
    if (others) return at + __builtin_ctz(others);
  }
  while (at < count && text[at] >= ' ' && text[at] <= '~' && text[at] != '"' && text[at] != '\\') at++;
  return at;
}

#endif
