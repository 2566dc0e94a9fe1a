// Floating-point flags, kept in a variable. NumPy raises some itself: that is how a loop reports a singular matrix, or
// an integer that overflowed or was divided by zero.
#include <fenv.h>

// Each native module gets a copy of this file. A weak symbol makes them all share one variable.
__attribute__((weak, visibility("default"))) int sandpool_float_flags;

int fetestexcept(int flags) { return sandpool_float_flags & flags; }

int feraiseexcept(int flags) {
  sandpool_float_flags |= flags;
  return 0;
}

int feclearexcept(int flags) {
  sandpool_float_flags &= ~flags;
  return 0;
}
