// See include/float_errors.h. Underflow is never flagged, since a result does not show whether it was exact.
#include <fenv.h>
#include <float_errors.h>
#include <math.h>

enum { BLOCK = 1024 }; // So many results are checked at a time, while they are still in the processor's cache.
enum { SAW_NAN = 1, SAW_INFINITY = 2, SAW_ZERO = 4 };

#define KIND(x) (isnan(x) ? SAW_NAN : isinf(x) ? SAW_INFINITY : (x) == 0 ? SAW_ZERO : 0)

static int kind_at(const char *at, int size) {
  return size == sizeof(double) ? KIND(*(const double *)at) : KIND(*(const float *)at);
}

static void flag(int result, int operands, bool has_poles) {
  if (result == SAW_NAN && !(operands & SAW_NAN)) feraiseexcept(FE_INVALID);
  if (result == SAW_INFINITY && !(operands & (SAW_NAN | SAW_INFINITY)))
    feraiseexcept(has_poles || operands & SAW_ZERO ? FE_DIVBYZERO : FE_OVERFLOW);
}

void flag_result(long double result, long double a, long double b) { flag(KIND(result), KIND(a) | KIND(b), false); }

int32_t invalid_int32(void) {
  feraiseexcept(FE_INVALID);
  return INT32_MIN;
}

int64_t invalid_int64(void) {
  feraiseexcept(FE_INVALID);
  return INT64_MIN;
}

// Adding 1 to an exponent carries into the sign only if the number is not finite. The compiler can vectorise that.
static bool are_finite(const char *at, int count, int stride, int size) {
  if (stride == sizeof(double) && size == stride) {
    uint64_t carries = 0;
    for (int i = 0; i < count; i++) carries |= (((const uint64_t *)at)[i] & INT64_MAX) + (1ull << 52);
    return !(carries >> 63);
  }
  uint32_t carries = 0, one = size == sizeof(double) ? 1 << 20 : 1 << 23;
  for (int i = 0; i < count; i++) carries |= (*(const uint32_t *)(at + i * stride + size - 4) & INT32_MAX) + one;
  return !(carries >> 31);
}

// A reduction has one result, which is also its first input. It is not split, since that would change how a sum rounds.
static void run_reduction(const watched_loop *watched, ufunc_loop *loop, char *const *operands, long long count,
                          const long long *strides, void *data) {
  int size = watched->item_size, kinds = 0;
  char *out = operands[watched->inputs];
  for (int k = 0; k < watched->inputs; k++) kinds |= operands[k] == out ? kind_at(out, size) : 0;
  loop((char **)operands, &count, strides, data);
  if (are_finite(out, 1, 0, size)) return;
  for (int k = 0; k < watched->inputs; k++)
    for (int i = 0; operands[k] != out && i < count; i++) kinds |= kind_at(operands[k] + i * strides[k], size);
  flag(kind_at(out, size), count > 1 ? kinds & ~SAW_ZERO : kinds, watched->has_poles);
}

// Whether the results overwrite this input. That of an accumulation is the result before, which stays as it is.
static bool is_overwritten(const char *in, int stride, const char *out, int out_stride, int count) {
  return stride == out_stride && (in - out) % stride == 0 && (in - out) / stride >= 0 && (in - out) / stride < count;
}

void run_watched(const watched_loop *watched, ufunc_loop *loop, char *const *operands, long long count,
                 const long long *strides, void *data) {
  int inputs = watched->inputs, size = watched->item_size, out_stride = strides[inputs];
  if (!out_stride) return run_reduction(watched, loop, operands, count, strides, data);
  uint8_t before[2][BLOCK];
  for (long long done = 0, block; (block = count - done < BLOCK ? count - done : BLOCK); done += block) {
    char *at[3];
    bool is_noted[2];
    for (int k = 0; k <= inputs; k++) at[k] = operands[k] + done * strides[k];
    for (int k = 0; k < inputs; k++) {
      is_noted[k] = is_overwritten(at[k], strides[k], at[inputs], out_stride, block);
      for (int i = 0; is_noted[k] && i < block; i++) before[k][i] = kind_at(at[k] + i * out_stride, size);
    }
    loop(at, &block, strides, data);
    if (are_finite(at[inputs], block, out_stride, size)) continue;
    for (int i = 0; i < block; i++) {
      int result = kind_at(at[inputs] + i * out_stride, size), kinds = 0;
      if (!(result & (SAW_NAN | SAW_INFINITY))) continue;
      for (int k = 0; k < inputs; k++) kinds |= is_noted[k] ? before[k][i] : kind_at(at[k] + i * strides[k], size);
      flag(result, kinds, watched->has_poles);
    }
  }
}
