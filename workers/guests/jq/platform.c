// What jq expects of its platform, and of its own util.c, which is not compiled because it is mostly about files.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <wasm_simd128.h>

#include "glue.h"

// There is no home folder.
jv expand_path(jv path) { return path; }
jv get_home(void) { return jv_invalid_with_msg(jv_string("Could not find home directory.")); }

// On Linux this is another name for lgamma.
double gamma(double x) { return lgamma(x); }

// Finds the places where the needle's first and last bytes both match, sixteen at a time, and compares only those.
const void *_jq_memmem(const void *haystack, size_t size, const void *needle, size_t needle_size) {
  const char *at = haystack, *end = at + size, *wanted = needle;
  // A long needle could be compared at nearly every place. The C library's search is slower, but never quadratic.
  if (needle_size == 0 || needle_size > 32) return memmem(haystack, size, needle, needle_size);
  v128_t first = wasm_i8x16_splat(wanted[0]), last = wasm_i8x16_splat(wanted[needle_size - 1]);
  for (; (size_t)(end - at) >= needle_size + 15; at += 16) {
    v128_t matches = wasm_v128_and(wasm_i8x16_eq(wasm_v128_load(at), first),
                                   wasm_i8x16_eq(wasm_v128_load(at + needle_size - 1), last));
    for (unsigned places = wasm_i8x16_bitmask(matches); places; places &= places - 1) {
      if (!memcmp(at + __builtin_ctz(places), wanted, needle_size)) return at + __builtin_ctz(places);
    }
  }
  for (; (size_t)(end - at) >= needle_size; at++) {
    if (*at == *wanted && !memcmp(at, wanted, needle_size)) return at;
  }
  return NULL;
}

typedef int comparison(const void *, const void *);

static void merge_sort(char *first, size_t count, size_t size, comparison *compare, char *spare) {
  if (count < 2) return;
  char *right = first + count / 2 * size, *end = first + count * size;
  merge_sort(first, count / 2, size, compare, spare);
  merge_sort(right, count - count / 2, size, compare, spare);
  // The left half moves aside, and the two merge into place. Once it is used up, the rest is where it belongs.
  char *left = spare, *left_end = spare + (right - first);
  copy_bytes(left, first, right - first);
  for (; left < left_end; first += size) {
    char **smaller = right < end && compare(left, right) > 0 ? &right : &left;
    copy_bytes(first, *smaller, size);
    *smaller += size;
  }
}

// Comparing JSON values is slow, and the C library's smoothsort compares more than twice as often as a merge sort.
void qsort(void *first, size_t count, size_t size, comparison *compare) {
  char *spare = malloc(count / 2 * size);
  merge_sort(first, count, size, compare, spare);
  free(spare);
}
