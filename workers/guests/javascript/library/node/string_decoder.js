"use strict";
// node:string_decoder, which decodes chunks without breaking a character that spans two of them.
const { codec, toBytes } = require("./internal/codecs.js");

// For each encoding, how many bytes at the end must wait for the next chunk.
const UNFINISHED = {
  utf8: internals.unfinishedUtf8,
  utf16le(bytes) {
    const odd = bytes.length % 2;
    return (bytes[bytes.length - odd - 1] & 0xfc) === 0xd8 ? odd + 2 : odd;
  },
  base64: (bytes) => bytes.length % 3,
  base64url: (bytes) => bytes.length % 3,
};
const held = Symbol("held");

// This is no class, because older packages inherit from it by calling it.
function StringDecoder(encoding) {
  this.encoding = codec(encoding).name;
  this[held] = [];
}

StringDecoder.prototype.write = function (chunk) {
  if (typeof chunk === "string") return chunk;
  let bytes = toBytes(chunk, undefined, "buf");
  if (this[held].length) {
    const joined = new Uint8Array(this[held].length + bytes.length);
    joined.set(this[held]);
    joined.set(bytes, this[held].length);
    bytes = joined;
  }
  const end = bytes.length - (UNFINISHED[this.encoding]?.(bytes) ?? 0);
  this[held] = end < bytes.length ? [...bytes.subarray(end)] : [];
  return codec(this.encoding).decode(end < bytes.length ? bytes.subarray(0, end) : bytes);
};

StringDecoder.prototype.end = function (chunk) {
  const text = chunk === undefined ? "" : this.write(chunk);
  return text + codec(this.encoding).decode(new Uint8Array(this[held].splice(0)));
};

module.exports = { StringDecoder };
