"use strict";
// node:util/types. The engine's own class of a value decides, which a script cannot fake.
const { className } = internals;

const isOf = (...names) => (value) => names.includes(className(value));
const SAME_NAMES = `ArrayBuffer SharedArrayBuffer DataView Date RegExp Map Set WeakMap WeakSet Promise Proxy Int8Array Uint8Array
  Uint8ClampedArray Int16Array Uint16Array Int32Array Uint32Array Float16Array Float32Array Float64Array BigInt64Array BigUint64Array`;
const BOXES = ["Number", "String", "Boolean", "BigInt", "Symbol"];

module.exports = {
  isAnyArrayBuffer: isOf("ArrayBuffer", "SharedArrayBuffer"),
  isArgumentsObject: isOf("Arguments"),
  isArrayBufferView: ArrayBuffer.isView,
  isTypedArray: (value) => ArrayBuffer.isView(value) && className(value) !== "DataView",
  isAsyncFunction: isOf("AsyncFunction", "AsyncGeneratorFunction"),
  isGeneratorFunction: isOf("GeneratorFunction", "AsyncGeneratorFunction"),
  isGeneratorObject: isOf("Generator", "AsyncGenerator"),
  isMapIterator: isOf("Map Iterator"),
  isSetIterator: isOf("Set Iterator"),
  isNativeError: isOf("Error"),
  isBoxedPrimitive: isOf(...BOXES),
};
for (const name of SAME_NAMES.split(/\s+/)) module.exports[`is${name}`] = isOf(name);
for (const name of BOXES) module.exports[`is${name}Object`] = isOf(name);
