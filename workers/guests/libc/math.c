// Corrections to the C library's mathematics. The build renames each call of a function to its correction here.
#include <math.h>

double(acosh)(double);

// musl takes a large negative number for a positive one, and gives a finite result where there is none.
double checked_acosh(double x) { return x >= 1 ? (acosh)(x) : NAN; }
