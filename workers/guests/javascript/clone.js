// structuredClone. It goes by what an object really is and holds, whatever its prototype or its own properties claim.

const { getOwnPropertyDescriptor, hasOwn } = Object;
const getter = (prototype, name) => method(getOwnPropertyDescriptor(prototype, name).get);
const viewGetters = (prototype) => ({
  buffer: getter(prototype, "buffer"),
  byteOffset: getter(prototype, "byteOffset"),
  byteLength: getter(prototype, "byteLength"),
});
const typedArrayPrototype = getPrototypeOf(Uint8Array.prototype);
const TYPED_ARRAY_GETTERS = viewGetters(typedArrayPrototype);
const DATA_VIEW_GETTERS = viewGetters(DataView.prototype);
const typedArrayKeys = method(typedArrayPrototype.keys);
const mapEntries = method(Map.prototype.entries);
const setValues = method(Set.prototype.values);

const byName = (types, valueFor) => new Map(types.map((type) => [type.name, valueFor(type)]));
const UNBOXERS = byName([Boolean, Number, String, BigInt], (type) => method(type.prototype.valueOf));
const ERROR_TYPES = byName([EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError], (type) => type);
const VIEW_TYPES = byName(
  [
    DataView, Int8Array, Uint8Array, Uint8ClampedArray, Int16Array, Uint16Array, Int32Array, Uint32Array,
    BigInt64Array, BigUint64Array, Float16Array, Float32Array, Float64Array,
  ],
  (type) => type,
);

const dataCloneError = (message) => new DOMException(message, "DataCloneError");

function cloneBuffer(buffer) {
  if (buffer.detached) throw dataCloneError("a detached ArrayBuffer cannot be cloned");
  const bytes = new Uint8Array(buffer);
  const twin = new ArrayBuffer(bytes.length, buffer.resizable ? { maxByteLength: buffer.maxByteLength } : undefined);
  new Uint8Array(twin).set(bytes);
  return twin;
}

// Whether a view still lies within its buffer, which may have shrunk or been detached.
function isInBounds(view) {
  try {
    if (className(view) === "DataView") DATA_VIEW_GETTERS.byteLength(view);
    else typedArrayKeys(view);
    return true;
  } catch {
    return false;
  }
}

// Whether a view that ends at `end` grows and shrinks with its resizable buffer. The language has no way to ask, so
// this resizes the buffer, looks at the view, and puts the buffer back as it was.
function tracksLength(view, getters, end, elementSize) {
  const buffer = getters.buffer(view);
  const [size, viewSize] = [buffer.byteLength, getters.byteLength(view)];
  if (end + elementSize <= size) return false;
  const canGrow = end + elementSize <= buffer.maxByteLength;
  if (!canGrow && viewSize === 0) return false;
  const trialSize = canGrow ? end + elementSize : end - elementSize;
  const cutOff = new Uint8Array(buffer).slice(trialSize);
  buffer.resize(trialSize);
  const tracks = isInBounds(view) && getters.byteLength(view) !== viewSize;
  buffer.resize(size);
  if (cutOff.length) new Uint8Array(buffer).set(cutOff, trialSize);
  return tracks;
}

function cloneView(view, type, work) {
  if (!isInBounds(view)) throw dataCloneError(`a ${type.name} whose buffer is detached or too short cannot be cloned`);
  const getters = type === DataView ? DATA_VIEW_GETTERS : TYPED_ARRAY_GETTERS;
  const buffer = startClone(getters.buffer(view), work);
  const [offset, size, elementSize] = [getters.byteOffset(view), getters.byteLength(view), type.BYTES_PER_ELEMENT ?? 1];
  const tracks = buffer.resizable && tracksLength(view, getters, offset + size, elementSize);
  return new type(buffer, offset, tracks ? undefined : size / elementSize);
}

// An error keeps its standard type, message, stack and cause. As in Node, it loses any other name or property.
function cloneErrorWithoutCause(original) {
  const message = getOwnPropertyDescriptor(original, "message");
  const type = ERROR_TYPES.get(`${original.name}`) ?? Error;
  const twin = message && "value" in message ? new type(`${message.value}`) : new type();
  const { stack } = original;
  define(twin, { stack: typeof stack === "string" ? stack : undefined });
  return twin;
}

