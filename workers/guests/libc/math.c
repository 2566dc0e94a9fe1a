// Corrections to the C library's mathematics. A function here replaces the library's own of the same name. Where
// the correction needs the original, the build renames each call to the correction instead.
#include <math.h>

double(acosh)(double);

// musl takes a large negative number for a positive one, and gives a finite result where there is none.
double checked_acosh(double x) { return x >= 1 ? (acosh)(x) : NAN; }

// The toolchain's exp10 is often wrong in its last digits, even for a whole number. Its pow is not.
double exp10(double x) {
  volatile double ten = 10; // This keeps the compiler from turning the call back into exp10.
  return pow(ten, x);
}

// The toolchain's exp misses the nearest double about once in ten times, as it does for exp(1), and cosh, erfc and
// tgamma inherit that. This one sums the large terms of the series exactly, and so misses about once in a thousand.
double exp(double x) {
  // The first of these has 32 significant bits, so its product with any exponent is exact.
  static const double LN2_HIGH = 0x1.62e42feep-1, LN2_LOW = 0x1.a39ef35793c76p-33;
  static const double INVERSE_FACTORIALS[] = {
      1. / 1307674368000, 1. / 87178291200, 1. / 6227020800, 1. / 479001600, 1. / 39916800, 1. / 3628800, 1. / 362880,
      1. / 40320,         1. / 5040,        1. / 720,        1. / 120,       1. / 24,       1. / 6,
  };
  if (!(fabs(x) < 750)) return x < 0 ? 0 : x * INFINITY;
  // x = exponent * ln 2 + high + low, where `high` has so few bits that 1 + high + high * high / 2 is exact.
  double exponent = rint(x * M_LOG2E), reduced = x - exponent * LN2_HIGH;
  double high = rint(reduced * 0x1p25) * 0x1p-25, low = (reduced - high) - exponent * LN2_LOW;
  double r = high + low, series = 0;
  for (unsigned i = 0; i < sizeof INVERSE_FACTORIALS / sizeof(double); i++) series = series * r + INVERSE_FACTORIALS[i];
  double small_terms = low + low * (high + low / 2) + r * r * r * series;
  return scalbn((1 + high + high * high / 2) + small_terms, exponent);
}
