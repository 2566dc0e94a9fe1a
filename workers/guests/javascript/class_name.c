// Tells structuredClone what an object really is, which a script can hide from every test written in JavaScript.
#include "glue.h"

// className(value): the name of an object's class in the engine, whatever its prototype and its toStringTag say.
// A primitive has none.
NATIVE(className) {
  if (!JS_IsObject(argv[0])) return JS_UNDEFINED;
  // The engine calls the class of a proxy "Object".
  if (JS_IsProxy(argv[0])) return JS_NewString(context, "Proxy");
  JSAtom atom = JS_GetClassName(JS_GetRuntime(context), JS_GetClassID(argv[0]));
  JSValue name = JS_AtomToString(context, atom);
  JS_FreeAtom(context, atom);
  return name;
}
