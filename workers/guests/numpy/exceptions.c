// The guest's C++ library cannot unwind a stack, so a `throw` ends the job. NumPy checks its arguments before it calls
// C++, which leaves only std::bad_alloc; and a job that ends after memory was refused is reported as memory_limit.
#include <stddef.h>

void *__cxa_allocate_exception(size_t) { __builtin_trap(); }
void __cxa_throw(void *, void *, void *(*)(void *)) { __builtin_trap(); }
void __cxa_rethrow(void) { __builtin_trap(); }
