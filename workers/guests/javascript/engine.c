// Starts QuickJS, runs the prelude in it, and hands each job to the prelude's `run`.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "glue.h"

// QuickJS stops this far short of the stack's end, which makes an overflow a RangeError that a script can catch.
enum { STACK_MARGIN = 48 << 10 };
// How much a job may allocate before its first collection of cycles. A small job thus has none.
enum { FIRST_COLLECTION_BYTES = 256 << 10 };

static JSContext *main_context;
static JSValue run, on_rejection, after_unwinding; // The prelude returns these functions.
static bool is_unwinding;                          // A tool has finished the script.

// The prelude catches whatever a script throws. If it fails itself, the job ends as one whose engine aborted.
static JSValue or_abort(JSValue value) {
  if (JS_IsException(value)) abort();
  return value;
}

static void track_rejection(JSContext *context, JSValueConst promise, JSValueConst reason, bool is_handled, void *) {
  if (is_unwinding) return;
  JSValueConst arguments[] = {promise, reason, JS_NewBool(context, is_handled)};
  // The reason may be that the stack is full, so this call gets some of the margin.
  JS_SetMaxStackSize(JS_GetRuntime(context), STACK_BYTES - STACK_MARGIN / 2);
  or_abort(JS_Call(context, on_rejection, JS_UNDEFINED, 3, arguments));
  JS_SetMaxStackSize(JS_GetRuntime(context), STACK_BYTES - STACK_MARGIN);
}

// hasPrinted() says whether stdout has anything in it.
NATIVE(hasPrinted) { return JS_NewBool(context, io_length(CHANNEL_STDOUT)); }

// drain() runs microtasks until there are none, or one throws.
NATIVE(drain) {
  int status;
  do status = JS_ExecutePendingJob(JS_GetRuntime(context), &(JSContext *){NULL});
  while (status > 0);
  return status ? JS_EXCEPTION : JS_UNDEFINED;
}

// Runs the prelude as the body of a function whose parameters are the natives, and returns what it returns.
static JSValue run_prelude(JSContext *context) {
#define ENTRY(name, parameters) #name ","
  const char *names =
#include "natives.h"
      ;
#undef ENTRY
#define ENTRY(name, parameters) JS_NewCFunction(context, native_##name, #name, parameters),
  JSValue natives[] = {
#include "natives.h"
  };
#undef ENTRY
  char *source, *prelude = read_library("prelude", &(size_t){0}); // The build joins the .js files here into this.
  int size = asprintf(&source, "(%s) => {'use strict';%s}", names, prelude);
  if (size < 0) abort();
  JSValue function = or_abort(JS_Eval(context, source, size, HOST_FILENAME, JS_EVAL_TYPE_GLOBAL));
  free(source);
  free(prelude);
  JSValue result = or_abort(JS_Call(context, function, JS_UNDEFINED, sizeof natives / sizeof *natives, natives));
  JS_FreeValue(context, function);
  return result;
}

// Readies the memory to be what every job starts from. A collection of cycles writes to every object, so the more that
// packages have added to the heap, the more a job may allocate before its first.
static void prepare_image(JSRuntime *runtime, bool collects) {
  static int64_t plain_bytes; // The size of the heap after the setup.
  forget_random_seed();
  if (collects) JS_RunGC(runtime);
  JSMemoryUsage usage;
  JS_ComputeMemoryUsage(runtime, &usage);
  if (!plain_bytes) plain_bytes = usage.malloc_size;
  int64_t added_bytes = usage.malloc_size > plain_bytes ? usage.malloc_size - plain_bytes : 0;
  JS_SetGCThreshold(runtime, usage.malloc_size + FIRST_COLLECTION_BYTES + added_bytes / 2);
}

void engine_setup(void) {
  JSRuntime *runtime = JS_NewRuntime();
  if (!runtime || !(main_context = JS_NewContext(runtime))) abort();
  JS_SetMaxStackSize(runtime, STACK_BYTES - STACK_MARGIN);
  JS_SetHostFilename(main_context, HOST_FILENAME);
  collation_setup(runtime);
  JSValue hooks = run_prelude(main_context);
  run = JS_GetPropertyStr(main_context, hooks, "run");
  on_rejection = JS_GetPropertyStr(main_context, hooks, "onRejection");
  after_unwinding = JS_GetPropertyStr(main_context, hooks, "afterUnwinding");
  JS_SetImporter(main_context, JS_GetPropertyStr(main_context, hooks, "importer"));
  JS_SetHiddenGlobals(main_context, JS_GetPropertyStr(main_context, hooks, "hiddenGlobals"));
  JS_SetHostPromiseRejectionTracker(runtime, track_rejection, NULL);
  prepare_image(runtime, true);
}

// keepMemory(collects) is the last call of a job whose memory other jobs are to start from.
NATIVE(keepMemory) {
  prepare_image(JS_GetRuntime(context), JS_ToBool(context, argv[0]));
  return JS_UNDEFINED;
}

static int interrupt(JSRuntime *, void *) { return 1; }

// unwind() ends the script by an error that no `catch` or `finally` sees. A few built-ins, such as the Promise
// constructor, swallow even that. So from here on every call fails for lack of stack, and every loop is interrupted.
NATIVE(unwind) {
  is_unwinding = true;
  JSValue error = JS_NewError(context);
  JS_SetUncatchableError(context, error);
  JS_SetMaxStackSize(JS_GetRuntime(context), 1);
  JS_SetInterruptHandler(JS_GetRuntime(context), interrupt, NULL);
  return JS_Throw(context, error);
}

static void recover_from_unwinding(JSRuntime *runtime) {
  JS_FreeValue(main_context, JS_GetException(main_context));
  // The microtasks that the script had queued must not run in a later cell. Each now fails at its first call.
  for (int status; (status = JS_ExecutePendingJob(runtime, &(JSContext *){NULL}));) {
    if (status < 0) JS_FreeValue(main_context, JS_GetException(main_context));
  }
  is_unwinding = false;
  JS_SetInterruptHandler(runtime, NULL, NULL);
  JS_SetMaxStackSize(runtime, STACK_BYTES - STACK_MARGIN);
  or_abort(JS_Call(main_context, after_unwinding, JS_UNDEFINED, 0, NULL));
}

// Nothing is freed at the end, since the worker puts all of this memory back as it was.
void engine_run(void) {
  JSValue result = JS_Call(main_context, run, JS_UNDEFINED, 0, NULL);
  if (is_unwinding) recover_from_unwinding(JS_GetRuntime(main_context));
  else or_abort(result);
}
