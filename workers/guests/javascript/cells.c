// The prelude's way to what QuickJS does for a session. See the patch "cells".
#include "glue.h"

// beginCell() also makes Math.random seed itself again, so that two branches of a session never share its numbers.
NATIVE(beginCell) {
  JS_BeginCell(context);
  forget_random_seed();
  return JS_UNDEFINED;
}

// endCell(handle) takes the handle of the cell's script, if that compiled.
NATIVE(endCell) {
  JS_EndCell(context, JS_IsModule(argv[0]) ? JS_VALUE_GET_PTR(argv[0]) : NULL);
  return JS_UNDEFINED;
}

// forgetGlobal(name) removes whatever a cell has declared by that name.
NATIVE(forgetGlobal) {
  JSAtom name = JS_ValueToAtom(context, argv[0]);
  if (name == JS_ATOM_NULL) return JS_EXCEPTION;
  JS_ForgetGlobal(context, name);
  JS_FreeAtom(context, name);
  return JS_UNDEFINED;
}
