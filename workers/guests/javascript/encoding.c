// Text to UTF-8 and back, for TextEncoder and TextDecoder.
#include "glue.h"

// encode(text) returns a Uint8Array.
NATIVE(encode) {
  size_t size;
  const char *text = JS_ToCStringLen(context, &size, argv[0]);
  if (!text) return JS_EXCEPTION;
  JSValue bytes = JS_NewUint8ArrayCopy(context, (const uint8_t *)text, size);
  JS_FreeCString(context, text);
  return bytes;
}

// decode(bytes) takes a Uint8Array.
NATIVE(decode) {
  size_t size;
  const uint8_t *bytes = JS_GetUint8Array(context, &size, argv[0]);
  return bytes ? JS_NewStringLen(context, (const char *)bytes, size) : JS_EXCEPTION;
}
