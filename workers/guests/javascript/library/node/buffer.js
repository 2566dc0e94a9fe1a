"use strict";
// node:buffer. It is the package `buffer`, with the engine's own code for whatever that does a byte at a time.
const library = require("buffer/");
const { codec, isEncoding, toBytes } = require("./internal/codecs.js");
const { wrongType, checkInteger, refuse } = require("./internal/errors.js");
const { compareBytes, findBytes, decodeUtf8, unfinishedUtf8 } = internals;

const { Buffer } = library;
const { prototype } = Buffer;
const inherited = { from: Buffer.from, byteLength: Buffer.byteLength, indexOf: prototype.indexOf, fill: prototype.fill };
const adopt = (bytes) => Object.setPrototypeOf(bytes, prototype);

// A plain view of a part. As in `subarray`, a negative place counts from the end.
function view(bytes, start, end) {
  const place = (index) => (index < 0 ? Math.max(bytes.length + index, 0) : Math.min(index || 0, bytes.length));
  const from = place(Math.trunc(start));
  const to = end === undefined ? bytes.length : place(Math.trunc(end));
  return new Uint8Array(bytes.buffer, bytes.byteOffset + from, Math.max(to - from, 0));
}

function checkBytes(name, value) {
  if (value instanceof Uint8Array) return value;
  throw wrongType(name, "an instance of Buffer or Uint8Array", value);
}

Object.assign(Buffer, {
  isEncoding,
  from(value, encoding, length) {
    if (typeof value === "string") return adopt(codec(typeof encoding === "string" && encoding).encode(value));
    if (Array.isArray(value) || (ArrayBuffer.isView(value) && !(value instanceof DataView))) return adopt(new Uint8Array(value));
    if (typeof value === "object" && value !== null) return inherited.from(value, encoding, length);
    throw wrongType("value", "of type string or an instance of Buffer, ArrayBuffer, or Array or an Array-like Object", value);
  },
  of: (...bytes) => adopt(new Uint8Array(bytes)),
  byteLength: (value, encoding) =>
    typeof value === "string" ? toBytes(value, isEncoding(encoding) && encoding).length : inherited.byteLength(value),
  compare: (first, second) => compareBytes(checkBytes("buf1", first), checkBytes("buf2", second)),
  concat(list, length) {
    if (!Array.isArray(list)) throw wrongType("list", "an instance of Array", list);
    const total = list.reduce((sum, part, index) => sum + checkBytes(`list[${index}]`, part).length, 0);
    const joined = new Uint8Array(list.length ? (length ?? total) : 0);
    let at = 0;
    for (const part of list) {
      const fitting = part.length > joined.length - at ? view(part, 0, joined.length - at) : part;
      joined.set(fitting, at);
      at += fitting.length;
    }
    return adopt(joined);
  },
});

function toString(encoding, start, end) {
  const isWhole = start === undefined && end === undefined;
  return codec(encoding).decode(isWhole ? this : view(this, Math.max(start, 0), end === undefined ? end : Math.max(end, 0)));
}

function subarray(start, end) {
  return adopt(view(this, start, end));
}

Object.assign(prototype, {
  toString,
  toLocaleString: toString,
  subarray,
  slice: subarray,
  [Symbol.for("nodejs.util.inspect.custom")]() {
    const more = this.length - library.INSPECT_MAX_BYTES;
    const shown = this.toString("hex", 0, library.INSPECT_MAX_BYTES).replace(/..(?!$)/g, "$& ");
    return `<Buffer ${shown}${more > 0 ? ` ... ${more} more byte${more > 1 ? "s" : ""}` : ""}>`;
  },
  equals(other) {
    return compareBytes(this, checkBytes("otherBuffer", other)) === 0;
  },
  write(text, ...rest) {
    if (typeof text !== "string") throw wrongType("string", "of type string", text);
    const { name, encode } = codec(typeof rest.at(-1) === "string" && rest.pop());
    const offset = checkInteger("offset", rest[0] ?? 0, 0, this.length);
    const bytes = encode(text);
    let count = Math.min(bytes.length, this.length - offset, checkInteger("length", rest[1] ?? this.length, 0, this.length));
    // No character is written in part.
    if (name === "utf8") count -= unfinishedUtf8(view(bytes, 0, count));
    if (name === "utf16le") count -= count % 2;
    this.set(view(bytes, 0, count), offset);
    return count;
  },
  fill(value, ...rest) {
    if (typeof value !== "number") return inherited.fill.call(this, value, ...rest);
    const end = checkInteger("end", rest[1] ?? this.length, 0, this.length);
    return Uint8Array.prototype.fill.call(this, value, checkInteger("offset", rest[0] ?? 0, 0), end);
  },
  indexOf(value, start, encoding) {
    if (typeof start === "string") [start, encoding] = [0, start];
    if (typeof value === "number") return Uint8Array.prototype.indexOf.call(this, value & 0xff, start);
    if (codec(encoding).name === "utf16le") return inherited.indexOf.call(this, value, start, encoding);
    const from = start < 0 ? Math.max(this.length + Math.trunc(start), 0) : Math.min(start || 0, this.length);
    return findBytes(this, toBytes(value, encoding, "value"), from);
  },
});

function isUtf8(input) {
  const bytes = input instanceof ArrayBuffer ? new Uint8Array(input) : toBytes(checkBytes("input", input));
  try {
    decodeUtf8(bytes, true);
    return true;
  } catch (problem) {
    if (problem instanceof TypeError) return false;
    throw problem;
  }
}

const isAscii = (input) => isUtf8(input) && Buffer.from(input).toString().length === input.byteLength;

const { kMaxLength, INSPECT_MAX_BYTES } = library;
const constants = { MAX_LENGTH: kMaxLength, MAX_STRING_LENGTH: 2 ** 30 - 1 };
module.exports = { Buffer, kMaxLength, INSPECT_MAX_BYTES, constants, isUtf8, isAscii, atob: globalThis.atob, btoa: globalThis.btoa };
refuse(module.exports, "buffer", "transcode", "use Buffer.from(bytes.toString(from), to)");
