// The prelude's way to QuickJS's compiler and its ES modules. Compiled code is known by its handle, a value that is no
// object and that a script never sees.
#include "glue.h"

enum { NAMES, GET_VALUES }; // What a synthetic module keeps as its private value.

// Declares `name` as the module that a handle stands for.
#define MODULE(name, handle) \
  if (!JS_IsModule(handle)) return JS_ThrowTypeError(context, "not a module"); \
  JSModuleDef *name = JS_VALUE_GET_PTR(handle)

static JSValue compile_text(JSContext *context, JSValueConst *argv, int flags) {
  size_t size;
  const char *code = JS_ToCStringLen(context, &size, argv[0]), *filename = JS_ToCString(context, argv[1]);
  JSValue handle = code && filename ? JS_Eval(context, code, size, filename, flags | JS_EVAL_FLAG_COMPILE_ONLY) : JS_EXCEPTION;
  JS_FreeCString(context, code);
  JS_FreeCString(context, filename);
  if (JS_IsException(handle)) return handle;
  JSValue compiled = JS_NewObjectProto(context, JS_NULL);
  if (JS_IsModule(handle)) {
    JS_SetPropertyStr(context, compiled, "requests", JS_GetModuleRequests(context, JS_VALUE_GET_PTR(handle)));
    JS_SetPropertyStr(context, compiled, "meta", JS_GetImportMeta(context, JS_VALUE_GET_PTR(handle)));
  }
  JS_SetPropertyStr(context, compiled, "handle", handle);
  return compiled;
}

// Each of these takes (code, filename) and runs nothing. It gives {handle}, and for an ES module also {requests, meta}.
// A job's script is a module only if it has syntax that needs one.
NATIVE(compileJob) { return compile_text(context, argv, JS_EVAL_FLAG_ASYNC | JS_EVAL_FLAG_JOB); }
NATIVE(compileScript) { return compile_text(context, argv, JS_EVAL_TYPE_GLOBAL); }
NATIVE(compileModule) { return compile_text(context, argv, JS_EVAL_TYPE_MODULE); }

// runCompiled(handle) returns a script's value, which for a job's is a promise. A module is first linked, which may
// throw, and gives a promise that it and all that it imports have run.
NATIVE(runCompiled) { return JS_EvalFunction(context, JS_DupValue(context, argv[0])); }

// Declares each of the names as an export if `values` is undefined, and otherwise sets it.
static int export_each(JSContext *context, JSModuleDef *module, JSValueConst names, JSValueConst values) {
  int64_t count;
  int status = JS_GetLength(context, names, &count);
  for (int64_t i = 0; !status && i < count; i++) {
    JSValue name = JS_GetPropertyInt64(context, names, i);
    const char *text = JS_ToCString(context, name);
    if (!text) status = -1;
    else if (JS_IsUndefined(values)) status = JS_AddModuleExport(context, module, text);
    else status = JS_SetModuleExport(context, module, text, JS_GetPropertyInt64(context, values, i));
    JS_FreeCString(context, text);
    JS_FreeValue(context, name);
  }
  return status;
}

static int run_synthetic(JSContext *context, JSModuleDef *module) {
  JSValue kept = JS_GetModulePrivateValue(context, module);
  JSValue names = JS_GetPropertyUint32(context, kept, NAMES), get_values = JS_GetPropertyUint32(context, kept, GET_VALUES);
  JSValue values = JS_Call(context, get_values, JS_UNDEFINED, 0, NULL);
  int status = JS_IsException(values) ? -1 : export_each(context, module, names, values);
  JS_FreeValue(context, values);
  JS_FreeValue(context, get_values);
  JS_FreeValue(context, names);
  JS_FreeValue(context, kept);
  return status;
}

// syntheticModule(names, getValues) gives the handle of a module with those exports. When its turn to run comes, it
// calls the function for an array of their values.
NATIVE(syntheticModule) {
  JSModuleDef *module = JS_NewCModule(context, "synthetic", run_synthetic);
  if (!module || export_each(context, module, argv[0], JS_UNDEFINED)) return JS_EXCEPTION;
  JSValue kept[] = {[NAMES] = JS_DupValue(context, argv[0]), [GET_VALUES] = JS_DupValue(context, argv[1])};
  JS_SetModulePrivateValue(context, module, JS_NewArrayFrom(context, 2, kept));
  return JS_DupValue(context, JS_MKPTR(JS_TAG_MODULE, module));
}

// answerRequest(handle, index, handle of the answer). A module may run once all the requests below it have answers.
NATIVE(answerRequest) {
  MODULE(module, argv[0]);
  MODULE(answer, argv[2]);
  JS_AnswerModuleRequest(module, JS_VALUE_GET_INT(argv[1]), answer);
  return JS_UNDEFINED;
}

// moduleState(handle) gives {awaits, running, finished, failed, result}. The result is its error, or a job's value.
NATIVE(moduleState) {
  MODULE(module, argv[0]);
  return JS_GetModuleState(context, module);
}

NATIVE(moduleNamespace) {
  MODULE(module, argv[0]);
  return JS_GetModuleNamespace(context, module);
}

// callerFile() gives the file name of the code that called the function which calls this, or undefined.
NATIVE(callerFile) {
  JSAtom name = JS_GetScriptOrModuleName(context, 2);
  if (name == JS_ATOM_NULL) return JS_UNDEFINED;
  JSValue text = JS_AtomToString(context, name);
  JS_FreeAtom(context, name);
  return text;
}
