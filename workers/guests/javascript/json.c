// The quick half of the replacer with which the prelude writes a value as JSON.
#include <math.h>

#include "glue.h"

enum { REPLACER, PLAIN_OBJECT, OBJECT_PROTOTYPE, DATA_COUNT }; // What `skipPlainData` binds to its function.

static bool is_plain_data(JSContext *context, JSValueConst value, JSValueConst *data) {
  if (JS_TAG_IS_FLOAT64(JS_VALUE_GET_TAG(value))) return isfinite(JS_VALUE_GET_FLOAT64(value));
  if (JS_IsNumber(value) || JS_IsString(value) || JS_IsBool(value) || JS_IsArray(value)) return true;
  if (JS_GetClassID(value) != JS_GetClassID(data[PLAIN_OBJECT])) return false;
  JSValue prototype = JS_GetPrototype(context, value);
  bool is_plain = JS_IsStrictEqual(context, prototype, data[OBJECT_PROTOTYPE]);
  JS_FreeValue(context, prototype);
  return is_plain;
}

static JSValue replace(JSContext *context, JSValueConst holder, int argc, JSValueConst *argv, int, JSValueConst *data) {
  if (is_plain_data(context, argv[1], data)) return JS_DupValue(context, argv[1]);
  return JS_Call(context, data[REPLACER], holder, argc, argv);
}

// skipPlainData(replacer) returns a replacer for JSON.stringify. It keeps each finite number, string, boolean, array
// and plain object as it is, and calls the given one only for the rest, since a call of JavaScript is far slower.
NATIVE(skipPlainData) {
  JSValue object = JS_NewObject(context);
  if (JS_IsException(object)) return object;
  JSValue prototype = JS_GetPrototype(context, object);
  JSValueConst data[DATA_COUNT] = {[REPLACER] = argv[0], [PLAIN_OBJECT] = object, [OBJECT_PROTOTYPE] = prototype};
  JSValue replacer = JS_NewCFunctionData(context, replace, 2, 0, DATA_COUNT, data);
  JS_FreeValue(context, prototype);
  JS_FreeValue(context, object);
  return replacer;
}