// Clones an object of a kind that holds no values of the script's choosing.
function cloneLeaf(value, kind, work) {
  if (kind === "Date") return new Date(value);
  if (kind === "RegExp") return new RegExp(value);
  if (kind === "ArrayBuffer") return cloneBuffer(value);
  if (VIEW_TYPES.has(kind)) return cloneView(value, VIEW_TYPES.get(kind), work);
  if (UNBOXERS.has(kind)) return Object(UNBOXERS.get(kind)(value));
  if (kind !== "DOMException") throw dataCloneError(`${kind} objects cannot be cloned`);
  const twin = new DOMException(value.message, value.name);
  define(twin, { stack: value.stack });
  return twin;
}

// Returns a value's clone, which for a container is still empty, and notes in `work` what is left to put in it.
// `work.clones` maps each object met so far to its clone, and `work.unfilled` is a stack of containers.
function startClone(value, work) {
  const type = typeof value;
  if (type === "function" || type === "symbol") throw dataCloneError(`a ${type} cannot be cloned`);
  if (type !== "object" || value === null) return value;
  let twin = work.clones.get(value);
  if (twin) return twin;
  const kind = className(value);
  let items; // They are listed now, since a getter may add more.
  if (kind === "Object" || kind === "Array") {
    twin = kind === "Array" ? new Array(value.length) : {};
    items = keys(value);
  } else if (kind === "Map") {
    twin = new Map();
    items = [...mapEntries(value)].flat();
  } else if (kind === "Set") {
    twin = new Set();
    items = [...setValues(value)];
  } else if (kind === "Error") {
    twin = cloneErrorWithoutCause(value);
    const cause = getOwnPropertyDescriptor(value, "cause");
    if (cause && "value" in cause) items = [cause.value];
  } else {
    twin = cloneLeaf(value, kind, work);
  }
  work.clones.set(value, twin);
  if (items?.length) work.unfilled.push({ original: value, twin, kind, items, next: 0, key: undefined });
  return twin;
}

// Clones depth first, which is the order in which Node calls getters. It is a loop, so that nesting has no limit.
function cloneValue(value) {
  const unfilled = [];
  const work = { clones: new Map(), unfilled };
  const root = startClone(value, work);
  while (unfilled.length) {
    const container = unfilled[unfilled.length - 1];
    const { original, twin, kind, items } = container;
    const item = items[container.next++];
    if (container.next === items.length) unfilled.pop();
    if (kind === "Object" || kind === "Array") {
      if (!hasOwn(original, item)) continue; // A getter has deleted it.
      const copy = startClone(original[item], work);
      // Assignment is faster, but for an inherited name such as __proto__ it could call a setter.
      if (item in twin) defineProperty(twin, item, { value: copy, writable: true, enumerable: true, configurable: true });
      else twin[item] = copy;
    } else if (kind === "Map") {
      // Its items are keys and values in turn.
      if (container.next % 2) container.key = startClone(item, work);
      else twin.set(container.key, startClone(item, work));
    } else if (kind === "Set") {
      twin.add(startClone(item, work));
    } else {
      define(twin, { cause: startClone(item, work) });
    }
  }
  return root;
}

function buffersToTransfer(transfer) {
  if (typeof transfer !== "object" || typeof transfer?.[Symbol.iterator] !== "function") {
    throw new TypeError("transfer must be a list of ArrayBuffers");
  }
  const buffers = new Set();
  for (const buffer of transfer) {
    if (Object(buffer) !== buffer) throw new TypeError("transfer must be a list of ArrayBuffers");
    if (className(buffer) !== "ArrayBuffer") throw dataCloneError("only an ArrayBuffer can be transferred");
    if (buffer.detached) throw dataCloneError("a detached ArrayBuffer cannot be transferred");
    if (buffers.has(buffer)) throw dataCloneError("an ArrayBuffer cannot be transferred twice");
    buffers.add(buffer);
  }
  return buffers;
}

function structuredClone(value, options = undefined) {
  const transfer = options?.transfer;
  const buffers = transfer === undefined ? [] : buffersToTransfer(transfer);
  const twin = cloneValue(value);
  // The buffers are detached last, so that they are left as they were if the value cannot be cloned.
  for (const buffer of buffers) buffer.transfer(0);
  return twin;
}

define(globalThis, { structuredClone });
