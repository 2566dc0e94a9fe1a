"use strict";
// The global `crypto`. Every random byte comes straight from the host, so a copy of the engine's memory foretells none.
const { coded, refuse } = require("./errors.js");
const { ALGORITHMS, blockBytes, digest, startHmac, hmac, equalBytes } = require("./digests.js");
const { fillRandom, className } = internals;
const { DOMException } = globalThis;

const MAX_RANDOM_BYTES = 65536;

function bytesOf(data) {
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  if (className(data) === "ArrayBuffer") return new Uint8Array(data);
  throw coded(TypeError, "ERR_INVALID_ARG_TYPE", "the data must be an ArrayBuffer or a view of one; for text, use new TextEncoder().encode(text)");
}

const nameOf = (algorithm) => `${algorithm?.name ?? algorithm}`.toUpperCase();
const notSupported = (what, advice) => new DOMException(`${what} is not available here; ${advice}`, "NotSupportedError");

// From the web's name for a digest to Node's.
function toDigest(algorithm) {
  const name = nameOf(algorithm).replace("SHA-", "sha");
  if (ALGORITHMS.includes(name) && name !== "sha224") return name;
  throw notSupported(`the digest ${nameOf(algorithm)}`, "use SHA-1, SHA-256, SHA-384 or SHA-512");
}

function checkHmac(algorithm) {
  if (nameOf(algorithm) !== "HMAC") throw notSupported(`the algorithm ${nameOf(algorithm)}`, "crypto.subtle has only digests and HMAC");
}

function checkRaw(format) {
  if (format !== "raw") throw notSupported(`a key in the format ${format}`, 'give its bytes, as "raw"');
}

const secrets = new WeakMap(); // The bytes of each CryptoKey.

class CryptoKey {
  constructor(bytes, algorithm, extractable, usages) {
    toDigest(algorithm.hash);
    if (!bytes.length) throw new DOMException("Zero-length key is not supported", "DataError");
    if ((algorithm.length ?? bytes.length * 8) !== bytes.length * 8) throw new DOMException("Invalid key length", "DataError");
    if (!usages.length || usages.some((usage) => usage !== "sign" && usage !== "verify")) {
      throw new DOMException('the usages of an HMAC key are "sign" and "verify"', "SyntaxError");
    }
    secrets.set(this, bytes);
    const described = { name: "HMAC", length: bytes.length * 8, hash: { name: nameOf(algorithm.hash) } };
    Object.freeze(Object.assign(this, { type: "secret", extractable: Boolean(extractable), algorithm: described, usages: [...usages] }));
  }
}

function sign(algorithm, key, usage, data) {
  checkHmac(algorithm);
  if (!secrets.has(key)) throw coded(TypeError, "ERR_INVALID_ARG_TYPE", "the key must be a CryptoKey, from crypto.subtle.importKey");
  if (!key.usages.includes(usage)) throw new DOMException(`Unable to use this key to ${usage}`, "InvalidAccessError");
  return hmac(startHmac(toDigest(key.algorithm.hash), secrets.get(key)), bytesOf(data));
}

const subtle = {
  digest: async (algorithm, data) => digest(toDigest(algorithm), bytesOf(data)).buffer,
  sign: async (algorithm, key, data) => sign(algorithm, key, "sign", data).buffer,
  async verify(algorithm, key, signature, data) {
    const [right, given] = [sign(algorithm, key, "verify", data), bytesOf(signature)];
    return right.length === given.length && equalBytes(right, given);
  },
  async importKey(format, bytes, algorithm, extractable, usages) {
    checkHmac(algorithm);
    checkRaw(format);
    return new CryptoKey(bytesOf(bytes).slice(), algorithm, extractable, usages);
  },
  async generateKey(algorithm, extractable, usages) {
    checkHmac(algorithm);
    const bytes = new Uint8Array(algorithm.length === undefined ? blockBytes(toDigest(algorithm.hash)) : algorithm.length >> 3);
    fillRandom(bytes);
    return new CryptoKey(bytes, algorithm, extractable, usages);
  },
  async exportKey(format, key) {
    checkRaw(format);
    if (!key.extractable) throw new DOMException("key is not extractable", "InvalidAccessError");
    return secrets.get(key).slice().buffer;
  },
};
refuse(subtle, "crypto.subtle", "encrypt decrypt wrapKey unwrapKey", "there are only digests and HMAC");
refuse(subtle, "crypto.subtle", "deriveBits deriveKey", 'use pbkdf2Sync from "node:crypto"');

module.exports = {
  subtle,
  getRandomValues(array) {
    if (!ArrayBuffer.isView(array) || /^(Float|DataView)/.test(className(array))) {
      throw new DOMException("The data argument must be an integer-type TypedArray", "TypeMismatchError");
    }
    if (array.byteLength > MAX_RANDOM_BYTES) throw new DOMException("The requested length exceeds 65,536 bytes", "QuotaExceededError");
    fillRandom(bytesOf(array));
    return array;
  },
  randomUUID() {
    const bytes = new Uint8Array(16);
    fillRandom(bytes);
    bytes[6] = (bytes[6] & 0x0f) | 0x40; // The version.
    bytes[8] = (bytes[8] & 0x3f) | 0x80; // The variant.
    const hex = bytes.toHex();
    return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-${hex.slice(12, 16)}-${hex.slice(16, 20)}-${hex.slice(20)}`;
  },
};
