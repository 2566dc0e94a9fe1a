"use strict";
// Node's encodings, between strings and plain Uint8Arrays. They are apart from Buffer so that text needs no Buffer.
const { coded, wrongType } = require("./errors.js");
const { encodeUtf8, decodeUtf8, decodeLatin1, encodeUtf16, decodeUtf16, className } = internals;

// Node skips what is not base64, stops at the padding, and takes either alphabet.
function fromBase64(text) {
  try {
    return Uint8Array.fromBase64(text);
  } catch {
    const digits = text.split("=", 1)[0].replaceAll("-", "+").replaceAll("_", "/").replace(/[^A-Za-z0-9+/]+/g, "");
    return Uint8Array.fromBase64(digits.length % 4 === 1 ? digits.slice(0, -1) : digits);
  }
}

// Node stops at the first pair that is not hex.
function fromHex(text) {
  try {
    return Uint8Array.fromHex(text);
  } catch {
    return Uint8Array.fromHex(text.slice(0, text.search(/[^0-9a-fA-F]|$/) & ~1));
  }
}

const fromLatin1 = (text) => new Uint8Array(new Uint16Array(encodeUtf16(text).buffer));
const { toBase64, toHex } = Uint8Array.prototype;

const utf8 = { name: "utf8", encode: (text) => encodeUtf8(text.toWellFormed()), decode: (bytes) => decodeUtf8(bytes, false) };
const utf16le = { name: "utf16le", encode: encodeUtf16, decode: decodeUtf16 };
const latin1 = { name: "latin1", encode: fromLatin1, decode: (bytes) => decodeLatin1(bytes, 0xff) };
const CODECS = {
  __proto__: null,
  utf8, "utf-8": utf8, utf16le, "utf-16le": utf16le, ucs2: utf16le, "ucs-2": utf16le, latin1, binary: latin1,
  ascii: { name: "ascii", encode: fromLatin1, decode: (bytes) => decodeLatin1(bytes, 0x7f) },
  hex: { name: "hex", encode: fromHex, decode: (bytes) => toHex.call(bytes) },
  base64: { name: "base64", encode: fromBase64, decode: (bytes) => toBase64.call(bytes) },
  base64url: { name: "base64url", encode: fromBase64, decode: (bytes) => toBase64.call(bytes, { alphabet: "base64url", omitPadding: true }) },
};

const isEncoding = (name) => typeof name === "string" && name.toLowerCase() in CODECS;

function codec(name) {
  const found = name ? (CODECS[name] ?? CODECS[`${name}`.toLowerCase()]) : utf8;
  if (found) return found;
  throw coded(TypeError, "ERR_UNKNOWN_ENCODING", `Unknown encoding: ${name}`);
}

// The bytes of a string, or those of a view without a copy. `name` is the argument's, for an error.
function toBytes(data, encoding, name = "data") {
  if (typeof data === "string") return codec(encoding === "buffer" ? "utf8" : encoding).encode(data);
  if (className(data) === "Uint8Array") return data;
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  throw wrongType(name, "of type string or an instance of Buffer, TypedArray, or DataView", data);
}

// The same, where an ArrayBuffer is allowed too.
const anyToBytes = (data, encoding, name) => (className(data) === "ArrayBuffer" ? new Uint8Array(data) : toBytes(data, encoding, name));

// Turns bytes that nothing else holds into text, or else into a Buffer.
function fromBytes(bytes, encoding) {
  if (encoding && encoding !== "buffer") return codec(encoding).decode(bytes);
  return Object.setPrototypeOf(bytes, require("../buffer.js").Buffer.prototype);
}

module.exports = { codec, isEncoding, toBytes, anyToBytes, fromBytes };
