// WebAssembly has no floating-point flags, so libc names none. These are for the flags that flags.c keeps.
#pragma once

#define FE_INVALID 1
#define FE_DIVBYZERO 2
#define FE_OVERFLOW 4
#define FE_UNDERFLOW 8
#define FE_INEXACT 16
#define FE_ALL_EXCEPT 31

#define FE_TONEAREST 0

typedef unsigned long fexcept_t;
typedef struct {
  unsigned long unused;
} fenv_t;
