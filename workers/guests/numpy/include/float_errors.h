// Works out which floating-point errors a processor would have flagged, from operands and results. The patch
// numpy/08-floating-point-errors.patch calls these, so that NumPy warns, or raises under `errstate`, as it does elsewhere.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef void ufunc_loop(char **operands, const long long *count, const long long *strides, void *data);

// A loop with one or two inputs and one output, all of one type.
typedef struct {
  int inputs, item_size; // The size is that of a float or a double, or 0 for a loop that is not watched.
  bool has_poles;        // Whether an infinite result is always a division by zero, as it is for a logarithm.
} watched_loop;

// Runs the loop, and raises the flags that its results call for.
void run_watched(const watched_loop *, ufunc_loop *, char *const *operands, long long count, const long long *strides, void *data);

// Raises the flag, if any, for one result.
void flag_result(long double result, long double a, long double b);

// These convert a float as x86-64 does. WebAssembly would silently give the nearest integer, and 0 for NaN.
int32_t invalid_int32(void);
int64_t invalid_int64(void);

static inline int32_t to_int32(double x) { return x > -0x1p31 - 1 && x < 0x1p31 ? (int32_t)x : invalid_int32(); }
static inline int64_t to_int64(double x) { return x >= -0x1p63 && x < 0x1p63 ? (int64_t)x : invalid_int64(); }
static inline uint64_t to_uint64(double x) { return x >= 0x1p63 ? to_int64(x - 0x1p63) ^ INT64_MIN : to_int64(x); }

static inline float to_float(double x) {
  if (__builtin_isinf((float)x)) flag_result((float)x, x, x);
  return x;
}
